#!/usr/bin/env python3
"""Abuses the server, the client and the gateway, and checks their refusals, their memory and the next good call.

  cargo build -p mcp-agent -p stats-server
  scripts/abuse.py                     every case
  scripts/abuse.py 'never_reads/*'     those that match

Memory is the peak of the resident set, less the pages of the program's own file. The cases are in scripts/rig.
"""

import argparse
import fnmatch
import resource
import sys
import time
from pathlib import Path

from rig import bad_clients, bad_servers  # noqa: F401
from rig.cases import CASES, Case
from rig.processes import MB, Failed, Rig


def passes(case: Case, binaries: Path, seconds: float) -> bool:
    start, problems = time.monotonic(), []
    with Rig(binaries, seconds) as rig:
        try:
            case.run(rig)
        except (Failed, OSError, LookupError, ValueError) as error:
            problems.append(f"{type(error).__name__}: {error}")
        peak = max((process.measure() for process in rig.measured), default=0) / MB
        problems += [f"killed at {process.capped}" for process in rig.measured if process.capped]
        problems += [process.log for process in rig.measured if "panicked" in process.log]
    if peak > case.megabytes:
        problems.append("too much memory")
    verdict = "FAILED " + "; ".join(problems) if problems else "ok"
    print(
        f"{case.name:42}{peak:5.0f} of {case.megabytes:3} MB {time.monotonic() - start:4.0f} s  {verdict}", flush=True
    )
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="names of cases")
    parser.add_argument("--binaries", type=Path, default=Path(__file__).parent.parent / "target/debug")
    parser.add_argument("--seconds", type=float, default=180, help="the cap on each process's time")
    args = parser.parse_args()
    cases = [case for case in CASES if any(fnmatch.fnmatch(case.name, pattern) for pattern in args.patterns)]
    if not cases:
        parser.error("no case has such a name")
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    passed = sum(passes(case, args.binaries, args.seconds) for case in cases)
    print(f"{passed} of {len(cases)} passed")
    return int(passed < len(cases))


if __name__ == "__main__":
    sys.exit(main())
