"""A bare MCP server of the 2025 protocol, which starts at once and offers the tools in a file.

Usage: mcp_listing.py TOOLS.json [GATE]. Given a gate, it says nothing until that file exists.
A call is answered with its arguments, padded to $PAD characters. The padding is random, since the
agent would replace a repeated result with a pointer, and so flatter a benchmark.
"""

import json
import os
import sys
import time
from pathlib import Path

PAGE = 1_000


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(method, parameters):
    tools = json.loads(Path(sys.argv[1]).read_text())
    if method == "initialize":
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "listing", "version": "1"},
        }
    if method == "tools/list":
        end = int(parameters.get("cursor") or 0) + PAGE
        return {"tools": tools[end - PAGE : end], "nextCursor": str(end) if tools[end:] else None}
    if parameters["name"] == "reload":
        send(method="notifications/tools/list_changed")
    text = json.dumps(parameters["arguments"])
    missing = max(int(os.environ.get("PAD", 0)) - len(text), 0)
    text += os.urandom(missing).hex()[:missing]
    return {"content": [{"type": "text", "text": text}]}


if __name__ == "__main__":
    while sys.argv[2:] and not Path(sys.argv[2]).exists():
        time.sleep(0.02)
    print("A banner, which does not belong on standard output.", flush=True)
    for request in map(json.loads, sys.stdin):
        if request["method"] in ("initialize", "tools/list", "tools/call"):
            send(id=request["id"], result=answer(request["method"], request.get("params") or {}))
        elif "id" in request:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})
