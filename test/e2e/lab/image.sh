#!/usr/bin/env bash
# Builds the Dockerfile with Podman into $LAB_HOME/portledger.tar, on a base made of this machine's Node.
set -euo pipefail
work=$(mktemp -d); trap 'rm -rf "$work"' EXIT
podman() { command podman --root "$work/storage" --runroot "$work/run" --storage-driver vfs --cgroup-manager cgroupfs --events-backend none "$@"; }

base=$work/base; node=$(realpath "$(command -v node)")
mkdir -p "$base"/{bin,etc,usr/bin,usr/lib,usr/local/bin,root}; mkdir -m 1777 "$base/tmp"
cp "$LAB_HOME/deb/bin/busybox" "$base/bin/"
for name in sh mkdir mv rm ln id; do ln -s busybox "$base/bin/$name"; done
ln -s /bin/busybox "$base/usr/bin/env"
cp "$node" "$base/usr/bin/node"
ldd "$node" node_modules/@cloudflare/workerd-*/bin/workerd | grep -oP '\s\K/\S+' | sort -u | xargs cp -L --parents -t "$base"
cp -rL "$(dirname "$(realpath "$(command -v npm)")")/.." "$base/usr/lib/npm"
ln -s /usr/lib/npm/bin/npm-cli.js "$base/usr/bin/npm"
tar -C "$base" -c . | podman import -q --change 'ENV PATH=/usr/local/bin:/usr/bin:/bin' --change 'ENV HOME=/root' - localhost/base:lab

# `npm ci` has filled the cache, so the build needs no network.
printf 'offline=true\nregistry=%s\n' "$(npm config get registry)" >"$work/npmrc"
podman build -q --isolation chroot --layers=false --pull=never --build-arg BASE=localhost/base:lab \
  -v "$(npm config get cache):/root/.npm" -v "$work/npmrc:/root/.npmrc" -t localhost/portledger:0.1.0 .
rm -f "$LAB_HOME/portledger.tar"
podman save -q -o "$LAB_HOME/portledger.tar" localhost/portledger:0.1.0
