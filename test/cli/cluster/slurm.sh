# Starts Slurm on one node, submits recipe.sh, kills task 2, runs that again, and joins.
. "$(dirname "$0")/common.sh"

# Slurm asks getaddrinfo for configured families only, and 127.0.0.1 alone does not count.
ip address add 127.0.0.2/8 dev lo

mkdir state spool
export SLURM_CONF="$PWD/slurm.conf"
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
END
# Slurm hands out device files, and never asks whether they are cards.
printf 'Name=gpu File=%s\n' /dev/zero /dev/full >gres.conf
slurmctld -D -i >&2 &
slurmd -D >&2 &

is_up() { [ "$(sinfo --noheader --format=%t)" = idle ]; }
is_drained() { [ -z "$(squeue --noheader)" ]; }
await is_up

job=$(sbatch --parsable recipe.sh)
await test -s held
scancel --full --signal=KILL "${job}_2"
await is_drained
join_too_soon

sbatch --array=2 recipe.sh
await is_drained
sh join.sh
scontrol shutdown
wait
