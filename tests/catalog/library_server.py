"""An MCP server with resources and prompts, on the official SDK. Given a port, it speaks SSE."""

import asyncio
import os
import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("library", instructions="Quote page numbers.")


@server.tool()
def process() -> int:
    """Say which process this is."""
    return os.getpid()


@server.tool()
async def hang() -> str:
    """Never answer."""
    await asyncio.Event().wait()


@server.resource("library://rules")
def rules() -> str:
    """The lending rules."""
    return "Three weeks."


@server.resource("library://books/{title}")
def book(title: str) -> str:
    """The text of a book."""
    return f"The whole of {title}."


@server.prompt()
def review(title: str, angle: str = "any") -> str:
    """Review a book."""
    return f"Review {title} from this angle: {angle}."


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("sse", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
