"""An MCP server, started when it is first needed, and again after it fails."""

import asyncio
import importlib
import os
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from warmline.catalog.context import CatalogContext
from warmline.catalog.entries import Entry, plain_name
from warmline.catalog.mcp.listings import FORMAT, Listing, read_listing, write_listing
from warmline.config.catalog import McpServer
from warmline.storage import write_private
from warmline.text import duration, one_line
from warmline.tools.base import ToolError, ToolOutcome
from warmline.wire.messages import Json
from warmline.wire.prompt import digest

if TYPE_CHECKING:
    from warmline.catalog.mcp.connection import Connection

# After this, a search checks the listing in the background.
_FRESH_SECONDS = 24 * 3600
# A server that failed may be up by now, but most likely is not.
_RETRY_WAIT_SECONDS = 2
_UNKNOWN_OUTCOME = "The call may or may not have taken effect."


class Server:
    def __init__(self, name: str, settings: McpServer, context: CatalogContext) -> None:
        self.name = plain_name(name)
        self.failure = ""
        """Why it last stopped or could not start. Empty while it is well."""
        self.entries: list[Entry] = []
        """Replaced, never edited, when the tools change."""
        self._settings = settings
        self._context = context
        # A relative command means another program in another repository.
        identity = digest(msgspec.json.encode([settings, os.fsencode(context.root)]))
        self._file = context.home.state / "mcp" / f"{self.name}-{identity}.json"
        self._log = self._file.with_suffix(".log")
        self._listing: Listing | None = None
        self._adopt(read_listing(self._file))
        self._connection: Connection | None = None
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
                async with asyncio.timeout_at(
                    None if wait_seconds is None else self._began + wait_seconds
                ):
                    await self._settled.wait()

    async def connected(self) -> "Connection":
        if not self._connection and not self.starting:
            self._start()
        await self._settled.wait()
        if not self._connection:
            raise ToolError(self.failure)
        return self._connection

    async def call(self, remote_name: str, arguments: Json) -> ToolOutcome:
        connection = await self.connected()
        try:
            async with asyncio.timeout(self._settings.timeout):
                return await connection.call(remote_name, arguments)
        except TimeoutError:
            limit = duration(self._settings.timeout)
            problem = f"did not answer in {limit} (its `timeout` setting), so it was stopped"
        except ConnectionError:
            problem = f"has stopped{self._last_error_line()}"
        if connection is self._connection:
            self._connection = None
            self._runs[-1].cancel()
        raise ToolError(
            f"The MCP server {self.name} {problem}. {_UNKNOWN_OUTCOME} "
            "The next call starts the server again."
        )

    async def close(self) -> None:
        for run in self._runs:
            # A second cancellation would cut the SDK's shutdown short, and leave the process.
            if not run.cancelling():
                run.cancel()
        await asyncio.gather(*self._runs, return_exceptions=True)

    def _start(self) -> None:
        self.failure = ""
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
        # Most of a second, for which the event loop must not stand still.
        await asyncio.to_thread(importlib.import_module, "warmline.catalog.mcp.connection")
        from warmline.catalog.mcp.connection import connect

        settings = self._settings.expanded(self._context.environ)
        write_private(self._log, b"")
        with self._log.open("a") as errors:
            async with (
                asyncio.timeout(settings.timeout) as limit,
                connect(settings, self._context.root, errors, self._changed.set) as live,
                asyncio.TaskGroup() as tasks,
            ):
                tasks.create_task(live.watch(self._changed.set))
                await self._list(live)
                limit.reschedule(None)
                self._connection = live
                settled.set()
                while await self._changed.wait():
                    await self._list(live)

    async def _list(self, connection: "Connection") -> None:
        self._changed.clear()
        listing = Listing(FORMAT, self._context.clock.now(), await connection.tools())
        self._adopt(listing)
        with suppress(OSError):
            write_listing(self._file, listing)

    def _adopt(self, listing: Listing | None) -> None:
        self._listing = listing
        self.entries = [
            Entry(
                plain_name(f"{self.name}__{tool.name}"),
                "tool",
                tool.description.strip(),
                group=self.name,
                schema=tool.schema,
                read_only=tool.read_only,
                remote_name=tool.name,
            )
            for tool in (listing.tools if listing else ())
        ]

    def _fail(self, error: BaseException, what: str) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = self._quoted(str(error) or type(error).__name__).rstrip(".")
        if isinstance(error, TimeoutError):
            cause = f"no answer in {duration(self._settings.timeout)} (its `timeout` setting)"
        self._connection = None
        self.failure = f"The MCP server {self.name} {what}: {cause}{self._last_error_line()}."
        self._context.warn(self.failure)

    def _quoted(self, text: str) -> str:
        return one_line(self._settings.without_secrets(text, self._context.environ), 200)

    def _last_error_line(self) -> str:
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - 1_000, 0))
            if lines := log.read().decode(errors="replace").strip().splitlines():
                return f'; its last words, in {self._log}, were "{self._quoted(lines[-1])}"'
        return ""
