#!/usr/bin/env python3
"""Times each feature at a usual size and at ten times that, to show what grows faster than its input (Linux).

Run it with the peers' Python, which has PyJWT: target/peers/venv/bin/python scripts/scale.py target/release
"""

import argparse
import http.client
import json
import shlex
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm
from rig import wire
from rig.processes import Process, Rig, memory, require

ROOMY = Path(__file__).resolve().parent / "rig/roomy.py"
MEAN = {"numbers": [1, 2, 3, 4, 5], "stat": "mean"}


def timed(work: Callable[[], object], runs: int = 3) -> float:
    """The median, in milliseconds."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times) * 1e3


def cpu_of_each(process: Process, count: int, work: Callable[[], object]) -> float:
    """The process's own CPU time for one of `count` repeats, in microseconds, which leaves this slow driver out."""

    def used() -> int:
        return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat"))

    before = used()
    for _ in range(count):
        work()
    return (used() - before) / count / 1e3


def agent(rig: Rig, *arguments: str) -> Callable[[], None]:
    def run() -> None:
        command = [str(rig.binaries / "mcp-agent"), *arguments]
        environment = {"HOME": str(rig.folder)}
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        require(done.returncode == 0, done.stderr)

    return run


def roomy(tools: int) -> list[str]:
    return ["--server", f"a={shlex.join([sys.executable, '-I', '-S', str(ROOMY), str(tools)])}"]


def stats_servers(rig: Rig, count: int) -> list[str]:
    entry = {"command": str(rig.binaries / "stats-server")}
    return ["--config", rig.config({f"s{number}": entry for number in range(count)})]


def succeeds(peer: wire.Peer, message: bytes) -> Any:
    answer = peer.ask(message)
    require("result" in answer and not answer["result"].get("isError"), answer)
    return answer["result"]


def warm_call(rig: Rig, servers: list[str], *call: str) -> float:
    agent(rig, "tools", *servers)()
    return timed(agent(rig, "call", *call, *servers), 9)


def through_gateway(rig: Rig, arguments: list[str], message: bytes, count: int) -> float:
    gateway = rig.start("mcp-agent", "serve", *arguments)
    ask = partial(succeeds, wire.Stdio(gateway), message)
    ask()
    return cpu_of_each(gateway, count, ask) / 1e3


def script(rig: Rig, calls: int) -> float:
    code = f"for (let i = 0; i < {calls}; i++) await tools.s0__calculate_stats({json.dumps(MEAN)}); return 1"
    arguments = ["--mode", "search", *stats_servers(rig, 1)]
    return through_gateway(rig, arguments, wire.call("run_script", {"code": code}), 3)


def tasks(rig: Rig, count: int) -> float:
    peer = wire.Stdio(rig.start("stats-server"))
    meta: wire.Json = {
        "io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    }
    create = wire.call("bootstrap_interval", MEAN | {"resamples": 10}, _meta=meta)

    def run_all() -> None:
        for _ in range(count // 500):
            for task in [succeeds(peer, create)["taskId"] for _ in range(500)]:
                get = wire.modern("tasks/get", {"taskId": task, "_meta": meta})
                while (status := succeeds(peer, get)["status"]) == "working":
                    time.sleep(0.01)
                require(status == "completed", status)

    return timed(run_all, 1)


def conversation(rig: Rig, turns: int) -> float:
    base = rig.upstream("http").removesuffix("/mcp")
    model = ["--model", "compatible:mock", "--base-url", base, "--context-tokens", "10000000", *roomy(5)]
    agent(rig, "run", "a__tool_0", *model)()
    saved = next(rig.folder.rglob("conversations/*.jsonl"))
    header, turn = saved.read_text().split("\n", 1)
    saved.write_text(f"{header}\n{turn * turns}")
    return timed(agent(rig, "run", "a__tool_0", "--continue", *model))


def sessions(rig: Rig, count: int) -> float:
    server = rig.start("stats-server", "--http", "0")
    peer = wire.Http(server.port())
    for _ in range(count):
        peer.session = ""
        succeeds(peer, wire.legacy("initialize", wire.INITIALIZE | {"protocolVersion": "2025-11-25"}))
        succeeds(peer, wire.legacy("tools/call", {"name": "calculate_stats", "arguments": MEAN}))
    return memory(server.pid, "VmHWM") / 1e6


def numbers(count: int) -> bytes:
    return wire.call("calculate_stats", {"numbers": [n / 8 for n in range(count)], "stat": "mean"})


def transport(kind: str, rig: Rig, count: int) -> float:
    server = rig.start("stats-server", *([] if kind == "stdio" else ["--http", "0"]))
    peer = wire.Stdio(server) if kind == "stdio" else (wire.Http if kind == "http" else wire.WebSocket)(server.port())
    return cpu_of_each(server, 3_000, partial(succeeds, peer, numbers(count)))


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def tls_with_jwt(rig: Rig, count: int) -> float:
    key, files = ec.generate_private_key(ec.SECP256R1()), str(rig.folder)
    (rig.folder / "jwks").write_text(json.dumps({"keys": [json.loads(ECAlgorithm.to_jwk(key.public_key()))]}))
    keys = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFiles, directory=files))
    threading.Thread(target=keys.serve_forever, daemon=True).start()
    rig.callback(keys.shutdown)
    issuer, resource = f"http://127.0.0.1:{keys.server_port}", "https://localhost/mcp"
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=localhost"
    subprocess.run(certify.split(), cwd=files, check=True, capture_output=True)
    flags = f"--tls-cert cert --tls-key key --oauth-issuer {issuer} --oauth-jwks {issuer}/jwks"
    server = rig.start("stats-server", "--http", "0", *flags.split(), "--oauth-resource", resource)
    token = jwt.encode({"iss": issuer, "aud": resource, "sub": "a", "exp": int(time.time()) + 600}, key, "ES256")
    trusting = ssl.create_default_context(cafile=rig.folder / "cert")
    connection, message = http.client.HTTPSConnection("localhost", server.port(), context=trusting), numbers(count)

    def ask() -> None:
        connection.request("POST", "/mcp", message, wire.mirrored(message) | {"Authorization": f"Bearer {token}"})
        require(b'"value"' in (body := connection.getresponse().read()), body)

    ask()
    return cpu_of_each(server, 3_000, ask)


Measure = Callable[[Rig, int], float]
# What is measured, its unit, the usual size, and how.
CASES: list[tuple[str, str, int, Measure]] = [
    *((f"a call of N numbers, {kind}", "µs CPU", 100, partial(transport, kind)) for kind in ("stdio", "http", "ws")),
    ("a call of N numbers, TLS and a JWT", "µs CPU", 100, tls_with_jwt),
    ("N legacy sessions", "MB", 1_000, sessions),
    ("N tasks on SQLite", "ms", 1_000, tasks),
    ("tools, of N tools", "ms", 500, lambda rig, n: timed(agent(rig, "tools", "--json", *roomy(n)))),
    ("call, among N tools", "ms", 500, lambda rig, n: warm_call(rig, roomy(n), "a__tool_7")),
    ("tools, of N servers", "ms", 50, lambda rig, n: timed(agent(rig, "tools", *stats_servers(rig, n)))),
    (
        "call, among N servers",
        "ms",
        50,
        lambda rig, n: warm_call(rig, stats_servers(rig, n), "s7:list_available_stats"),
    ),
    ("call, N MB result", "ms", 5, lambda rig, n: timed(agent(rig, "call", "tool_0", f"bytes={n}000000", *roomy(1)))),
    ("read, N MB resource", "ms", 5, lambda rig, n: timed(agent(rig, "read", f"x://{n}000000", "--from=a", *roomy(1)))),
    (
        "gateway, N MB result",
        "ms CPU",
        5,
        lambda rig, n: through_gateway(rig, roomy(1), wire.call("a__tool_0", {"bytes": n * 10**6}), 2),
    ),
    (
        "gateway, N tools",
        "ms CPU",
        500,
        lambda rig, n: through_gateway(rig, roomy(n), wire.modern("tools/list", {}), 9),
    ),
    ("a script of N calls", "ms CPU", 100, script),
    ("run --continue, after N turns", "ms", 100, conversation),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder with mcp-agent and stats-server")
    parser.add_argument("--only", default="", metavar="TEXT", help="the cases whose name has this")
    options = parser.parse_args()
    for name, unit, size, measure in (case for case in CASES if options.only in case[0]):
        cells = []
        for scaled in (size, size * 10):
            with Rig(options.binaries, 300) as rig:
                cells.append(f"{scaled:,}: {measure(rig, scaled):,.1f}")
        print(f"| {name} | {unit} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
