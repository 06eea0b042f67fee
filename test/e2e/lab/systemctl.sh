#!/usr/bin/env bash
# Stands in for systemd on host.sh's machine, since a real one would take over the cgroups around it.
# It runs a unit's ExecStart with its environment and its capabilities, again and again.
set -euo pipefail
units=/etc/systemd/system; wants=$units/multi-user.target.wants
setting() { sed -n "s/^$2=//p" "$units/$1"; }
start() {
  [ ! -e "/run/$1.pid" ] || return 0
  local file capabilities
  file=$(setting "$1" EnvironmentFile)
  capabilities=$(setting "$1" CapabilityBoundingSet | sed 's/ *CAP_/,+/g' | tr A-Z a-z)
  setsid bash -c "set -a; ${file:+. $file;} export _ $(setting "$1" Environment); trap exit TERM
    while :; do ${capabilities:+setpriv --bounding-set=-all$capabilities} $(setting "$1" ExecStart) || true; sleep 2; done" \
    </dev/null >>"/var/log/$1.log" 2>&1 &
  echo $! >"/run/$1.pid"
}
stop() {
  [ -e "/run/$1.pid" ] || return 0
  local pid; pid=$(cat "/run/$1.pid"); rm "/run/$1.pid"
  kill -- "-$pid"; while kill -0 "$pid" 2>/dev/null; do sleep 0.05; done
}
[ "$1" != --quiet ] || shift
verb=$1; shift
[ "$verb" != boot ] || set -- $(cd "$wants" 2>/dev/null && ls | grep ^portledger)
for unit; do
  case $verb:$unit in
  *:--now) ;;
  boot:* | start:*) start "$unit" ;;
  restart:*) stop "$unit"; start "$unit" ;;
  enable:*) mkdir -p "$wants"; ln -sf "$units/$unit" "$wants/" ;;
  disable:*) stop "$unit"; rm -f "$wants/$unit" ;;
  *) echo "systemctl $verb is not imitated" >&2; exit 1 ;;
  esac
done
