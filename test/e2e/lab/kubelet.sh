#!/usr/bin/env bash
# A standalone kubelet with containerd and runc, in mount, pid and UTS namespaces of their own.
#   kubelet.sh RUN_FOLDER STATIC_POD_URL TOKEN    runs until it is sent SIGTERM
# With KUBECONFIG set it joins that cluster, and has the image localhost/portledger:0.1.0 too.
# It also runs the pods in RUN_FOLDER/static, and lists its pods at http://127.0.0.1:10255/pods.
# Image: localhost/busybox:lab. Node: lab-node, 10.99.0.1.
set -euo pipefail
RUN=$1; D=$LAB_HOME/deb
image() { # NAME CMD_JSON: a docker-archive from the one busybox layer
  local d=$RUN/img
  echo '{"architecture":"amd64","os":"linux","config":{"Env":["PATH=/bin"],"Cmd":'"$2"'},"rootfs":{"type":"layers","diff_ids":["sha256:'"$(sha256sum <"$d/layer.tar" | cut -c1-64)"'"]}}' >"$d/config.json"
  echo '[{"Config":"config.json","RepoTags":["localhost/'"$1"':lab"],"Layers":["layer.tar"]}]' >"$d/manifest.json"
  tar -C "$d" -cf "$RUN/$1.tar" manifest.json config.json layer.tar
}
prepare() {
  mkdir -p "$RUN"/{bin,lib,cni,img/root/bin,varlib,varlog,sysctl,static}
  ln -s "$D"/usr/bin/{containerd,containerd-shim-runc-v2,ctr} "$D/usr/sbin/runc" "$RUN/bin/"
  ln -s "$D"/usr/lib/x86_64-linux-gnu/*.so* "$RUN/lib/"
  for n in iptables ip6tables; do for s in '' -save -restore; do ln -s "$D/usr/sbin/xtables-nft-multi" "$RUN/bin/$n$s"; done; done
  cp "$D/bin/busybox" "$RUN/img/root/bin/"
  for a in sh sleep httpd echo mkdir cat nc wget true; do ln -s busybox "$RUN/img/root/bin/$a"; done
  tar -C "$RUN/img/root" -cf "$RUN/img/layer.tar" bin
  image busybox '["sh"]'; image pause '["sh","-c","trap exit TERM; sleep 2147483647 & wait"]'
  cat >"$RUN/cni/10-lab.conflist" <<Y
{"cniVersion":"1.0.0","name":"lab","plugins":[
 {"type":"bridge","bridge":"cni0","isGateway":true,"hairpinMode":true,"ipam":{"type":"host-local","subnet":"10.88.0.0/24","routes":[{"dst":"10.99.0.0/24"}]}},
 {"type":"portmap","capabilities":{"portMappings":true}}]}
Y
  cat >"$RUN/containerd.toml" <<Y
version = 2
[plugins."io.containerd.internal.v1.opt"]
  path = "$RUN/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:lab"
  disable_cgroup = true          # containers stay nested under the caller's own cgroups and limits
  disable_apparmor = true
  restrict_oom_score_adj = true  # a negative score needs CAP_SYS_RESOURCE, which CI hosts may lack
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "$D/usr/lib/cni"
    conf_dir = "$RUN/cni"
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
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
resolvConf: ""
volumePluginDir: $RUN/volume-plugins
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
Y
  ip link add node0 type veth peer name node1; ip addr add 10.99.0.1/24 dev node0
  ip link set node0 up; ip link set node1 up
}
init() { # pid 1 of the private namespaces
  [ $$ = 1 ]; hostname lab-node
  # Keep hard-coded paths off the machine's own /run, /var/lib and /var/log.
  mount -t tmpfs tmpfs /run; mount --bind "$RUN/varlib" /var/lib; mount --bind "$RUN/varlog" /var/log
  # The kubelet rewrites these machine-wide sysctls at start-up. Give it private files to write to.
  for s in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    cat "/proc/sys/$s" >"$RUN/sysctl/${s##*/}"; mount --bind "$RUN/sysctl/${s##*/}" "/proc/sys/$s"
  done
  containerd --config "$RUN/containerd.toml" >"$RUN/containerd.log" 2>&1 &
  for _ in $(seq 100); do [ -S /run/containerd/containerd.sock ] && break; sleep 0.1; done
  for i in pause busybox; do ctr -n k8s.io images import "$RUN/$i.tar"; done
  [ -z "$KUBECONFIG" ] || ctr -n k8s.io images import "$LAB_HOME/portledger.tar"
  kubelet --config "$RUN/kubelet.yaml" --kubeconfig="$KUBECONFIG" --hostname-override=lab-node --node-ip=10.99.0.1 -v=2 >"$RUN/kubelet.log" 2>&1 &
  wait $!
}
clean_up() {
  kill -9 "$unshare" 2>/dev/null || true # which ends pid 1 of the namespace, and so all in it
  wait; sleep 1
  # runc made one cgroup for each container, named by its id.
  for task in "$RUN"/varlib/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
    while IFS=: read -r _ controller path; do
      controller=${controller#name=}
      rmdir "/sys/fs/cgroup/${controller:-unified}${path%/}/${task##*/}" 2>/dev/null || true
    done </proc/self/cgroup
  done
}
if [ "$2" = init ]; then init; exit; fi
prepare "$2" "$3"
unshare --mount --uts --pid --fork --kill-child --mount-proc env -i HOME="$RUN" KUBECONFIG="${KUBECONFIG:-}" LAB_HOME="$LAB_HOME" \
  PATH="$RUN/bin:$LAB_HOME/env/bin:/usr/bin:/usr/sbin:/bin" LD_LIBRARY_PATH="$RUN/lib" \
  XTABLES_LIBDIR="$D/usr/lib/x86_64-linux-gnu/xtables" "$0" "$RUN" init &
unshare=$!
trap clean_up EXIT
wait
