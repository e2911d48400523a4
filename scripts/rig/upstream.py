"""An MCP server whose tools misbehave: on stdio, or with --http on HTTP and WebSocket. --legacy makes it a 2025 one.

Over HTTP it is also a model, which calls the tool that its prompt names and then repeats the result.
"""

import base64
import contextlib
import hashlib
import itertools
import json
import os
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
# One message, in pieces.
Message = Iterable[bytes]
MEGABYTE = b"x" * 1_000_000
fetched: list[str] = []


def message(**members: Any) -> Message:
    return [json.dumps({"jsonrpc": "2.0", **members}).encode()]


def doubling(keyword: str) -> Json:
    """Each of 60 levels refers to the next one twice."""
    levels = {str(level): {keyword: [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(60)}
    return {"type": "object", "$ref": "#/$defs/0", "$defs": levels | {"60": {"required": ["absent"]}}}


def tools(origin: str) -> list[Json]:
    schemas = {
        "all_of": doubling("allOf"),
        "any_of": doubling("anyOf"),
        "one_of": doubling("oneOf"),
        "unevaluated": doubling("anyOf") | {"unevaluatedProperties": False},
        "cycle": {"type": "object", "$ref": "#"},
        "chain": {"type": "object", "$ref": "#/$defs/0"}
        | {"$defs": {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(5_000)} | {"5000": {}}},
        "network": {"type": "object", "$ref": f"{origin}/schema"},
    }
    plain = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    found = [
        plain | {"name": name}
        for name in ["echo", "fetched", "huge", "array", "deep", "chatter", "pings", "stderr", "hang"]
    ]
    if origin:
        found += [plain | {"name": name, "inputSchema": it} for name, it in schemas.items()]
    return found


def call(request: Json) -> Iterator[Message]:
    number, params = request["id"], request["params"]
    arguments, start = params.get("arguments", {}), b'{"jsonrpc":"2.0","id":%d,"result":{"content":' % number
    text = arguments.get("text", "done") * arguments.get("times", 1)
    time.sleep(arguments.get("seconds", 0))
    match params["name"]:
        case "huge":
            count = arguments.get("megabytes")
            filler = itertools.repeat(MEGABYTE, count) if count else itertools.repeat(MEGABYTE)
            yield itertools.chain([start + b'[{"type":"text","text":"'], filler, [b'"}]}}'])
            return
        case "deep":
            yield [start, b"[" * 1_000_000, b"]" * 1_000_000, b"}}"]
            return
        case "hang":
            return
        case "array":
            yield [b"[", b"0," * 10_000_000, b"0]"]
        case "chatter":
            token, filler = arguments.get("token", params["_meta"].get("progressToken")), "x" * arguments["bytes"]
            for done in range(arguments["count"]):
                progress = {"progressToken": token, "progress": done, "message": filler}
                yield message(method="notifications/progress", params=progress)
                yield message(method="notifications/tools/list_changed")
        case "pings":
            yield from (message(id=f"{n:010000}", method="ping") for n in range(10_000))
        case "stderr":
            for _ in range(200):
                sys.stderr.buffer.write(MEGABYTE)
        case "fetched":
            text = f"fetched {len(fetched)}"
    yield message(id=number, result={"content": [{"type": "text", "text": text}]})


def answer(request: Json, origin: str = "") -> Iterable[Message]:
    if "id" not in request or "method" not in request:
        return []
    result: Json = {"capabilities": {"tools": {}, "resources": {}, "prompts": {}}}
    page = int(request.get("params", {}).get("cursor", 0))
    match request["method"]:
        case "server/discover" if "--legacy" not in sys.argv:
            result["supportedVersions"] = ["2026-07-28"]
        case "initialize":
            result |= {"protocolVersion": "2025-11-25", "serverInfo": {"name": "unruly", "version": "1"}}
        case "tools/call":
            return call(request)
        case "tools/list":
            result = {"tools": tools(origin)}
        case "resources/list" if "--endless" in sys.argv:
            result = {"resources": [{"uri": f"a://{page}", "name": "a"}], "nextCursor": str(page + 1)}
        case "prompts/list" if "--endless" in sys.argv:
            result = {"prompts": [0] * 100_000 + [{"name": str(page)}], "nextCursor": str(page + 1)}
        case "resources/list" | "resources/templates/list" | "prompts/list":
            result = {}
        case _:
            return [message(id=request["id"], error={"code": -32601, "message": "No such method"})]
    return [message(id=request["id"], result=result)]


def serve_duplex(requests: Iterable[bytes], write: Callable[[Message], None]) -> None:
    lock = threading.Lock()

    def reply(request: Json) -> None:
        with contextlib.suppress(OSError, ValueError):
            for pieces in answer(request):
                with lock:
                    write(pieces)

    for request in map(json.loads, requests):
        if "method" in request:
            threading.Thread(target=reply, args=[request], daemon=True).start()


def write_line(pieces: Message) -> None:
    sys.stdout.buffer.writelines(itertools.chain(pieces, [b"\n"]))
    sys.stdout.buffer.flush()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        events = turn(request) if "messages" in request else answer(request, f"http://{self.headers['Host']}")
        streams = not request.get("params", {}).get("arguments", {}).get("plain")
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: ")
        self.wfile.write(b"text/event-stream\r\n\r\n" if streams else b"application/json\r\n\r\n")
        with contextlib.suppress(OSError):
            for pieces in events:
                self.wfile.writelines(itertools.chain([b"data: "], pieces, [b"\n\n"]) if streams else pieces)
            if request.get("params", {}).get("name") == "hang":
                self.rfile.read()

    def do_GET(self) -> None:
        if not (key := self.headers["Sec-WebSocket-Key"]):
            fetched.append(self.path)
            return self.send_error(404)
        proof = base64.b64encode(hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest())
        self.wfile.write(b"HTTP/1.1 101 \r\nConnection: Upgrade\r\nUpgrade: websocket\r\n")
        self.wfile.write(b"Sec-WebSocket-Protocol: mcp\r\nSec-WebSocket-Accept: %s\r\n\r\n" % proof)
        with contextlib.suppress(OSError):
            serve_duplex(self.read_frames(), self.write_frames)

    def read_frames(self) -> Iterator[bytes]:
        while len(start := self.rfile.read(2)) == 2:
            length = start[1] & 127
            length = length if length < 126 else int.from_bytes(self.rfile.read(2 if length == 126 else 8))
            mask, payload = self.rfile.read(4) * (length // 4 + 1), self.rfile.read(length)
            if start[0] == 0x81:
                yield (int.from_bytes(payload) ^ int.from_bytes(mask[:length])).to_bytes(length)

    def write_frames(self, pieces: Message) -> None:
        for index, piece in enumerate(pieces):
            self.wfile.write(struct.pack(">BBQ", index == 0, 127, len(piece)) + piece)
        self.wfile.write(b"\x80\0")


def turn(request: Json) -> list[Message]:
    last = request["messages"][-1]
    called = {"index": 0, "id": "a", "function": {"name": last["content"].split()[0], "arguments": "{}"}}
    delta = {"content": last["content"]} if last["role"] == "tool" else {"tool_calls": [called]}
    return [message(choices=[{"delta": delta, "finish_reason": "stop"}]), [b"[DONE]"]]


if __name__ == "__main__":
    if "--http" in sys.argv:
        ThreadingHTTPServer.request_queue_size = 1024
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        print(f"http://127.0.0.1:{server.server_port}/mcp", file=sys.stderr)
        server.serve_forever()
    serve_duplex(sys.stdin.buffer, write_line)
    os._exit(0)
