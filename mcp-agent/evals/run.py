#!/usr/bin/env python3
"""Runs the tasks of tasks.jsonl through the mcp-agent binary, with the weather mocked, and scores them.

A task's calls are right if the agent made the expected ones, in any order, and no others, and none failed. An expected
string is a pattern that a value must start with; a list may come in any order. Its answer is right if it holds each
expected pattern, and each expected number to within 0.01. The exit status is 1 if any task failed.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
WORKSPACE = HERE.parent.parent
# What the tools assume for an argument that a call leaves out.
DEFAULTS: Json = {"units": "metric", "days": 3}
TASK_SECONDS = 300


class Score(NamedTuple):
    kind: str
    calls: bool
    answer: bool
    seconds: float


def value_matches(expected: Any, actual: Any) -> bool:
    if isinstance(expected, str):
        return re.match(rf"(?:{expected})\b", str(actual), re.IGNORECASE) is not None
    if isinstance(expected, list):
        return isinstance(actual, list) and sorted(expected) == sorted(actual)
    return bool(expected == actual)


def call_matches(expected: Json, actual: Json) -> bool:
    if actual["is_error"] or not value_matches(expected["tool"], actual["tool"]):
        return False
    arguments = DEFAULTS | actual["arguments"]
    return all(value_matches(value, arguments.get(name)) for name, value in expected["arguments"].items())


def calls_match(expected: list[Json], actual: list[Json]) -> bool:
    if len(expected) != len(actual):
        return False
    return any(all(map(call_matches, expected, order)) for order in permutations(actual))


def answer_holds(expected: str | float, answer: str) -> bool:
    if isinstance(expected, str):
        return re.search(expected, answer, re.IGNORECASE) is not None
    # The model likes typographic minus signs.
    plain = re.sub("[\u2011\u2013\u2212]", "-", answer)
    return any(abs(float(number) - expected) <= 0.01 for number in re.findall(r"-?\d+(?:\.\d+)?", plain))


def run(task: Json, command: list[str], env: dict[str, str], folder: str) -> Score:
    start = time.monotonic()
    done = subprocess.run(
        [*command, task["prompt"]],
        env=env,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=TASK_SECONDS,
        check=False,
    )
    seconds = time.monotonic() - start
    if done.returncode == 0:
        outcome = json.loads(done.stdout)
        calls = calls_match(task["calls"], outcome["calls"])
        answer = all(answer_holds(expected, outcome["answer"]) for expected in task["answer"])
    else:
        calls = answer = False
    print(f"{'ok  ' if calls and answer else 'FAIL'} {seconds:4.1f} s  {task['prompt']}", flush=True)
    if not (calls and answer):
        print(f"     {done.stdout.strip() or done.stderr.strip()}", flush=True)
    return Score(task["kind"], calls, answer, seconds)


def report(scores: list[Score]) -> None:
    print("\n| kind | tasks | right calls | right calls and answer | median time |\n| --- | --- | --- | --- | --- |")
    for kind in dict.fromkeys(score.kind for score in scores):
        group = [score for score in scores if score.kind == kind]
        calls = sum(score.calls for score in group)
        both = sum(score.calls and score.answer for score in group)
        median = statistics.median(score.seconds for score in group)
        print(f"| {kind} | {len(group)} | {calls} | {both} | {median:.1f} s |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("half", choices=["tuning", "unseen"])
    parser.add_argument("--binary", type=Path, default=WORKSPACE / "target/release/mcp-agent")
    parser.add_argument("--model", default="local", help="as for mcp-agent, with any folder as an absolute path")
    parser.add_argument("--only", default="", metavar="PATTERN", help="the tasks whose kind or prompt matches")
    options = parser.parse_args()

    tasks = [json.loads(line) for line in (HERE / "tasks.jsonl").read_text(encoding="utf-8").splitlines()]
    tasks = [task for task in tasks if task["half"] == options.half]
    tasks = [task for task in tasks if re.search(options.only, f"{task['kind']}: {task['prompt']}")]
    if not tasks:
        parser.error("no task matches")
    command = [str(options.binary.resolve()), "run", "--json", "--model", options.model]
    mock_command = [sys.executable, str(WORKSPACE / "weather-server/tests/mock_open_meteo.py")]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(mock_command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as mock,
    ):
        try:
            assert mock.stdout is not None
            # With no config in sight the agent starts its bundled servers, and it saves its conversations here.
            own = {"XDG_CONFIG_HOME": folder, "XDG_STATE_HOME": folder}
            env = {**os.environ, **own, "WEATHER_API_URL": mock.stdout.readline().strip()}
            scores = [run(task, command, env, folder) for task in tasks]
        finally:
            mock.kill()
    report(scores)
    return 0 if all(score.calls and score.answer for score in scores) else 1


if __name__ == "__main__":
    sys.exit(main())
