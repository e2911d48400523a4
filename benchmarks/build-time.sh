#!/usr/bin/env bash
# Times clean builds of a one-tool stdio server, on mcp-server and on rmcp.
set -euo pipefail
cd "$(dirname "$0")"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cargo fetch --locked --quiet
for profile in dev release; do
    for package in one-tool-own one-tool-rmcp; do
        TIMEFORMAT="$package, $profile: %1R s, of CPU %1U s"
        time cargo build --locked --quiet --profile "$profile" -p "$package" --target-dir "$scratch/$package-$profile"
    done
done
