#!/usr/bin/env bash
# A standalone kubelet with containerd and runc, in mount, pid and UTS namespaces of their own.
#   kubelet.sh RUN_FOLDER STATIC_POD_URL TOKEN    runs until it is sent SIGTERM
# With KUBECONFIG set it joins that cluster, and has the image localhost/portledger:0.1.0 too.
# It also runs the pods in RUN_FOLDER/static, and lists its pods at http://127.0.0.1:10255/pods.
# Image: localhost/busybox:lab. Node: lab-node, 10.99.0.1.
set -euo pipefail
. "$(dirname "$0")/runtime.sh"
prepare() {
  prepare_runtime "$RUN/cni"; mkdir -p "$RUN"/{cni,static}
  cat >"$RUN/cni/10-lab.conflist" <<Y
{"cniVersion":"1.0.0","name":"lab","plugins":[
 {"type":"bridge","bridge":"cni0","isGateway":true,"hairpinMode":true,"ipam":{"type":"host-local","subnet":"10.88.0.0/24","routes":[{"dst":"10.99.0.0/24"}]}},
 {"type":"portmap","capabilities":{"portMappings":true}}]}
Y
  cat >"$RUN/kubelet.yaml" <<Y
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodURL: "$1"
staticPodURLHeader: {Authorization: ["Bearer $2"]}
httpCheckFrequency: 1s
staticPodPath: $RUN/static
fileCheckFrequency: 1s
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
address: 127.0.0.1
readOnlyPort: 10255
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
$(kubelet_limits)
Y
  ip link add node0 type veth peer name node1; ip addr add 10.99.0.1/24 dev node0
  ip link set node0 up; ip link set node1 up
}
init() {
  start_runtime
  [ -z "$KUBECONFIG" ] || ctr -n k8s.io images import "$LAB_HOME/portledger.tar"
  kubelet --config "$RUN/kubelet.yaml" --kubeconfig="$KUBECONFIG" --hostname-override=lab-node --node-ip=10.99.0.1 -v=2 >"$RUN/kubelet.log" 2>&1 &
  wait $!
}
if [ "$2" = init ]; then init; exit; fi
prepare "$2" "$3"
run_inside
wait
