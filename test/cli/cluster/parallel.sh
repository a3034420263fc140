# Starts an SSH server, runs recipe.sh on it, kills task 2, runs the recipe again, and joins.
. "$(dirname "$0")/common.sh"

mount -t tmpfs none /run
mkdir /run/sshd
for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key.key; done
cat >sshd.conf <<END
ListenAddress 127.0.0.1
HostKey $PWD/host.key
AuthorizedKeysFile $PWD/user.key.pub
StrictModes no
PidFile $PWD/sshd.pid
SetEnv PATH=$PATH HOME=$HOME npm_config_offline=true
END
cat >ssh.conf <<END
Hostname 127.0.0.1
IdentityFile $PWD/user.key
UserKnownHostsFile $PWD/known_hosts
StrictHostKeyChecking accept-new
BatchMode yes
END
export PARALLEL_SSH="ssh -F $PWD/ssh.conf"
printf '%s\n' one two >hosts
/usr/sbin/sshd -D -e -f sshd.conf &
server=$!
await test -s sshd.pid

sh recipe.sh &
first=$!
await test -s held
kill -KILL "$(cat held)"
wait $first || true
join_too_soon

sh recipe.sh
sh join.sh
kill $server
