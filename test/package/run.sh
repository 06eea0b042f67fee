#!/usr/bin/env bash
# Installs the package outside the checkout, from a tarball and from a git URL, and uses it.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'kill "${service:-}" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT
export XDG_STATE_HOME=$scratch

(cd "$root" && npm pack --silent --pack-destination "$scratch" >/dev/null)
for from in "$scratch"/portledger-*.tgz "git+file://$root"; do
  project=$(mktemp -d -p "$scratch")
  cd "$project"
  echo '{"type": "module"}' >package.json
  npm install --silent "$from"
  portledger=node_modules/.bin/portledger

  "$portledger" check "$root/examples/game-server.yaml"
  "$portledger" serve --port 0 >serve.log &
  service=$!
  for _ in $(seq 100); do grep -q "ready at" serve.log && break; sleep 0.1; done
  url=$(grep -om1 'http://[0-9.:]*' serve.log)
  [[ $(curl -fsS "$url/") == *"<title>Portledger"* && $(curl -fsS "$url/app.js") == *"Sign in"* ]]

  cp "$root/test/package/use.ts" .
  "$root/node_modules/.bin/tsc" --strict --module nodenext --target es2023 --lib es2023,dom use.ts
  node --input-type=module -e "await (await import('./use.js')).use('$url', process.argv[1])" -- "$(cat .portledger/admin-token)"
  kill "$service"
  wait "$service"
  echo "works when installed from $from"
done

# As pre-commit installs its hook.
npm install --silent --global --prefix "$scratch/global" --install-links "git+file://$root"
"$scratch/global/bin/portledger" check "$root/examples/game-server.yaml"

tarball=$(echo "$scratch"/portledger-*.tgz)
tsc() { "$root/node_modules/.bin/tsc" --ignoreConfig --noEmit --strict --target es2023 "$@"; }
export WRANGLER_SEND_METRICS=false WRANGLER_SEND_ERROR_REPORTS=false WRANGLER_HIDE_BANNER=true CLOUDFLARE_CF_FETCH_ENABLED=false
for example in backend worker; do
  mkdir "$scratch/$example" && cd "$scratch/$example"
  tar -xzf "$tarball" --strip-components 3 "package/examples/$example"
  npm install --silent "portledger@file:$tarball"
  npm test
done
tsc --module preserve --lib es2023 --types @cloudflare/workers-types lobby.ts
(cd "$scratch/backend" && tsc --module nodenext --lib es2023,dom --skipLibCheck matchmaker.test.ts)

mkdir "$scratch/lean" && cd "$scratch/lean"
echo '{"type": "module"}' >package.json
npm install --silent --omit=optional "$tarball"
kilobytes=$(du -sk node_modules | cut -f1)
echo "with --omit=optional it takes $kilobytes KiB"
((kilobytes * 1024 <= 20000000))
node_modules/.bin/portledger check "$root/examples/game-server.yaml"
[[ $(node_modules/.bin/portledger serve 2>&1) == *"needs the optional package workerd"* ]]
"$project/$portledger" serve --port 0 >serve.log &
service=$!
for _ in $(seq 100); do grep -q "ready at" serve.log && break; sleep 0.1; done
node_modules/.bin/portledger agent --once --node lean
node_modules/.bin/portledger run --node lean --port http -- printenv PORTLEDGER_PORT_HTTP
