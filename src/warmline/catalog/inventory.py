"""A workspace's catalog outside a session, for the command line."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec.structs import replace

from warmline.catalog.builtins.recall import Recall
from warmline.catalog.builtins.todo import Todo
from warmline.catalog.builtins.web_fetch import WebFetch
from warmline.catalog.catalog import Catalog
from warmline.catalog.context import CatalogContext
from warmline.catalog.entries import Entry
from warmline.clock import SystemClock
from warmline.config.catalog import repository_servers
from warmline.config.load import load_settings
from warmline.config.places import Home, repository_root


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
        loaded = load_settings(home, self.root, environ, warn)
        self.settings = replace(
            loaded.catalog,
            database=database or loaded.catalog.database,
            embeddings=embeddings or loaded.catalog.embeddings,
        )
        self._servers = loaded.mcp
        self._context = CatalogContext(home, self.root, environ, SystemClock(), warn)

    def entries(self, *, with_team: bool = True) -> list[Entry]:
        async def gather() -> list[Entry]:
            async with self._opened(with_team) as catalog:
                return sorted(catalog.entries.values(), key=lambda entry: entry.name)

        return asyncio.run(gather())

    def search(self, query: str, limit: int) -> list[Entry]:
        async def find() -> list[Entry]:
            async with self._opened(with_team=True) as catalog:
                return await catalog.search(query, limit, wait_seconds=math.inf)

        return asyncio.run(find())

    @asynccontextmanager
    async def _opened(self, with_team: bool) -> AsyncIterator[Catalog]:
        context = self._context
        servers = repository_servers(context.home, self.root, context.warn)
        catalog = Catalog(context, self.settings, servers | self._servers)
        catalog.set_built_ins([Recall.spec, Todo.spec, WebFetch.spec])
        try:
            await catalog.list_servers(wait_seconds=None)
            if with_team:
                await catalog.ask_team(wait_seconds=None)
            yield catalog
        finally:
            await catalog.close()
