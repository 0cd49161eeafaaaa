"""A workspace's catalog outside a session, for the command line."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from warmline.catalog.builtins.recall import Recall
from warmline.catalog.builtins.todo import Todo
from warmline.catalog.builtins.web_fetch import WebFetch
from warmline.catalog.catalog import Catalog
from warmline.catalog.context import CatalogContext
from warmline.catalog.entries import Entry
from warmline.catalog.mcp.server import Server
from warmline.clock import SystemClock
from warmline.config.load import checkout_settings
from warmline.config.places import Home, repository_root
from warmline.tools.permissions import Permissions

_T = TypeVar("_T")


class Inventory:
    """Lists and searches entries, waiting for every server, the database and the embeddings."""

    def __init__(
        self,
        workspace: Path,
        environ: Mapping[str, str],
        warn: Callable[[str], None],
        database: str | None = None,
        embeddings: str | None = None,
    ) -> None:
        home = Home.find(environ)
        self.root = repository_root(workspace.resolve())
        loaded = checkout_settings(home, workspace.resolve(), environ, warn)
        self.settings = replace(
            loaded.catalog,
            database=database or loaded.catalog.database,
            embeddings=embeddings or loaded.catalog.embeddings,
        )
        self._servers = loaded.mcp
        may_read = Permissions(loaded.permissions, workspace.resolve()).may_read
        self._context = CatalogContext(
            home, workspace.resolve(), environ, SystemClock(), warn, may_read, loaded.other_agents
        )

    def entries(self, *, with_team: bool = True) -> list[Entry]:
        async def gather() -> list[Entry]:
            async with self._opened(with_team) as catalog:
                return sorted(catalog.entries.values(), key=lambda entry: entry.name)

        return asyncio.run(gather())

    def search(self, query: str, limit: int) -> list[Entry]:
        async def find() -> list[Entry]:
            async with self._opened(with_team=True) as catalog:
                found = await catalog.search(query, limit, wait_seconds=math.inf)
                return [match.entry for match in found]

        return asyncio.run(find())

    def with_server(self, name: str, work: Callable[[Server], Awaitable[_T]]) -> _T:
        """Do something with one MCP server, such as sign in, without starting the others."""

        async def run() -> _T:
            catalog = Catalog(self._context, self.settings, self._servers)
            try:
                return await work(catalog.server_named(name))
            finally:
                await catalog.close()

        return asyncio.run(run())

    @asynccontextmanager
    async def _opened(self, with_team: bool) -> AsyncIterator[Catalog]:
        catalog = Catalog(self._context, self.settings, self._servers)
        catalog.set_built_ins([Recall.spec, Todo.spec, WebFetch.spec])
        try:
            await catalog.list_servers(wait_seconds=None)
            if with_team:
                await catalog.ask_team(wait_seconds=None)
            yield catalog
        finally:
            await catalog.close()
