#!/usr/bin/env python3
"""Puts a server's tasks and replicas to the test, with real processes on loopback.

  replicas.py valkey      target/debug/conformance-server   three replicas behind nginx, killed at random
  replicas.py sqlite      target/debug/conformance-server   one process on SQLite, killed at random
  replicas.py conformance target/debug/conformance-server   the official suite through nginx
  replicas.py busy        target/debug/stats-server         times ordinary calls while tasks fill every core

It needs nginx, and valkey-server or redis-server, for the modes that name them.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Json = dict[str, Any]

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {
        "elicitation": {},
        "extensions": {"io.modelcontextprotocol/tasks": {}},
    },
}
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log nginx.log;
events {}
http {
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    upstream mcp { %s }
    server {
        listen 127.0.0.1:%d;
        location / { proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Host $http_host; }
    }
}
"""
TASKS_A_SECOND = 25
KILL_CHANCE = 0.03


class Cut(Exception):
    """A request got no answer, as when its replica was killed."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Program:
    """A process that listens on a port."""

    def __init__(self, stack: contextlib.ExitStack, folder: Path, port: int, command: list[str]) -> None:
        self.folder, self.port, self.command = folder, port, command
        self.start()
        stack.callback(self.kill)

    def start(self) -> None:
        files = {"HOME": self.folder, "XDG_STATE_HOME": self.folder, "RUN_LOG": self.folder / "runs"}
        with (self.folder / "output").open("ab") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, env=files, stdout=log, stderr=log)
        while self.process.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.01)
        sys.exit(f"{self.command[0]} has ended:\n{(self.folder / 'output').read_text()}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def program(*names: str) -> str:
    return next(filter(None, map(shutil.which, names)), None) or sys.exit(f"{names[0]} is not on the PATH")


def serve(stack: contextlib.ExitStack, folder: Path, server: str, *flags: str) -> Program:
    port = free_port()
    return Program(stack, folder, port, [server, "--http", str(port), *flags])


def cluster(stack: contextlib.ExitStack, folder: Path, server: str, *flags: str) -> tuple[int, list[Program]]:
    """Gives nginx's port and the replicas."""
    port = free_port()
    durable = ["--bind", "127.0.0.1", "--port", str(port), "--appendonly", "yes"]
    Program(stack, folder, port, [program("valkey-server", "redis-server"), *durable])
    replicas = [serve(stack, folder, server, "--store", f"redis://127.0.0.1:{port}", *flags) for _ in range(3)]
    port, upstreams = free_port(), " ".join(f"server 127.0.0.1:{it.port} max_fails=0;" for it in replicas)
    (folder / "nginx.conf").write_text(NGINX % (upstreams, port))
    Program(stack, folder, port, [program("nginx"), "-p", str(folder), "-c", "nginx.conf", "-e", "nginx.log"])
    return port, replicas


def post(port: int, method: str, params: Json, headers: dict[str, str]) -> tuple[Json, str]:
    """Gives the result and the session's id."""
    body = json.dumps({"jsonrpc": "2.0", "id": random.getrandbits(31), "method": method, "params": params})
    try:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request("POST", "/mcp", body, headers | {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
    except (OSError, http.client.HTTPException) as error:
        raise Cut from error
    if response.status == http.HTTPStatus.BAD_GATEWAY:
        raise Cut
    message = json.loads(answer)
    assert "result" in message, f"{method} {params}: {message}"
    return message["result"], response.getheader("Mcp-Session-Id", "")


def request(port: int, method: str, **params: object) -> Json:
    name = str(params.get("name") or params["taskId"])
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method, "Mcp-Name": name}
    return post(port, method, params | {"_meta": META}, headers)[0]


def text(result: Json) -> str:
    return str(result["content"][0]["text"])


def chatter(port: int, stop: threading.Event) -> Counter[str]:
    """Makes ordinary calls in both eras until told to stop. One legacy session has to outlive every kill."""
    tally, session, greeting = Counter[str](), "", {"name": "greet", "arguments": {"name": "you"}}
    while not stop.wait(0.02):
        try:
            assert text(request(port, "tools/call", **greeting)) == "Hello, you!"
            tally["stateless calls"] += 1
            session = session or post(port, "initialize", {"protocolVersion": "2025-11-25"}, {})[1]
            assert text(post(port, "tools/call", greeting, {"Mcp-Session-Id": session})[0]) == "Hello, you!"
            tally["calls in one legacy session"] += 1
            state = request(port, "tools/call", name="test_tool_with_task")["requestState"]
            declined = {"requestState": state, "inputResponses": {"user_name": {"action": "decline"}}}
            assert text(request(port, "tools/call", name="test_tool_with_task", **declined)) == "Hello, stranger!"
            tally["calls with sealed state"] += 1
        except Cut:
            tally["calls cut by a kill"] += 1
    return tally


def runs(folder: Path) -> list[tuple[str, int, float]]:
    """Every start of a job: its label, process and time."""
    lines = (folder / "runs").read_text().splitlines() if (folder / "runs").exists() else []
    return [(label, int(pid), float(at)) for label, pid, at in map(str.split, lines)]


def soak(folder: Path, port: int, replicas: list[Program], count: int, dice: random.Random) -> bool:
    accepted: dict[str, str] = {}
    deaths: dict[int, float] = {}
    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
        stack.callback((stop := threading.Event()).set)
        calls = pool.submit(chatter, port, stop)
        for number in range(count):
            tool = dice.choice(["slow_compute", "slow_effect"])
            arguments = {"label": f"{tool}-{number}", "seconds": dice.uniform(0.5, 2)}
            accepted[f"{tool}-{number}"] = request(port, "tools/call", name=tool, arguments=arguments)["taskId"]
            time.sleep(1 / TASKS_A_SECOND)
            if dice.random() < KILL_CHANCE or number == count // 2:
                victim = dice.choice(replicas)
                deaths[victim.process.pid] = time.time()
                victim.kill()
                victim.start()
        ended = {label: final(port, task) for label, task in accepted.items()}

    starts, tally, takeovers = defaultdict(list), calls.result(), [0.0]
    for label, pid, at in runs(folder):
        starts[label].append((pid, at))
    for label, task in ended.items():
        idempotent, own = label.startswith("slow_compute"), starts[label]
        takeovers += [at - deaths[pid] for (pid, _), (_, at) in itertools.pairwise(own) if pid in deaths]
        if not idempotent and len(own) > 1:
            verdict = "WRONG: run twice"
        elif task["status"] == "completed" and own and text(task["result"]) == f"Done: {label}":
            verdict = "completed after a takeover" if len(own) > 1 else "completed"
        elif (
            task["status"] == "failed" and ("max_attempts" if idempotent else "not run again") in task["statusMessage"]
        ):
            verdict = "failed with a clear status"
        else:
            verdict = f"WRONG: {task}"
        tally[f"{'idempotent' if idempotent else 'other'} tasks {verdict}"] += 1
    print(f"{count} tasks accepted, {len(deaths)} kills, slowest takeover {max(takeovers):.1f} s")
    print(*(f"{number:6} {what}" for what, number in sorted(tally.items())), sep="\n")
    was_hit = any("takeover" in what or "clear status" in what for what in tally)
    return was_hit and not any("WRONG" in what for what in tally)


def final(port: int, task_id: str) -> Json:
    give_up = time.monotonic() + 60
    while (task := request(port, "tasks/get", taskId=task_id))["status"] == "working" and time.monotonic() < give_up:
        time.sleep(0.1)
    return task


def conforms(port: int, *choice: str) -> bool:
    script = Path(__file__).with_name("conformance.py")
    return subprocess.call([sys.executable, script, "server", "--url", f"http://127.0.0.1:{port}/mcp", *choice]) == 0


def busy(port: int) -> bool:
    def time_calls(label: str) -> None:
        times = []
        for _ in range(2000):
            start = time.perf_counter()
            assert text(request(port, "tools/call", name="calculate_stats", arguments=small)) == "2"
            times.append((time.perf_counter() - start) * 1000)
        cuts = statistics.quantiles(times, n=100)
        print(f"{label}: median {cuts[49]:.2f} ms, 99th percentile {cuts[98]:.2f} ms, slowest {max(times):.2f} ms")

    small = {"numbers": [1, 2, 3], "stat": "mean"}
    large = {"numbers": list(range(50_000)), "stat": "median", "resamples": 1_000_000}
    time_calls("idle")
    count = 2 * (os.cpu_count() or 1)
    tasks = [request(port, "tools/call", name="bootstrap_interval", arguments=large)["taskId"] for _ in range(count)]
    time.sleep(1)
    time_calls(f"with {count} long tasks")
    return all(request(port, "tasks/get", taskId=task)["status"] == "working" for task in tasks)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=("valkey", "sqlite", "conformance", "busy"))
    parser.add_argument("server", type=os.path.abspath)
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:

        def scratch() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory()))

        folder, dice = scratch(), random.Random(options.seed)
        if options.mode == "valkey":
            return soak(folder, *cluster(stack, folder, options.server), options.tasks, dice)
        if options.mode == "conformance":
            port, _ = cluster(stack, folder, options.server)
            whole = conforms(port, "--also", "tasks-*", "--also", "*session*", "--skip", "tasks-status-notifications")
            port, _ = cluster(stack, scratch(), options.server, "--max-stream-time", "120")
            return conforms(port, "--only", "server-sse-polling") and whole
        if options.mode == "busy":
            return busy(serve(stack, folder, options.server).port)
        single = serve(stack, folder, options.server, "--store", "sqlite:store.db")
        return soak(folder, single.port, [single], options.tasks, dice)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
