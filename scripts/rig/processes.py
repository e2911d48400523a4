"""The product's binaries as child processes, each with a cap on its memory and time."""

import contextlib
import json
import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

MB = 1_000_000
MEMORY_CAP = 1_500 * MB
UPSTREAM = (sys.executable, str(Path(__file__).with_name("upstream.py")))


class Failed(Exception):
    pass


def require(condition: object, problem: object) -> None:
    if not condition:
        raise Failed(str(problem)[:400])


def memory(pid: int, field: str) -> int:
    """A figure of /proc/PID/status in bytes, or 0 once the process has ended."""
    with contextlib.suppress(OSError):
        if found := re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0


class Process:
    def __init__(self, command: list[str], folder: Path, seconds: float, limits: Mapping[int, int]) -> None:
        def restrict() -> None:
            for kind, value in limits.items():
                resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))

        pipe, env = subprocess.PIPE, {"HOME": str(folder), "PATH": os.defpath}
        # Python ignores SIGXFSZ. A child that does so too gets an error from a write, as on a full disk.
        self.child = subprocess.Popen(
            command, 0, None, pipe, pipe, pipe, restrict, cwd=folder, env=env, restore_signals=False
        )
        assert self.child.stdin and self.child.stdout
        self.stdin, self.stdout, self.pid = self.child.stdin, self.child.stdout, self.child.pid
        self.log, self.peak, self.file_pages, self.capped, self.started = "", 0, 0, "", time.monotonic()
        self.logger = threading.Thread(target=self.read_log, daemon=True)
        self.logger.start()
        threading.Thread(target=self.watch, args=[self.started + seconds], daemon=True).start()

    def read_log(self) -> None:
        while self.child.stderr and (text := self.child.stderr.read(1 << 16)):
            self.log = (self.log + text.decode(errors="replace"))[-10_000:]

    def watch(self, deadline: float) -> None:
        while self.child.poll() is None:
            if self.measure() > MEMORY_CAP or time.monotonic() > deadline:
                self.capped = "the cap on memory" if self.peak > MEMORY_CAP else "the cap on time"
                self.child.kill()
            time.sleep(0.02 if time.monotonic() < self.started + 2 else 0.2)

    def measure(self) -> int:
        """The peak of resident memory so far, less the pages that are the program's own file."""
        # Those pages stay in the peak after the kernel has dropped them, or the process has ended.
        self.file_pages = max(self.file_pages, memory(self.pid, "RssFile"))
        self.peak = max(self.peak, memory(self.pid, "VmHWM") - self.file_pages)
        return self.peak

    def port(self) -> int:
        """Waits until it says where it listens."""
        while not (found := re.search(r"https?://127\.0\.0\.1:(\d+)/", self.log)):
            require(self.child.poll() is None, self.log)
            time.sleep(0.01)
        return int(found[1])

    def children(self) -> list[int]:
        lists = []
        for path in Path(f"/proc/{self.pid}/task").glob("*/children"):
            with contextlib.suppress(OSError):
                lists.append(path.read_text())
        return [int(pid) for pid in " ".join(lists).split()]

    def lift(self, kind: int) -> None:
        resource.prlimit(self.pid, kind, resource.getrlimit(kind))

    def finish(self) -> tuple[int, str]:
        """Its exit status, and all that it printed."""
        self.stdin.close()
        output = self.stdout.read().decode()
        status = self.child.wait()
        self.logger.join(1)
        return status, output + self.log

    def stop(self) -> None:
        self.child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.child.wait(2)
        self.child.kill()
        self.child.wait()
        self.stdin.close()
        self.stdout.close()


class Rig(contextlib.ExitStack):
    """A scratch home and what runs in it. Leaving it stops all that."""

    def __init__(self, binaries: Path, seconds: float) -> None:
        super().__init__()
        self.binaries, self.seconds = binaries.resolve(), seconds
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.measured: list[Process] = []

    def spawn(self, *command: str, limits: Mapping[int, int] | None = None) -> Process:
        process = Process(list(command), self.folder, self.seconds, limits or {})
        self.callback(process.stop)
        return process

    def start(self, binary: str, *args: str, limits: Mapping[int, int] | None = None) -> Process:
        """Starts one of the product's binaries, whose memory counts."""
        self.measured.append(self.spawn(str(self.binaries / binary), *args, limits=limits))
        return self.measured[-1]

    def upstream(self, transport: str) -> str:
        """The command or URL of an unruly server."""
        if transport == "stdio":
            return shlex.join(UPSTREAM)
        return f"{transport}://127.0.0.1:{self.spawn(*UPSTREAM, '--http').port()}/mcp"

    def config(self, servers: Mapping[str, Any]) -> str:
        path = self.folder / "servers.json"
        path.write_text(json.dumps({"mcpServers": servers}))
        return str(path)
