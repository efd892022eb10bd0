"""Drives an MCP server with the official client: the calls as JSON, then the server's command."""

import asyncio
import json
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main():
    server = StdioServerParameters(command=sys.argv[2], args=sys.argv[3:])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        tools = [tool.name for tool in (await session.list_tools()).tools]
        results = [await session.call_tool(name, arguments) for name, arguments in json.loads(sys.argv[1])]
        print(json.dumps({"tools": tools, "results": [[each.isError, each.content[0].text] for each in results]}))


asyncio.run(main())
