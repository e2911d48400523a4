"""Servers that abuse a client, and disks that are full. Each abuse ends with a good call."""

import json
import resource
import shlex

from .cases import TRANSPORTS, case, expect
from .processes import UPSTREAM, Process, Rig, require
from .wire import Json, Stdio, call, modern

FULL = {resource.RLIMIT_FSIZE: 0}


def through_gateway(rig: Rig, transport: str, tool: str, arguments: Json, outcome: str, timeout: int = 60) -> None:
    """The gateway is a client that stays, so the good call shows that its connection works or is replaced."""
    server = f"u={rig.upstream(transport)}"
    peer = Stdio(rig.start("mcp-agent", "serve", "--server", server, "--timeout", str(timeout)))
    expect(peer.ask(call(f"u__{tool}", arguments, _meta={"progressToken": 1})), outcome)
    expect(peer.ask(call("u__echo", {"text": "fine"}, 2)), "fine")


@case(160, TRANSPORTS)
def answer_of_400_mb(transport: str, rig: Rig) -> None:
    through_gateway(rig, transport, "huge", {"megabytes": 400}, "max_message_bytes")


@case(160)
def endless_body(rig: Rig) -> None:
    through_gateway(rig, "http", "huge", {"plain": True}, "max_message_bytes")


@case(160)
def endless_event(rig: Rig) -> None:
    through_gateway(rig, "http", "huge", {}, "no answer within", timeout=10)


@case(40)
def endless_events(rig: Rig) -> None:
    through_gateway(rig, "http", "chatter", {"count": 10**9, "bytes": 10, "token": "another"}, "no answer within", 5)


@case(40, TRANSPORTS)
def deep_answer(transport: str, rig: Rig) -> None:
    through_gateway(rig, transport, "deep", {}, "128 levels")


@case(100, TRANSPORTS)
def array_of_10_million(transport: str, rig: Rig) -> None:
    through_gateway(rig, transport, "array", {}, "done")


@case(40, TRANSPORTS)
def notifications_from_a_server(transport: str, rig: Rig) -> None:
    through_gateway(rig, transport, "chatter", {"count": 50_000, "bytes": 100}, "done")


@case(40, TRANSPORTS)
def requests_from_a_server(transport: str, rig: Rig) -> None:
    through_gateway(rig, transport, "pings", {}, "done")


@case(40, TRANSPORTS)
def silent_server(transport: str, rig: Rig) -> None:
    through_gateway(rig, transport, "hang", {}, "no answer within", timeout=3)


@case(40)
def endless_stderr(rig: Rig) -> None:
    through_gateway(rig, "stdio", "stderr", {}, "done")


@case(160, ("resources", "prompts"))
def endless_pages(kind: str, rig: Rig) -> None:
    """Of one resource each, or of 100,000 entries that are not prompts."""
    server = f"u={shlex.join(UPSTREAM)} --endless"
    expect(rig.start("mcp-agent", kind, "--server", server).finish(), "may be incomplete")
    expect(rig.start("mcp-agent", "call", "echo", "text=fine", "--server", server).finish(), "(0, 'fine")


def run_agent(rig: Rig, url: str, prompt: str, *flags: str, limits: dict[int, int] | None = None) -> Process:
    model = ["--model", "compatible:mock", "--base-url", url]
    return rig.start("mcp-agent", "run", prompt, "--server", f"u={url}", "--allow", "*", *model, *flags, limits=limits)


@case(160, ("all_of", "any_of", "one_of", "unevaluated", "cycle", "chain", "network"))
def schema(tool: str, rig: Rig) -> None:
    """As a tool's input schema, which the agent adapts for its model."""
    url = rig.upstream("http")
    status, output = run_agent(rig, url, f"u__{tool}").finish()
    require(status == 0 and "done" in output, (status, output))
    expect(run_agent(rig, url, "u__fetched").finish(), "fetched 0")


@case(40)
def full_disk_config(rig: Rig) -> None:
    expect(rig.start("mcp-agent", "add", "first", "a").finish(), "(0,")
    path = rig.folder / ".config/mcp-agent/mcp.json"
    before = path.read_text()
    expect(rig.start("mcp-agent", "add", "second", "b", limits=FULL).finish(), "too large")
    require(path.read_text() == before and len(list(path.parent.iterdir())) == 1, "the config's folder has changed")
    expect(rig.start("mcp-agent", "add", "second", "b").finish(), "(0,")


@case(40)
def full_disk_cache(rig: Rig) -> None:
    expect(
        rig.start("mcp-agent", "call", "calculate_stats", "numbers=2,4", "stat=mean", limits=FULL).finish(), "(0, '3"
    )


@case(100)
def full_disk_conversation(rig: Rig) -> None:
    url = rig.upstream("http")
    expect(run_agent(rig, url, "u__echo").finish(), "(0, 'done")
    [path] = rig.folder.rglob("*.jsonl")
    before = path.read_text()
    nearly_full = {resource.RLIMIT_FSIZE: len(before) + 10}
    expect(run_agent(rig, url, "u__echo", "--continue", limits=nearly_full).finish(), "too large")
    expect(run_agent(rig, url, "u__echo", "--continue").finish(), "(0, 'done")
    require(path.read_text().startswith(before) and all(map(json.loads, path.read_text().splitlines())), "damaged")


@case(40)
def full_disk_tasks(rig: Rig) -> None:
    process = rig.start("stats-server", "--store", f"sqlite:{rig.folder}/tasks.db")
    peer, arguments = Stdio(process), {"numbers": [3], "stat": "mean", "resamples": 1_000_000}
    meta: Json = {"io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}}}
    first = peer.ask(call("bootstrap_interval", arguments, _meta=meta))["result"]["taskId"]
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    expect(peer.ask(call("bootstrap_interval", arguments, _meta=meta)), "disk")
    expect(peer.ask(call("calculate_stats", {"numbers": [3], "stat": "mean"})), "'value': 3")
    process.lift(resource.RLIMIT_FSIZE)
    expect(peer.ask(call("bootstrap_interval", arguments, _meta=meta)), "taskId")
    expect(peer.ask(modern("tasks/get", {"taskId": first, "_meta": meta})), "'status'")
