"""A server on the official Python SDK, version 1: on stdio, or on HTTP and WebSocket if a port is given."""

import sys
from typing import Any

import uvicorn
from mcp.server.fastmcp import Context, FastMCP
from mcp.server.websocket import websocket_server
from pydantic import BaseModel

server = FastMCP("python-legacy", log_level="ERROR")


class Person(BaseModel):
    name: str


@server.tool()
async def add(a: int, b: int, ctx: Context) -> int:
    await ctx.report_progress(1, 1)
    return a + b


@server.tool()
async def greet(ctx: Context) -> str:
    return f"Hello, {(await ctx.elicit('Who are you?', Person)).data.name}"


http = server.streamable_http_app()


async def app(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] != "websocket":
        return await http(scope, receive, send)
    async with websocket_server(scope, receive, send) as streams:
        await server._mcp_server.run(*streams, server._mcp_server.create_initialization_options())


if sys.argv[1:]:
    uvicorn.run(app, port=int(sys.argv[1]), log_level="error")
else:
    server.run()
