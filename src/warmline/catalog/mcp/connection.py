"""One live connection to an MCP server. The SDK is slow to import, and only this module does."""

import base64
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TextIO

import httpx2
import msgspec
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import SubscriptionLost

from warmline.catalog.mcp.listings import RemoteTool
from warmline.config.catalog import McpServer
from warmline.tools.base import ToolError, ToolOutcome
from warmline.tools.images import as_image
from warmline.transport.http import LOOPBACK_DIRECT
from warmline.wire.messages import Image, Json

# Far above any real server, and so a sign of a listing that never ends.
_MOST_PAGES = 1_000
_MOST_IMAGES = 4

# Without a handler, the SDK's tracebacks about a server's stray output would reach the terminal.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def tools(self) -> list[RemoteTool]:
        if self._client.server_capabilities.tools is None:
            return []
        tools: list[RemoteTool] = []
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += map(_remote_tool, page.tools)
            if not (cursor := page.next_cursor):
                return tools
        raise ValueError(f"its list of tools is over {_MOST_PAGES:,} pages long")

    async def call(self, name: str, arguments: Json) -> ToolOutcome:
        """Raises `ConnectionError` if the server is gone."""
        try:
            result = await self._client.call_tool(name, arguments)
        except MCPError as error:
            if error.code == types.CONNECTION_CLOSED:
                raise ConnectionError(error.message) from error
            raise ToolError(f"The server refused the call: {error.message}") from error
        except (ValueError, RuntimeError) as error:
            raise ToolError(f"The server's answer cannot be used: {error}") from error
        return _outcome(result)

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Since the 2026-07-28 protocol, a server reports changes only to those who subscribe."""
        offered = self._client.server_capabilities.tools
        if offered and offered.list_changed and self._client.protocol_version >= "2026-07-28":
            with suppress(MCPError, SubscriptionLost):
                async with self._client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        on_change()


@asynccontextmanager
async def connect(
    server: McpServer, folder: Path, errors: TextIO, on_change: Callable[[], None]
) -> AsyncIterator[Connection]:
    """The SDK requires that the task which enters this also leaves it."""

    async def on_message(message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            on_change()

    async def on_response(response: httpx2.Response) -> None:
        # The SDK's errors leave the status out.
        if response.is_error and response.request.method == "POST":
            print("HTTP", response.status_code, response.reason_phrase, file=errors, flush=True)

    async with AsyncExitStack() as stack:
        if server.url:
            http = httpx2.AsyncClient(
                headers=server.headers,
                event_hooks={"response": [on_response]},
                timeout=httpx2.Timeout(None, connect=server.timeout),
                mounts=LOOPBACK_DIRECT,
            )
            await stack.enter_async_context(http)
            transport = streamable_http_client(server.url, http_client=http)
        else:
            program, *arguments = server.command
            launch = StdioServerParameters(
                command=program, args=arguments, env=server.env, cwd=folder
            )
            transport = stdio_client(launch, errors)
        client = Client(
            transport, message_handler=on_message, cache=None, validate_tool_results=False
        )
        yield Connection(await stack.enter_async_context(client))


def _remote_tool(tool: types.Tool) -> RemoteTool:
    read_only = bool(tool.annotations and tool.annotations.read_only_hint)
    return RemoteTool(tool.name, tool.description or tool.title or "", tool.input_schema, read_only)


def _outcome(result: types.CallToolResult) -> ToolOutcome:
    parts = [_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    images = [part for part in parts if isinstance(part, Image)]
    if not texts and result.structured_content is not None:
        texts.append(msgspec.json.encode(result.structured_content).decode())
    if len(images) > _MOST_IMAGES:
        texts.append(f"[Only the first {_MOST_IMAGES} of {len(images)} images are shown.]")
    return ToolOutcome("\n".join(texts), result.is_error, tuple(images[:_MOST_IMAGES]))


def _part(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            try:
                return as_image(base64.b64decode(block.data)) or "[An image of an unknown type.]"
            except (ToolError, ValueError) as error:
                return f"[An image was left out: {error}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"{resource.uri}:\n{resource.text}"
        case types.ResourceLink():
            return f"[A link to {block.name}: {block.uri}]"
        case _:
            return f"[Content of the type {block.type}, which cannot be shown.]"
