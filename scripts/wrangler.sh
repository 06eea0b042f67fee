#!/bin/sh
# Runs wrangler without its telemetry, update check and download of `cf` data.
export WRANGLER_SEND_METRICS=false WRANGLER_SEND_ERROR_REPORTS=false WRANGLER_HIDE_BANNER=true
export CLOUDFLARE_CF_FETCH_ENABLED=false
exec wrangler "$@"
