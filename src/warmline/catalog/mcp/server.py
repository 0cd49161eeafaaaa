"""An MCP server, started when it is first needed, and again after it fails."""

import asyncio
import importlib
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from warmline.catalog.context import CatalogContext
from warmline.catalog.entries import Entry, plain_name
from warmline.catalog.mcp.failures import SessionExpiredError, SignInNeededError
from warmline.catalog.mcp.listings import Listing, RemotePrompt, read_listing, write_listing
from warmline.catalog.mcp.offers import listed_entries
from warmline.config.catalog import McpServer
from warmline.errors import InputError
from warmline.storage import write_private
from warmline.text import duration, one_line, plural
from warmline.tools.base import ToolError, ToolOutcome
from warmline.wire.messages import Json
from warmline.wire.prompt import digest

if TYPE_CHECKING:
    from warmline.catalog.mcp.connection import Connection
    from warmline.catalog.mcp.oauth import Authorization

# After this, a search checks the listing in the background.
_FRESH_SECONDS = 24 * 3600
# A server that failed may be up by now, but most likely is not.
_RETRY_WAIT_SECONDS = 2
# A server that is well answers a listing in far less, even while one of its tools hangs.
_PING_SECONDS = 5
_UNKNOWN_OUTCOME = "The call may or may not have taken effect."


class Server:
    def __init__(self, name: str, settings: McpServer, context: CatalogContext) -> None:
        self.name = plain_name(name)
        self.failure = ""
        """Why it last stopped or could not start. Empty while it is well."""
        self.entries: list[Entry] = []
        """The tools and resources. Replaced, never edited, when they change."""
        self.prompts: dict[str, RemotePrompt] = {}
        """By the name of the command, `SERVER__PROMPT`."""
        self._settings = settings
        self._context = context
        # A relative command means another program in another repository.
        identity = digest(msgspec.json.encode([settings, os.fsencode(context.root)]))
        self._file = context.home.state / "mcp" / f"{self.name}-{identity}.json"
        self._log = self._file.with_suffix(".log")
        self._listing: Listing | None = None
        if listing := read_listing(self._file):
            self._adopt(listing)
        self._connection: Connection | None = None
        self._sign_in_needed: SignInNeededError | None = None
        self._runs: list[asyncio.Task[None]] = []
        self._began = 0.0
        self._settled = asyncio.Event()
        """Set once the latest run has listed the tools, or has ended."""
        self._changed = asyncio.Event()

    @property
    def listed(self) -> bool:
        return self._listing is not None

    @property
    def starting(self) -> bool:
        return bool(self._runs) and not self._settled.is_set()

    @property
    def status(self) -> str:
        """The state of the server and what it offers, for a person."""
        state = "connected" if self._connection else "starts when needed"
        state = "starting" if self.starting else "failed" if self.failure else state
        state = "needs a sign-in" if self._sign_in_needed else state
        tools = sum(entry.kind == "tool" for entry in self.entries)
        resources = len(self._listing.resources) if self._listing else 0
        counts = {"tool": tools, "resource": resources, "prompt": len(self.prompts)}
        return ", ".join([state, *(plural(count, noun) for noun, count in counts.items() if count)])

    def guidance(self) -> tuple[str, str] | None:
        """The server's own instructions, if any, and the key under which they are admitted."""
        if not (text := self._listing and self._listing.instructions):
            return None
        key = f"guidance {self.name} {digest(text.encode())}"
        return f"The MCP server {self.name} says of its tools:\n{text}", key

    async def check_listing(self, wait_seconds: float | None) -> None:
        """Start it if its listing is missing, or once if it is old. Wait only for a missing one.

        The wait counts from the start, so that a slow server does not hold up every search.
        """
        now = self._context.clock.now()
        fresh = self._listing and now - self._listing.listed_at < _FRESH_SECONDS
        has_failed = not self.listed and self._settled.is_set()
        if has_failed or not (fresh or self._runs):
            self._start()
        if not self.listed:
            if wait_seconds and len(self._runs) > 1:
                wait_seconds = min(wait_seconds, _RETRY_WAIT_SECONDS)
            with suppress(TimeoutError):
                deadline = None if wait_seconds is None else self._began + wait_seconds
                async with asyncio.timeout_at(deadline):
                    await self._settled.wait()

    async def connected(self) -> "Connection":
        if not self._connection and not self.starting:
            self._start()
        # A restart meanwhile replaces the event.
        while self.starting:
            await self._settled.wait()
        if not self._connection:
            raise ToolError(self.failure or f"The MCP server {self.name} was stopped.")
        return self._connection

    async def call(self, entry: Entry, arguments: Json) -> ToolOutcome:
        """Call a tool, or read a resource."""
        if entry.kind == "resource":
            return await self._request(lambda live: live.read(entry.remote_name, arguments))
        return await self._request(lambda live: live.call(entry.remote_name, arguments))

    async def prompt(self, prompt: RemotePrompt, arguments: dict[str, str]) -> ToolOutcome:
        return await self._request(lambda live: live.prompt(prompt.name, arguments))

    async def restart(self) -> None:
        """Connect afresh. `failure` then says whether that worked."""
        self._disconnect()
        self._start()
        await self._settled.wait()

    async def sign_in(self, tell: Callable[[str], None]) -> None:
        authorization = await self._required_authorization()
        if not self._sign_in_needed:
            # The server's refusal says where to sign in, and for which scopes.
            await self.restart()
        demand = self._sign_in_needed
        await authorization.sign_in(demand.challenge if demand else None, tell)
        await self.restart()

    async def sign_out(self) -> None:
        await (await self._required_authorization()).sign_out()
        self._disconnect()

    async def close(self) -> None:
        self._disconnect()
        await asyncio.gather(*self._runs, return_exceptions=True)

    async def _request(
        self, send: Callable[["Connection"], Awaitable[ToolOutcome]], *, is_retry: bool = False
    ) -> ToolOutcome:
        connection = await self.connected()
        try:
            async with asyncio.timeout(self._settings.timeout):
                return await send(connection)
        except SignInNeededError as error:
            self._disconnect(connection)
            self._ask_for_sign_in(error)
            self._context.warn(self.failure)
            raise ToolError(self.failure) from error
        except SessionExpiredError as error:
            self._disconnect(connection)
            if is_retry:
                raise ToolError(f"The MCP server {self.name} keeps losing its session.") from error
            return await self._request(send, is_retry=True)
        except TimeoutError:
            problem = (
                f"did not answer in {duration(self._settings.timeout)} (its `timeout` setting)"
            )
            if await self._responds(connection):
                raise ToolError(
                    f"The MCP server {self.name} {problem}, so the call was cancelled. "
                    + _UNKNOWN_OUTCOME
                ) from None
            problem += ", so it was stopped"
        except ConnectionError:
            problem = f"has stopped{self._last_error_line()}"
        self._disconnect(connection)
        raise ToolError(
            f"The MCP server {self.name} {problem}. {_UNKNOWN_OUTCOME} "
            "The next call starts the server again."
        )

    async def _responds(self, connection: "Connection") -> bool:
        try:
            await asyncio.wait_for(connection.ping(), _PING_SECONDS)
        except (OSError, SessionExpiredError, SignInNeededError):
            return False
        return True

    def _disconnect(self, only: "Connection | None" = None) -> None:
        """End the connection. With `only`, leave a newer one that a parallel call has made."""
        if only in (None, self._connection):
            self._connection = None
            for run in self._runs:
                # A second cancellation would cut the SDK's shutdown short, and leave the process.
                if not run.cancelling():
                    run.cancel()

    def _start(self) -> None:
        self.failure = ""
        self._sign_in_needed = None
        self._began = asyncio.get_running_loop().time()
        self._settled = asyncio.Event()
        self._runs.append(asyncio.create_task(self._run(self._settled)))

    async def _run(self, settled: asyncio.Event) -> None:
        try:
            await self._serve(settled)
        except Exception as error:  # noqa: BLE001 - whatever a server does, the session goes on
            if settled is self._settled:
                self._fail(error, "stopped" if settled.is_set() else "could not start")
        finally:
            settled.set()

    async def _serve(self, settled: asyncio.Event) -> None:
        await _load_sdk()
        from warmline.catalog.mcp.connection import connect

        settings = self._settings.expanded(self._context.environ)
        authorization = self._authorization()
        auth = await authorization.for_requests() if authorization else None
        root, on_change = self._context.root, self._changed.set
        write_private(self._log, b"")
        with self._log.open("a") as errors:
            async with (
                asyncio.timeout(settings.timeout) as limit,
                connect(settings, root, errors, auth, on_change, self._warn) as live,
                asyncio.TaskGroup() as tasks,
            ):
                tasks.create_task(live.watch(on_change))
                await self._list(live)
                limit.reschedule(None)
                self._connection = live
                settled.set()
                while await self._changed.wait():
                    try:
                        await self._list(live)
                    except ToolError as error:
                        self._warn(f"did not list its changes. {self._quoted(str(error))}")

    async def _list(self, connection: "Connection") -> None:
        self._changed.clear()
        listing = await connection.listing(self._context.clock.now())
        self._adopt(listing)
        with suppress(OSError):
            write_listing(self._file, listing)

    def _adopt(self, listing: Listing) -> None:
        self._listing = listing
        self.entries = listed_entries(self.name, listing, self._settings.tools)
        self.prompts = {plain_name(f"{self.name}__{each.name}"): each for each in listing.prompts}

    def _authorization(self) -> "Authorization | None":
        """None for a local server, and for one whose settings give their own credential."""
        from warmline.catalog.mcp.oauth import Authorization

        settings = self._settings.expanded(self._context.environ)
        has_own = "authorization" in map(str.lower, settings.headers) or _has_user(settings.url)
        return Authorization(settings, self._context) if settings.url and not has_own else None

    async def _required_authorization(self) -> "Authorization":
        await _load_sdk()
        if not (authorization := self._authorization()):
            raise InputError(
                f"The MCP server {self.name} has no sign-in: that needs a `url`, and no "
                "Authorization header."
            )
        return authorization

    def _fail(self, error: BaseException, what: str) -> None:
        from warmline.catalog.mcp.connection import sign_in_needed

        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = self._quoted(str(error) or type(error).__name__).rstrip(".")
        if isinstance(error, OSError) and error.filename:
            cause = self._quoted(f"{error.filename}: {error.strerror}")
        if isinstance(error, TimeoutError):
            cause = f"no answer in {duration(self._settings.timeout)} (its `timeout` setting)"
        self._connection = None
        self.failure = f"The MCP server {self.name} {what}: {cause}{self._last_error_line()}."
        if demand := sign_in_needed(error):
            self._ask_for_sign_in(demand)
        self._context.warn(self.failure)

    def _ask_for_sign_in(self, demand: SignInNeededError) -> None:
        self._sign_in_needed = demand
        self.failure = (
            f"The MCP server {self.name} needs a sign-in (HTTP 401 or 403). The user can "
            f"type `/mcp login {self.name}`, or run `warmline catalog login {self.name}`. "
            "A server without OAuth takes its token in `headers`."
        )

    def _warn(self, text: str) -> None:
        self._context.warn(f"The MCP server {self.name} {text.rstrip('.')}.")

    def _quoted(self, text: str) -> str:
        return one_line(self._settings.without_secrets(text, self._context.environ), 200)

    def _last_error_line(self) -> str:
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - 1_000, 0))
            if lines := log.read().decode(errors="replace").strip().splitlines():
                return f'; the last line of {self._log} is "{self._quoted(lines[-1])}"'
        return ""


async def _load_sdk() -> None:
    """Import in a thread: it takes most of a second, for which the event loop must not stop."""
    await asyncio.to_thread(importlib.import_module, "warmline.catalog.mcp.connection")


def _has_user(url: str) -> bool:
    return "@" in url.partition("//")[2].partition("/")[0]
