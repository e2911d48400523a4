#!/usr/bin/env bash
# Runs the fuzz targets that are named, or all, each for FUZZ_SECONDS (300). It needs cargo-fuzz, but no nightly Rust.
set -euo pipefail
cd "$(dirname "$0")/../fuzz"

# shellcheck disable=SC2046
[ $# -gt 0 ] || set -- $(cargo fuzz list)
for target; do
    mkdir -p "corpus/$target"
    cargo fuzz run --sanitizer none --codegen-units 16 "$target" "corpus/$target" "seeds/$target" -- \
        -max_total_time="${FUZZ_SECONDS:-300}" -timeout=20 -close_fd_mask=2 -verbosity=0 -print_final_stats=1
done
