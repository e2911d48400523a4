#!/usr/bin/env python3
"""Runs the official MCP conformance suite, which scripts/install-peers.sh installs.

  conformance.py server -- target/debug/conformance-server     starts it with --http on loopback
  conformance.py server --url http://127.0.0.1:3000/mcp
  conformance.py client -- target/debug/conformance-client

A scenario passes when the suite accepts it and one of its own checks succeeded, so a skipped or empty one does not.
Every scenario that is run must pass.
"""

import argparse
import contextlib
import fnmatch
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

SCRIPTS = Path(__file__).resolve().parent
MODULES = Path(os.environ.get("MCP_PEERS") or SCRIPTS.parent / "target/peers").resolve() / "node_modules"
SUITE = MODULES / "@modelcontextprotocol/conformance"
REVISIONS = ("2025-11-25", "2026-07-28")
TIMEOUT_SECONDS = 30


class Scenario(NamedTuple):
    name: str
    revision: str
    scored: bool


def scenarios(role: str, revision: str) -> list[Scenario]:
    text = (SUITE / "requirements" / f"{revision}.yaml").read_text(encoding="utf-8")
    scored = re.findall(r"- (\S+)", re.findall(rf"^{role}:\n((?:  - .+\n)+)", text, re.MULTILINE)[0])
    unscored = re.findall(rf"- scenario: (\S+)\n\s+leg: {role}\n", text)
    return [Scenario(name, revision, name in scored) for name in scored + unscored]


def run_suite(arguments: list[str], log: Path) -> int | None:
    """Gives the suite's exit status, or None if it hung."""
    environment = os.environ | {
        # The suite's mocks would otherwise listen on every interface.
        "NODE_OPTIONS": f"--require {json.dumps(str(SCRIPTS / 'loopback.cjs'), ensure_ascii=False)}",
        "NODE_COMPILE_CACHE": str(MODULES / ".compile-cache"),
    }
    command = [str(MODULES / "node/bin/node"), str(SUITE / "dist/index.js"), *arguments]
    with log.open("wb") as sink:
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, start_new_session=True
        )
    try:
        return process.wait(TIMEOUT_SECONDS + 10)
    except subprocess.TimeoutExpired:
        return None
    finally:
        # The suite ends only the shell around a stuck client.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def passes(scenario: Scenario, target: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        options = ["--scenario", scenario.name, "--spec-version", scenario.revision, "--force"]
        options += ["--output-dir", scratch, "--timeout", str(TIMEOUT_SECONDS * 1000)]
        status = run_suite(target + options, folder / "suite.log")
        checks = [check for path in folder.rglob("checks.json") for check in json.loads(path.read_bytes())]
        # The wire-schema checks are added to every scenario, and prove nothing about this one.
        proven = any(check["status"] == "SUCCESS" and not check["id"].startswith("wire-schema-") for check in checks)
        passed = status == 0 and proven and all(check["status"] != "FAILURE" for check in checks)
        remarks = [
            f"{check['status']} {check['id']}: {check.get('errorMessage') or check.get('description')}"
            for check in checks
            if check["status"] in ("FAILURE", "WARNING", "SKIPPED")
        ]
        if not passed:
            logs = [folder / "suite.log", *folder.rglob("stderr.txt")]
            remarks += [line for log in logs for line in log.read_text(errors="replace").strip().splitlines()[-4:]]
    if remarks or not passed:
        title = f"{'note' if passed else 'FAIL'} {scenario.revision} {scenario.name}"
        print("\n    ".join([title, *(remark[:400] for remark in remarks)]), flush=True)
    return passed


@contextlib.contextmanager
def serving(command: list[str]) -> Iterator[str]:
    """Starts a server on a free port, with its state in a scratch folder, and gives the URL that it announces."""
    with tempfile.TemporaryDirectory() as state:
        environment = os.environ | {"XDG_STATE_HOME": state, "XDG_CACHE_HOME": state}
        with subprocess.Popen([*command, "--http", "0"], env=environment, stderr=subprocess.PIPE, text=True) as server:
            try:
                urls = (url for line in server.stderr or [] for url in re.findall(r"http://\S+/mcp", line))
                yield next(urls, None) or sys.exit("the server ended before it listened")
            finally:
                server.terminate()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("role", choices=("server", "client"))
    parser.add_argument("--url", help="a server that is running already")
    parser.add_argument("--revision", choices=REVISIONS, help="one revision instead of both")
    for flag, purpose in {"also": "add unscored scenarios", "only": "run just these", "skip": "leave out"}.items():
        parser.add_argument(f"--{flag}", action="append", default=[], metavar="GLOB", help=purpose)
    parser.add_argument("command", nargs="*", help="the program to test, after --")
    options = parser.parse_intermixed_args()
    if bool(options.url) == bool(options.command):
        parser.error("give either --url or a command")
    if not SUITE.exists():
        parser.error(f"{SUITE} is missing; run scripts/install-peers.sh")

    def matches(scenario: Scenario, globs: list[str]) -> bool:
        return any(fnmatch.fnmatchcase(scenario.name, glob) for glob in globs)

    chosen = [
        scenario
        for revision in ([options.revision] if options.revision else REVISIONS)
        for scenario in scenarios(options.role, revision)
        if (matches(scenario, options.only) if options.only else scenario.scored or matches(scenario, options.also))
        and not matches(scenario, options.skip)
    ]
    with contextlib.ExitStack() as stack:
        if options.role == "server":
            target = ["server", "--url", options.url or stack.enter_context(serving(options.command))]
        else:
            # The suite reads death by a signal as exit 0; the trap keeps a shell there to report it.
            target = ["client", "--command", f"trap : EXIT; {shlex.join(options.command)}"]
        # Server scenarios share one server and change its lists, so they take turns.
        with ThreadPoolExecutor(1 if options.role == "server" else 2) as pool:
            results = list(pool.map(lambda scenario: passes(scenario, target), chosen))

    for label, scored in (("unscored", False), ("scored", True)):
        if group := [passed for scenario, passed in zip(chosen, results, strict=True) if scenario.scored == scored]:
            print(f"{options.role}: {sum(group)}/{len(group)} {label}")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
