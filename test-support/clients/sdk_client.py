"""The official Python SDK as a client: sdk_client.py TRANSPORT TARGET ERA TOOL ARGUMENTS. Prints what it saw."""

import asyncio
import contextlib
import json
import sys

import mcp

transport, target, era, tool, arguments = sys.argv[1:]


async def answer(_context, _question):
    return mcp.types.ElicitResult(action="accept", content={"name": "Ada"})


@contextlib.asynccontextmanager
async def connect():
    if transport == "ws":  # Only the 1.x SDK has it.
        from mcp.client.websocket import websocket_client

        async with websocket_client(target) as pipes, mcp.ClientSession(*pipes, elicitation_callback=answer) as client:
            yield client, (await client.initialize()).protocolVersion
        return
    server = mcp.StdioServerParameters(command=target) if transport == "stdio" else target
    mode = "legacy" if era == "legacy" else "auto"
    async with mcp.Client(server, mode=mode, elicitation_callback=answer) as client:
        yield client, client.protocol_version


async def main():
    progress = []

    async def report(done, _total, _message):
        progress.append(done)

    async with connect() as (client, version):
        tools = [listed.name for listed in (await client.list_tools()).tools]
        result = await client.call_tool(tool, json.loads(arguments), progress_callback=report)
        resource = (await client.read_resource((await client.list_resources()).resources[0].uri)).contents[0]
    seen = {"version": version, "tools": tools, "text": result.content[0].text, "resource": resource.text}
    print(json.dumps(seen | {"progress": len(progress)}))


asyncio.run(main())
