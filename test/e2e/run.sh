#!/usr/bin/env bash
# Runs the end-to-end tests in network and mount namespaces of their own, with no way out. Needs root.
set -euo pipefail
cd "$(dirname "$0")/../.."
[ "$(id -u)" = 0 ] || { echo "the end-to-end tests start a kubelet, and need root" >&2; exit 1; }
export LAB_HOME=${LAB_HOME:-$HOME/.cache/portledger-lab}
test/e2e/lab/install.sh
node scripts/build.js
# Only the chart's test needs the image.
[[ $# -gt 0 && $* != *chart* ]] || test/e2e/lab/image.sh
exec unshare --net --mount sh -c 'ip link set lo up && exec npx vitest run --config test/e2e/vitest.config.js "$@"' sh "$@"
