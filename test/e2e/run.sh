#!/usr/bin/env bash
# Runs the end-to-end tests with no way out of the machine, and then the slow tests. Needs root.
#   run.sh [PART_OF_A_FILE_NAME...] [VITEST_OPTIONS...]
set -euo pipefail
cd "$(dirname "$0")/../.."
[ "$(id -u)" = 0 ] || { echo "the end-to-end tests start a kubelet, and need root" >&2; exit 1; }
export LAB_HOME=${LAB_HOME:-$HOME/.cache/portledger-lab}
config=(--config test/e2e/vitest.config.js)

filters=()
while [[ $# -gt 0 && $1 != -* ]]; do filters+=("$1"); shift; done
files=$(npx vitest list --filesOnly "${config[@]}" "${filters[@]}")
[ -n "$files" ] || { echo "no end-to-end test matches ${filters[*]}" >&2; exit 1; }

test/e2e/lab/install.sh
node scripts/build.js
# Only the chart's test needs the image.
[[ $files != *chart* ]] || test/e2e/lab/image.sh

# Each file gets a new network, since kubelets and engines leave bridges, routes and firewall rules behind.
failed=()
for file in $files; do
  unshare --net --mount sh -c 'ip link set lo up && exec npx vitest run "$@"' sh "$file" "${config[@]}" "$@" || failed+=("$file")
done
[ ${#filters[@]} != 0 ] || npm run test:slow || failed+=(test:slow)
[ ${#failed[@]} = 0 ] || { echo "failed: ${failed[*]}" >&2; exit 1; }
