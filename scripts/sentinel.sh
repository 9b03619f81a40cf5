#!/usr/bin/env bash
# Runs a primary, a replica and three Sentinels on loopback until it is interrupted.
#
#   scripts/sentinel.sh CINNABAR DIRECTORY [PORT]
#
# The servers get PORT and the next, and the Sentinels the three from PORT + 20000. DIRECTORY keeps
# their data, logs and configuration, so a later run has the roles that this one left.
set -euo pipefail

cinnabar=$1 port=${3:-6379}
example=$(dirname "$0")/../config/sentinel.conf
mkdir -p "$2"
root=$(cd "$2" && pwd)

trap 'jobs -p | xargs -r kill 2>/dev/null; wait' EXIT

for own in "$port" $((port + 1)); do
    config=$root/cinnabar-$own.conf
    if [[ ! -e $config ]]; then
        printf 'port %s\ndir "%s"\n' "$own" "$root/data-$own" >"$config"
        ((own == port)) || echo "replicaof 127.0.0.1 $port" >>"$config"
    fi
    "$cinnabar" "$config" &>>"$root/cinnabar-$own.log" &
    echo "Cinnabar  127.0.0.1:$own, process $!"
done
for own in $(seq $((port + 20000)) $((port + 20002))); do
    config=$root/sentinel-$own.conf
    [[ -e $config ]] || sed "s/^port .*/port $own/; s/ 6379 / $port /" "$example" >"$config"
    redis-server "$config" --sentinel --dir "$root" &>>"$root/sentinel-$own.log" &
    echo "Sentinel  127.0.0.1:$own, process $!"
done
sleep 1
if (($(jobs -pr | wc -l) < 5)); then
    tail -n 2 "$root"/*.log >&2
    echo "Not all of them started. For other ports: make sentinel PORT=7000" >&2
    exit 1
fi
echo "The logs are in $root. Kill the primary to see a failover, and press Ctrl-C to stop."
wait
