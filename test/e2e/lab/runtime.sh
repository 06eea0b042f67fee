# For kubelet.sh and host.sh: containerd and runc, in mount, pid and UTS namespaces of their own.
RUN=$1; D=$LAB_HOME/deb
image() { # NAME CMD_JSON: a docker-archive from the one busybox layer
  local d=$RUN/img
  echo '{"architecture":"amd64","os":"linux","config":{"Env":["PATH=/bin"],"Cmd":'"$2"'},"rootfs":{"type":"layers","diff_ids":["sha256:'"$(sha256sum <"$d/layer.tar" | cut -c1-64)"'"]}}' >"$d/config.json"
  echo '[{"Config":"config.json","RepoTags":["localhost/'"$1"':lab"],"Layers":["layer.tar"]}]' >"$d/manifest.json"
  tar -C "$d" -cf "$RUN/$1.tar" manifest.json config.json layer.tar
}
prepare_runtime() { # CNI_FOLDER
  mkdir -p "$RUN"/{bin,lib,img/root/bin,varlib,varlog,sysctl}
  ln -s "$D"/usr/bin/{containerd,containerd-shim-runc-v2,ctr} "$D/usr/sbin/runc" "$RUN/bin/"
  ln -s "$D"/usr/lib/x86_64-linux-gnu/*.so* "$RUN/lib/"
  for n in iptables ip6tables; do for s in '' -save -restore; do ln -s "$D/usr/sbin/xtables-nft-multi" "$RUN/bin/$n$s"; done; done
  cp "$D/bin/busybox" "$RUN/img/root/bin/"
  for a in sh sleep httpd echo mkdir cat nc wget true stat; do ln -s busybox "$RUN/img/root/bin/$a"; done
  tar -C "$RUN/img/root" -cf "$RUN/img/layer.tar" bin
  image busybox '["sh"]'; image pause '["sh","-c","trap exit TERM; sleep 2147483647 & wait"]'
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
    conf_dir = "$1"
Y
}
kubelet_limits() { # what a kubelet needs in order to leave the machine around it alone
  cat <<Y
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
}
start_runtime() { # as pid 1 of the private namespaces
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
run_inside() { # UNSHARE_OPTIONS...: runs this script again as pid 1, until it is sent SIGTERM
  unshare --mount --uts --pid --fork --kill-child --mount-proc "$@" env -i HOME="$RUN" KUBECONFIG="${KUBECONFIG:-}" LAB_HOME="$LAB_HOME" \
    PATH="$RUN/bin:$LAB_HOME/env/bin:/usr/bin:/usr/sbin:/bin" LD_LIBRARY_PATH="$RUN/lib" \
    XTABLES_LIBDIR="$D/usr/lib/x86_64-linux-gnu/xtables" "$0" "$RUN" init &
  unshare=$!
  trap clean_up EXIT
}
