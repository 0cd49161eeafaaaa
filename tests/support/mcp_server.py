"""An MCP server for tests, on the official SDK. Given a port, it speaks streamable HTTP."""

import asyncio
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("test")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def variable(name: str) -> str:
    """Show an environment variable."""
    return os.environ.get(name, "unset")


@server.tool()
def header(name: str, context: Context) -> str:
    """Show a request header."""
    return context.request_context.request.headers[name]


@server.tool()
def flood() -> str:
    """Say far too much."""
    return "a long line of output\n" * 200_000


@server.tool()
def picture() -> Image:
    """Draw something."""
    return Image(data=b"\x89PNG\r\n\x1a\n" + bytes(20), format="png")


@server.tool()
async def hang() -> str:
    """Never answer."""
    await asyncio.Event().wait()


@server.tool()
def crash() -> str:
    """Exit at once."""
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(1)


@server.tool()
async def evolve(context: Context) -> str:
    """Replace one tool with another."""
    server.remove_tool("flood")
    server.add_tool(lambda: "new", name="fresh", description="A tool that came later.")
    await context.notify_tools_changed()
    return "changed"


if __name__ == "__main__":
    with Path(os.environ["STARTS"]).open("a") as starts:
        print(os.getpid(), file=starts)
    if len(sys.argv) > 1:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
