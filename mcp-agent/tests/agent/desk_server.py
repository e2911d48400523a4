"""A 2025-06-18 server for the tests of `run` and `chat`. It notes what happens to it in the file that it is given."""

import json
import sys

FORM = {
    "type": "object",
    "properties": {"age": {"type": "integer", "minimum": 0}, "drink": {"type": "string", "enum": ["tea", "milk"]}},
    "required": ["age"],
}
TOOLS = [
    {"name": name, "description": f"Will {name}", "inputSchema": {"type": "object"}}
    | {"annotations": {"readOnlyHint": name != "save"}}
    for name in ("save", "wait", "ask")
]
FIXED = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}, "prompts": {}, "resources": {}},
        "serverInfo": {"name": "desk", "version": "1"},
    },
    "tools/list": {"tools": TOOLS},
    "prompts/list": {"prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}]}]},
    "resources/list": {"resources": [{"uri": "note://shopping", "name": "shopping"}]},
    "resources/read": {"contents": [{"uri": "note://shopping", "text": "Buy milk"}]},
}


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def note(line: str) -> None:
    with open(sys.argv[1], "a", encoding="utf-8") as log:
        print(line, file=log)


def text(words: str) -> dict[str, str]:
    return {"type": "text", "text": words}


def main() -> None:
    asking = None
    for line in sys.stdin:
        message = json.loads(line)
        method, params, request = message.get("method"), message.get("params", {}), message.get("id")
        match method, params.get("name"):
            case None, _:
                send(id=asking, result={"content": [text(json.dumps(message["result"]))]})
            case "tools/call", "save":
                note("save")
                send(id=request, result={"content": [text("saved \x1b]0;title\x07")]})
            case "tools/call", "wait":
                note("wait")
                progress = {"progressToken": params["_meta"]["progressToken"], "progress": 1, "total": 4}
                send(method="notifications/progress", params=progress)
            case "tools/call", "ask":
                asking = request
                send(id="form", method="elicitation/create", params={"message": "Who is it?", "requestedSchema": FORM})
            case "prompts/get", _:
                greeting = text(f"Greet {params['arguments']['who']}")
                send(id=request, result={"messages": [{"role": "user", "content": greeting}]})
            case "notifications/cancelled", _:
                note("cancelled")
            case _ if method in FIXED:
                send(id=request, result=FIXED[method])
            case _ if request is not None:
                send(id=request, error={"code": -32601, "message": "Method not found"})


if __name__ == "__main__":
    main()
