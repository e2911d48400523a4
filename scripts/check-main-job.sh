#!/usr/bin/env bash
# Runs the README's first command with the given mcp-agent, as a new user with no key and no config.
set -euo pipefail

agent=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset "${!ANTHROPIC_@}" "${!OPENAI_@}"
# The cache folder stays the user's, so that the model is downloaded once.
export XDG_CONFIG_HOME=$scratch/config XDG_STATE_HOME=$scratch/state

"$agent" run --json "Calculate the mean of [1, 2, 3, 4, 5]" </dev/null | tee result.json
python3 - <<'PYTHON'
import json, re

result = json.load(open("result.json"))
wanted = {"tool": "stats__calculate_stats", "arguments": {"numbers": [1, 2, 3, 4, 5], "stat": "mean"}, "is_error": False}
assert result["calls"] == [wanted], "the tool was not called as asked"
assert re.search(r"\b3(\.0+)?(?![\d,]|\.\d)", result["answer"]), "the answer is not 3"
PYTHON

for process in /proc/[0-9]*; do
    if [ "$(readlink "$process/exe" 2>/dev/null)" = "$agent" ]; then
        echo "process ${process#/proc/} was left behind" >&2
        exit 1
    fi
done
