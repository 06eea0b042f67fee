#!/usr/bin/env bash
# A real dockerd and Podman in mount, pid and cgroup namespaces of their own, on the caller's network.
#   containers.sh RUN_FOLDER    runs until it is sent SIGTERM; RUN_FOLDER/ready appears once both answer
# Sockets: RUN_FOLDER/docker.sock and podman.sock. Programs: RUN_FOLDER/bin. Image: localhost/busybox:lab.
set -euo pipefail
RUN=$1; D=$LAB_HOME/deb; E=$LAB_HOME/engines
prepare() {
  mkdir -p "$RUN"/{bin,varlib,img/bin}
  ln -s "$D"/usr/bin/{containerd,containerd-shim-runc-v2} "$D/usr/sbin/runc" "$E"/deb/usr/{bin/docker,sbin/dockerd,sbin/docker-proxy} "$E/env/bin/docker-compose" "$RUN/bin/"
  ln -s "$E/deb/usr/bin/tini-static" "$RUN/bin/docker-init"
  cp "$D/bin/busybox" "$RUN/img/bin/"
  for name in sh sleep httpd echo mkdir true cat wget; do ln -s busybox "$RUN/img/bin/$name"; done
  tar -C "$RUN/img" -cf "$RUN/layer.tar" bin
  echo "{\"deprecated-key-path\": \"$RUN/key.json\"}" >"$RUN/daemon.json"
  printf '[storage]\ndriver = "vfs"\ngraphroot = "/var/lib/containers"\nrunroot = "/run/containers"\n' >"$RUN/storage.conf"
  printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n' >"$RUN/containerd.toml"
  cat >"$RUN/containers.conf" <<Y
[containers]
default_ulimits = []
log_driver = "k8s-file"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
infra_image = "localhost/pause:lab"
[engine.runtimes]
runc = ["$D/usr/sbin/runc"]
[network]
network_config_dir = "$RUN/podman-networks"
Y
  # Children of the caller's own cgroups, so that containers stay under the caller's limits.
  while IFS=: read -r _ controller path; do
    controller=${controller#name=}; group=/sys/fs/cgroup/${controller:-unified}; [ -d "$group" ] || group=/sys/fs/cgroup
    group=$group${path%/}/portledger-$$; mkdir -p "$group"; echo "$group"
    [ "$controller" != cpuset ] || for part in cpus mems; do cat "$group/../cpuset.$part" >"$group/cpuset.$part"; done
  done </proc/self/cgroup >"$RUN/cgroups"
}
init() { # pid 1 of the private namespaces
  [ $$ = 1 ]
  mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /dev/shm; mount --bind "$RUN/varlib" /var/lib
  local mounts; mounts=$(awk '$3 ~ /^cgroup2?$/ {print $2, $3, $4}' /proc/self/mounts)
  umount -R /sys/fs/cgroup; mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r at type options; do mkdir -p "$at"; mount -t "$type" -o "$options" "$type" "$at"; done <<<"$mounts"
  containerd --config "$RUN/containerd.toml" >"$RUN/containerd.log" 2>&1 &
  for _ in $(seq 100); do [ -S /run/containerd/containerd.sock ] && break; sleep 0.1; done
  dockerd -H "$DOCKER_HOST" --config-file "$RUN/daemon.json" --containerd /run/containerd/containerd.sock --storage-driver vfs --bip 172.30.0.1/24 >"$RUN/dockerd.log" 2>&1 &
  podman import -q --change 'ENV PATH=/bin' "$RUN/layer.tar" localhost/busybox:lab
  podman import -q --change 'ENV PATH=/bin' --change 'CMD ["sh","-c","trap exit TERM; sleep 2147483647 & wait"]' "$RUN/layer.tar" localhost/pause:lab
  podman system service -t 0 "unix://$RUN/podman.sock" >"$RUN/podman.log" 2>&1 &
  for _ in $(seq 200); do docker info >/dev/null 2>&1 && break; sleep 0.2; done
  docker import "$RUN/layer.tar" localhost/busybox:lab
  touch "$RUN/ready"; while :; do sleep 3600 & wait $!; done
}
clean_up() {
  kill -9 "$unshare" 2>/dev/null || true # which ends pid 1 of the namespace, and so all in it
  wait; sleep 1
  while read -r group; do find "$group" -depth -type d -exec rmdir {} + 2>/dev/null || true; done <"$RUN/cgroups"
}
if [ "${2:-}" = init ]; then init; exit; fi
[ -z "$(PATH=$PATH:/usr/sbin ip route show default)" ] || { echo "this changes the firewall; run it in a network namespace of its own" >&2; exit 1; }
export PATH="$RUN/bin:/usr/bin:/usr/sbin:/bin"
prepare
(
  while read -r group; do echo $BASHPID >"$group/cgroup.procs"; done <"$RUN/cgroups"
  exec unshare --cgroup --mount --uts --ipc --pid --fork --kill-child --mount-proc env -i HOME="$RUN" LAB_HOME="$LAB_HOME" PATH="$PATH" \
    DOCKER_HOST="unix://$RUN/docker.sock" CONTAINERS_CONF="$RUN/containers.conf" CONTAINERS_STORAGE_CONF="$RUN/storage.conf" "$0" "$RUN" init
) &
unshare=$!
trap clean_up EXIT
wait
