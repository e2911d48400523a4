"""A well-behaved stdio server with as many tools as its argument says, whose results are as large as is asked."""

import json
import sys
from typing import Any

WORDS = [
    "account",
    "branch",
    "calendar",
    "diagram",
    "email",
    "folder",
    "invoice",
    "message",
    "order",
    "playlist",
    "report",
    "ticket",
    "video",
]


def tool(number: int) -> dict[str, Any]:
    first, second = WORDS[number % len(WORDS)], WORDS[number // len(WORDS) % len(WORDS)]
    return {
        "name": f"tool_{number}",
        "description": f"Finds the {first} that belongs to a {second}, and gives its details, variant {number}.",
        "inputSchema": {"type": "object", "properties": {"bytes": {"type": "integer", "description": "How much"}}},
        "annotations": {"readOnlyHint": True},
    }


def result(method: str, params: dict[str, Any]) -> str:
    match method:
        case "server/discover":
            return '{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{},"resources":{}}}'
        case "tools/list":
            return json.dumps({"tools": [tool(number) for number in range(int(sys.argv[1]))]})
        case "tools/call":
            return '{"content":[{"type":"text","text":"' + text(params["arguments"].get("bytes", 50)) + '"}]}'
        case "resources/read":
            return '{"contents":[{"uri":"x://","text":"' + text(int(params["uri"].removeprefix("x://"))) + '"}]}'
    return '{"resources":[],"resourceTemplates":[]}'


def text(size: int) -> str:
    return "Each of these lines takes up fifty bytes as JSON\\n" * (size // 50)


for request in map(json.loads, sys.stdin):
    if "id" in request and request["method"] != "subscriptions/listen":
        answer = result(request["method"], request.get("params", {}))
        print(f'{{"jsonrpc":"2.0","id":{request["id"]},"result":{answer}}}', flush=True)
