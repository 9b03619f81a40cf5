#!/usr/bin/env bash
# Runs etcd and three primaries with a replica each on loopback, until it is interrupted.
#
#   scripts/cluster.sh CINNABAR DIRECTORY [PORT]
#
# The nodes get PORT and the next five, and etcd PORT + 10000 and the next. DIRECTORY keeps their
# data and logs, so a later run has the cluster that this one left.
set -euo pipefail

cinnabar=$1 root=$2 port=${3:-7000}
etcd=http://127.0.0.1:$((port + 10000)) peer=http://127.0.0.1:$((port + 10001))
mkdir -p "$root"

trap 'jobs -p | xargs -r kill 2>/dev/null; wait' EXIT

etcd --data-dir "$root/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" \
    --initial-cluster "default=$peer" &>>"$root/etcd.log" &
echo "etcd      $etcd, process $!"
for own in $(seq "$port" $((port + 5))); do
    "$cinnabar" --port "$own" --dir "$root/data-$own" --maxmemory 256mb --cluster-etcd "$etcd" \
        &>>"$root/cinnabar-$own.log" &
    echo "Cinnabar  127.0.0.1:$own, process $!"
done
until (($("$cinnabar" cluster status --etcd "$etcd" 2>/dev/null | grep 127.0.0.1 | grep -cv down) >= 6)); do
    if (($(jobs -pr | wc -l) < 7)); then
        tail -n 2 "$root"/*.log >&2
        echo "Not all of them started. For other ports: make cluster PORT=8000" >&2
        exit 1
    fi
    sleep 0.2
done
"$cinnabar" cluster create --etcd "$etcd" --replicas 1
"$cinnabar" cluster status --etcd "$etcd"
echo "The logs are in $root. Try redis-cli -c -p $port, and press Ctrl-C to stop."
wait
