"""One live connection to an MCP server. The SDK is slow to import, so this is imported late."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, TextIO, TypeVar

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.uri_template import UriTemplate

from warmline.catalog.mcp import results
from warmline.catalog.mcp.failures import SessionExpiredError, SignInNeededError
from warmline.catalog.mcp.listings import FORMAT, Listing, RemotePrompt, RemoteResource, RemoteTool
from warmline.catalog.mcp.repairs import ListingRepair, repair_result
from warmline.config.catalog import McpServer
from warmline.patterns import lazy_pattern
from warmline.text import one_line
from warmline.tools.base import ToolError, ToolOutcome
from warmline.transport.network import http_client
from warmline.wire.messages import Json

_T = TypeVar("_T")
# Far above any real server, and so a sign of a listing that never ends.
_MOST_ITEMS = 100_000
_MOST_PAGES = 1_000
# Some servers list every file or row. The rest can still be read by URI.
_MOST_RESOURCES = 1_000
_MOST_INSTRUCTION_CHARACTERS = 4_000
# The SDK's own limit is 1 MB, less than a screenshot.
_MOST_EVENT_BYTES = 100_000_000
# The protocol says 404. Many servers, among them those on older official SDKs, say this with 400.
_LOST_SESSION = lazy_pattern(
    rb"session[ -]id|(invalid|unknown|expired) session|session (not found|expired)|not initialized",
    re.IGNORECASE,
)
_ASKS_FOR_SIGN_IN = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)

# Without a handler, the SDK's tracebacks about a server's stray output would reach the terminal.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class _RefusedPostError(OAuthError):
    """Of the SDK's public errors, only this kind leaves its SSE transport open."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code} {response.reason_phrase}")
        self.status = response.status_code


class Connection:
    """Requests raise `ToolError`, `ConnectionError` if the server is gone, or one of `failures`."""

    def __init__(self, client: Client, timeout: float, warn: Callable[[str], None]) -> None:
        self._client = client
        self._timeout = timeout
        self._warn = warn

    async def listing(self, now: float) -> Listing:
        client = self._client
        offered = client.server_capabilities
        tools = await _all_pages(client.list_tools, "tools") if offered.tools else []
        prompts = await self._optional(client.list_prompts, "prompts") if offered.prompts else []
        resources = await self._resources() if offered.resources else []
        instructions = (client.instructions or "").strip()
        if len(instructions) > _MOST_INSTRUCTION_CHARACTERS:
            instructions = f"{instructions[:_MOST_INSTRUCTION_CHARACTERS]}\n[Cut here.]"
        return Listing(
            FORMAT, now, [*map(_tool, tools)], resources, [*map(_prompt, prompts)], instructions
        )

    async def call(self, name: str, arguments: Json) -> ToolOutcome:
        return results.tool_result(await _answer(self._client.call_tool(name, arguments)))

    async def read(self, uri: str, variables: Json) -> ToolOutcome:
        if UriTemplate.is_template(uri):
            uri = UriTemplate.parse(uri).expand(variables)
        return results.resource_result(await _answer(self._client.read_resource(uri)))

    async def prompt(self, name: str, arguments: dict[str, str]) -> ToolOutcome:
        return results.prompt_result(await _answer(self._client.get_prompt(name, arguments)))

    async def ping(self) -> None:
        """Return once the server answers anything. The newest protocol has no ping of its own."""
        with suppress(ToolError):
            await _answer(self._client.list_tools())

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Subscribe to changes, which since the 2026-07-28 protocol reach only subscribers."""
        offered = self._client.server_capabilities
        tools, prompts, resources = (
            bool(each and each.list_changed)
            for each in (offered.tools, offered.prompts, offered.resources)
        )
        if (tools or prompts or resources) and self._client.protocol_version >= "2026-07-28":
            with suppress(MCPError, SubscriptionLost, OAuthError):
                async with self._client.listen(
                    tools_list_changed=tools,
                    prompts_list_changed=prompts,
                    resources_list_changed=resources,
                ) as changes:
                    async for _ in changes:
                        on_change()

    async def _resources(self) -> list[RemoteResource]:
        client = self._client
        fixed = await self._optional(client.list_resources, "resources", _MOST_RESOURCES)
        found = [RemoteResource(each.name, _description(each), str(each.uri)) for each in fixed]
        for each in await self._optional(client.list_resource_templates, "resource_templates"):
            try:
                variables = tuple(UriTemplate.parse(each.uri_template).variable_names)
            except ValueError as error:
                self._warn(f"has a resource template that cannot be used: {one_line(str(error))}")
            else:
                found.append(
                    RemoteResource(each.name, _description(each), each.uri_template, variables)
                )
        return found

    async def _optional(
        self, ask: Callable[..., Awaitable[Any]], field: str, limit: int = _MOST_ITEMS
    ) -> list[Any]:
        """List what the tools can do without, so that a failure here does not cost them."""
        try:
            # All three lists must fit into the time that the server has to start.
            return await asyncio.wait_for(_all_pages(ask, field, limit), self._timeout / 4)
        except TimeoutError:
            self._warn(f"did not list its {field.replace('_', ' ')} in time")
            return []
        except (ToolError, ValueError) as error:
            cause = error.__cause__
            if not (isinstance(cause, MCPError) and cause.code == types.METHOD_NOT_FOUND):
                self._warn(f"did not list its {field.replace('_', ' ')}: {one_line(str(error))}")
            return []


@asynccontextmanager
async def connect(
    server: McpServer,
    folder: Path,
    errors: TextIO,
    auth: httpx2.Auth | None,
    on_change: Callable[[], None],
    warn: Callable[[str], None],
) -> AsyncIterator[Connection]:
    """Connect. The SDK requires that the task which enters this also leaves it."""
    connection = None

    async def on_message(message: object) -> None:
        if isinstance(message, _CHANGES):
            on_change()

    async def on_response(response: httpx2.Response) -> None:
        if not (response.is_error and response.request.method == "POST"):
            return
        # The SDK's errors leave the status out.
        print("HTTP", response.status_code, response.reason_phrase, file=errors, flush=True)
        # The rest is not for the requests of a sign-in.
        if not (connection and b'"jsonrpc"' in response.request.content):
            return
        has_session = server.sse or "mcp-session-id" in response.request.headers
        is_unclear = has_session and response.status_code == HTTPStatus.BAD_REQUEST
        if is_unclear and _LOST_SESSION.search(await response.aread()):
            response.status_code = HTTPStatus.NOT_FOUND
        if server.sse and response.status_code not in _ASKS_FOR_SIGN_IN:
            raise _RefusedPostError(response)

    def new_client(*_: object, **__: object) -> httpx2.AsyncClient:
        return http_client(
            headers=server.headers,
            auth=auth,
            event_hooks={"response": [on_response]},
            timeout=httpx2.Timeout(None, connect=server.timeout),
        )

    async with AsyncExitStack() as stack:
        if server.sse:
            transport = sse_client(
                server.url, httpx_client_factory=new_client, max_sse_event_size=_MOST_EVENT_BYTES
            )
        elif server.url:
            http = await stack.enter_async_context(new_client())
            transport = streamable_http_client(
                server.url, http_client=http, max_sse_event_size=_MOST_EVENT_BYTES
            )
        else:
            program, *arguments = server.command
            launch = StdioServerParameters(
                command=program, args=arguments, env=server.env, cwd=folder / server.cwd
            )
            transport = stdio_client(launch, errors)
        client = Client(
            transport,
            message_handler=on_message,
            middleware=[ListingRepair(warn), repair_result],
            cache=None,
            validate_tool_results=False,
        )
        connection = Connection(await stack.enter_async_context(client), server.timeout, warn)
        yield connection


def sign_in_needed(error: BaseException) -> SignInNeededError | None:
    """Translate the SDK's demand for a sign-in, and nothing else."""
    if isinstance(error, AuthorizationRequiredError):
        return SignInNeededError(error.challenge)
    return error if isinstance(error, SignInNeededError) else None


async def _answer(request: Awaitable[_T]) -> _T:
    try:
        return await request
    except SessionNotFoundError as error:
        raise SessionExpiredError from error
    except _RefusedPostError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            raise SessionExpiredError from error
        raise ToolError(f"The server refused the call: {error}") from error
    except MCPError as error:
        # Servers use this error's code, -32000, for failures of their own too.
        if isinstance(error, ConnectionClosedError):
            raise ConnectionError(error.message) from error
        raise ToolError(f"The server refused the call: {error.message}") from error
    except OAuthError as error:
        raise sign_in_needed(error) or ToolError(f"Authorization failed: {error}") from error
    except (ValueError, RuntimeError) as error:
        raise ToolError(f"The server's answer cannot be used: {error}") from error


async def _all_pages(
    ask: Callable[..., Awaitable[Any]], field: str, limit: int = _MOST_ITEMS
) -> list[Any]:
    items: list[Any] = []
    cursor = last = None
    for _ in range(_MOST_PAGES):
        page = await _answer(ask(cursor=cursor))
        # Some servers ignore the cursor, and give the same page for ever.
        if cursor and page.next_cursor == cursor and getattr(page, field) == last:
            return items
        items += (last := getattr(page, field))
        if not (cursor := page.next_cursor) or len(items) >= limit:
            return items[:limit]
    raise ValueError(f"its list of {field} is over {_MOST_PAGES:,} pages long")


def _description(item: types.Tool | types.Prompt | types.Resource | types.ResourceTemplate) -> str:
    return (item.description or item.title or "").strip()


def _tool(tool: types.Tool) -> RemoteTool:
    read_only = bool(tool.annotations and tool.annotations.read_only_hint)
    return RemoteTool(tool.name, _description(tool), tool.input_schema, read_only)


def _prompt(prompt: types.Prompt) -> RemotePrompt:
    arguments = prompt.arguments or []
    names = tuple(each.name for each in arguments)
    required = tuple(each.name for each in arguments if each.required)
    return RemotePrompt(prompt.name, _description(prompt), names, required)
