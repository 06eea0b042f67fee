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
