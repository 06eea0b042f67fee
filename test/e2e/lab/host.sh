#!/usr/bin/env bash
# A machine for `portledger join`: containerd runs, a kubelet is installed, and /etc and the network are its own.
#   host.sh RUN_FOLDER                    runs until it is sent SIGTERM; to start it again is a reboot
#   host.sh RUN_FOLDER exec COMMAND...    runs a command there, once RUN_FOLDER/up exists
# It is 10.98.0.1, and reaches the caller's network at 10.98.0.2, with a registry at port 5000.
set -euo pipefail
. "$(dirname "$0")/runtime.sh"
prepare() {
  prepare_runtime /etc/cni/net.d
  cp -a /etc "$RUN/etc"; rm -rf "$RUN"/etc/{cni,containerd,portledger}
  mkdir -p "$RUN"/etc/{containerd,portledger/kubelet.conf.d}
  cat >>"$RUN/containerd.toml" <<Y
  [plugins."io.containerd.grpc.v1.cri".registry.mirrors."10.98.0.2:5000"]
    endpoint = ["http://10.98.0.2:5000"]
Y
  cp "$RUN/containerd.toml" "$RUN/etc/containerd/config.toml"
  echo "127.0.1.1 lab-node" >>"$RUN/etc/hosts"
  { echo "apiVersion: kubelet.config.k8s.io/v1beta1"; echo "kind: KubeletConfiguration"; kubelet_limits; } \
    >"$RUN/etc/portledger/kubelet.conf.d/lab.conf"
  ln -s "$(realpath "$(dirname "$0")")/systemctl.sh" "$RUN/bin/systemctl"
}
init() {
  until ip link set eth0 up 2>/dev/null; do sleep 0.05; done
  ip link set lo up; ip addr add 10.98.0.1/24 dev eth0; ip route add default via 10.98.0.2
  mount --bind "$RUN/etc" /etc
  start_runtime
  mkdir -p /run/systemd/system
  systemctl boot
  touch "$RUN/up"
  while :; do sleep 3600 & wait; done
}
case ${2:-} in
init) init ;;
exec)
  shift 2; pid=$(pgrep -P "$(cat "$RUN/unshare.pid")")
  mapfile -d '' variables <"/proc/$pid/environ"
  exec nsenter --target "$pid" --mount --uts --pid --net env -i "${variables[@]}" "$@" ;;
*)
  rm -f "$RUN/up"; [ -e "$RUN/etc" ] || prepare
  ip link del host0 2>/dev/null || true
  run_inside --net
  echo "$unshare" >"$RUN/unshare.pid"
  until pgrep -P "$unshare" >/dev/null; do sleep 0.05; done
  ip link add host0 type veth peer name eth0 netns "$unshare"
  ip addr add 10.98.0.2/24 dev host0; ip link set host0 up
  wait ;;
esac
