#!/usr/bin/env bash
# Installs Chromium, Prometheus, lsof, git, systemd's tools and Podman, and under $LAB_HOME Kubernetes 1.34, Helm 3 and 4, Kustomize, the quadlet generator, MinIO, a registry, Docker, Compose, etcd and a container runtime.
set -euo pipefail
export LAB_HOME=${LAB_HOME:-$HOME/.cache/portledger-lab}
command -v chromium >/dev/null || { apt-get update -qq; apt-get install -y -qq chromium; }
command -v prometheus >/dev/null || { apt-get update -qq; apt-get install -y -qq --no-install-recommends prometheus; }
command -v lsof >/dev/null && command -v git >/dev/null || { apt-get update -qq; apt-get install -y -qq lsof git; }
command -v podman >/dev/null || { apt-get update -qq; apt-get install -y -qq --no-install-recommends podman iptables containernetworking-plugins; }
command -v systemd-analyze >/dev/null || { apt-get update -qq; apt-get install -y -qq --no-install-recommends systemd; }
if [ ! -e "$LAB_HOME/registry/usr/bin/docker-registry" ]; then (
  mkdir -p "$LAB_HOME/registry"; cd "$LAB_HOME/registry"
  apt-get update -qq; apt-get download -qq docker-registry; dpkg -x docker-registry_*.deb .
); fi
[ -e "$LAB_HOME/helm/bin/helm" ] || micromamba create -y -q -p "$LAB_HOME/helm" -c conda-forge kubernetes-helm
[ -e "$LAB_HOME/gitops/bin/kustomize" ] || micromamba create -y -q -p "$LAB_HOME/gitops" -c conda-forge kustomize 'kubernetes-helm<4'
[ -e "$LAB_HOME/quadlet/libexec/podman/quadlet" ] || micromamba create -y -q -p "$LAB_HOME/quadlet" -c conda-forge --no-deps 'podman>=5'
[ -e "$LAB_HOME/minio/bin/minio" ] || micromamba create -y -q -p "$LAB_HOME/minio" -c conda-forge minio-server
if [ ! -e "$LAB_HOME/engines/installed" ]; then (
  mkdir -p "$LAB_HOME/engines/debs"; cd "$LAB_HOME/engines/debs"
  micromamba create -y -q -p ../env -c conda-forge docker-compose
  apt-get update -qq; apt-get install -y -qq iptables containernetworking-plugins; apt-get download -qq docker.io tini
  for d in *.deb; do dpkg -x "$d" ../deb; done
  touch ../installed
); fi
[ ! -e "$LAB_HOME/installed" ] || exit 0
mkdir -p "$LAB_HOME"/{debs,deb}; cd "$LAB_HOME/debs"
micromamba create -y -q -p "$LAB_HOME/env" -c conda-forge kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 etcd
apt-get update -qq
apt-get install -y -qq iproute2 openssl curl procps
wanted=(containerd runc busybox-static containernetworking-plugins iptables)
apt-get download -qq $(apt-get install -s --reinstall --no-install-recommends "${wanted[@]}" | awk '/^Inst/{print $2}')
for d in *.deb; do dpkg -x "$d" ../deb; done
touch "$LAB_HOME/installed"
