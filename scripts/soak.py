#!/usr/bin/env python3
"""Calls through a gateway while its upstreams are killed at random.

  cargo build -p mcp-agent -p stats-server && scripts/soak.py

Clients of both eras call over HTTP and WebSocket. The upstreams are `stats-server` on stdio, HTTP and WebSocket, and
a legacy server on stdio whose calls take a while. Each call must get one answer: its own result, or an error that
names its upstream. The gateway's memory, descriptors and children must stay flat.
"""

import argparse
import contextlib
import os
import random
import signal
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from rig.processes import MB, UPSTREAM, Process, Rig, memory, require
from rig.wire import INITIALIZE, Http, Json, Peer, WebSocket, legacy, modern

UPSTREAMS = ("piped", "http", "ws", "legacy")
CLIENTS = [(transport, era) for transport in (Http, WebSocket) for era in (modern, legacy)] * 2
# How far the last quarter's median may exceed the second's. The first is for warming up.
SLACK = {"MB": 2, "descriptors": 8, "children": 1}


class Listener:
    """A `stats-server` that comes back on the same port."""

    def __init__(self, rig: Rig) -> None:
        # Bound but not listening, it keeps the port from others while the server is down.
        holder = rig.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.rig, self.port = rig, holder.getsockname()[1]
        self.start()

    def start(self) -> None:
        self.process = self.rig.start("stats-server", "--http", str(self.port))
        self.process.port()

    def crash(self) -> None:
        self.process.child.kill()
        self.process.child.wait()
        time.sleep(0.5)
        self.start()


def ask(peer: Peer, era: object, upstream: str, number: int) -> str:
    params: Json = {"name": f"{upstream}__calculate_stats", "arguments": {"numbers": [0, 2 * number], "stat": "mean"}}
    if upstream == "legacy":
        params = {"name": "legacy__echo", "arguments": {"text": str(number), "seconds": 0.1}}
    # A second answer to an earlier call would be read here, and have the wrong id.
    answer = peer.ask((modern if era is modern else legacy)("tools/call", params, number))
    require(answer.get("id") == number, answer)
    if "error" in answer or answer["result"].get("isError"):
        require(f"`{upstream}`" in str(answer), answer)
        return "errors"
    require(answer["result"]["content"][0]["text"] == str(number), answer)
    return "right"


def keep_calling(index: int, port: int, end: float, args: argparse.Namespace) -> Counter[str]:
    (transport, era), chance, outcomes = CLIENTS[index], random.Random(args.seed + index), Counter[str]()
    while time.monotonic() < end:
        with contextlib.closing(transport(port)) as peer:
            if era is legacy:
                peer.ask(legacy("initialize", INITIALIZE | {"protocolVersion": "2025-11-25"}))
            # Sessions are kept, since an abandoned one rightly stays for half an hour.
            for _ in range(100 if era is modern else sys.maxsize):
                if time.monotonic() > end:
                    break
                number = outcomes.total() * len(CLIENTS) + index + 2
                outcomes[ask(peer, era, chance.choice(UPSTREAMS), number)] += 1
                time.sleep(chance.expovariate(args.rate / len(CLIENTS)))
    return outcomes


def kill_one(gateway: Process, listeners: list[Listener], chance: random.Random) -> None:
    victim = chance.choice([*listeners, *gateway.children()])
    if isinstance(victim, Listener):
        victim.crash()
    elif isinstance(victim, int):
        os.kill(victim, signal.SIGKILL)


def soak(rig: Rig, args: argparse.Namespace) -> None:
    listeners = [Listener(rig), Listener(rig)]
    servers = {
        "piped": {"command": str(rig.binaries / "stats-server")},
        "http": {"url": f"http://127.0.0.1:{listeners[0].port}/mcp"},
        "ws": {"url": f"ws://127.0.0.1:{listeners[1].port}/mcp"},
        "legacy": {"command": UPSTREAM[0], "args": [UPSTREAM[1], "--legacy"]},
    }
    gateway = rig.start("mcp-agent", "serve", "--config", rig.config(servers), "--http", "0")
    port, end, chance = gateway.port(), time.monotonic() + args.seconds, random.Random(args.seed)
    samples, kills = [], 0
    with ThreadPoolExecutor(len(CLIENTS)) as pool:
        clients = [pool.submit(keep_calling, index, port, end, args) for index in range(len(CLIENTS))]
        while time.monotonic() < end:
            descriptors = len(os.listdir(f"/proc/{gateway.pid}/fd"))
            samples.append((memory(gateway.pid, "RssAnon") / MB, descriptors, len(gateway.children())))
            if chance.random() < 1 / args.kill_every:
                kill_one(gateway, listeners, chance)
                kills += 1
            time.sleep(1)
        outcomes = sum((client.result() for client in clients), Counter[str]())
    print(f"{outcomes.total()} calls: {outcomes['right']} right, {outcomes['errors']} clear errors; {kills} kills")
    require(kills and outcomes["right"] > outcomes["errors"], "too few kills or right answers to tell anything")

    for (name, slack), series in zip(SLACK.items(), zip(*samples, strict=True), strict=True):
        quarters = [median(series[len(series) * n // 4 : len(series) * (n + 1) // 4]) for n in range(4)]
        print(f"{name} by quarter:", *(f"{value:.1f}" for value in quarters), f"(at most {max(series):.1f})")
        require(quarters[3] <= quarters[1] + slack, f"{name} grew")

    with contextlib.closing(WebSocket(port)) as peer:
        for upstream in UPSTREAMS:
            while ask(peer, modern, upstream, 1) != "right":
                time.sleep(1)
    children = gateway.children()
    gateway.child.terminate()
    gateway.child.wait()
    require(not any(memory(pid, "VmRSS") for pid in children), "an upstream has outlived the gateway")
    print("Every upstream came back, and none outlived the gateway")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binaries", type=Path, default=Path(__file__).parent.parent / "target/debug")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--rate", type=float, default=100, help="calls a second, at most")
    parser.add_argument("--kill-every", type=float, default=10, help="seconds between kills, on average")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with Rig(args.binaries, args.seconds + 180) as rig:
        soak(rig, args)


if __name__ == "__main__":
    main()
