# Both scenarios run in a network of their own, which has only loopback.
set -eu
hostname localhost
ip link set lo up

await() { until "$@"; do sleep 0.1; done; }

join_too_soon() { sh join.sh 2>refusal || echo "status $?" >>refusal; }
