"""A workspace's catalog, for the command line."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path

from warmline.catalog.catalog import Catalog
from warmline.catalog.entries import Entry
from warmline.catalog.recall import Recall
from warmline.catalog.surroundings import Surroundings
from warmline.catalog.todo import Todo
from warmline.catalog.web_fetch import WebFetch
from warmline.clock import SystemClock
from warmline.config.catalog import repository_servers
from warmline.config.load import load_settings
from warmline.config.places import Home, repository_root


def list_entries(
    workspace: Path, environ: Mapping[str, str], warn: Callable[[str], None]
) -> list[Entry]:
    """All but the team's entries, sorted. Servers with no cached listing are started and asked.

    `documents.to_document` turns each into what is searched and published.
    """
    home, root = Home.find(environ), repository_root(workspace.resolve())
    settings = load_settings(home, root, environ, warn)
    servers = repository_servers(home, root, warn) | settings.mcp
    surroundings = Surroundings(home, root, environ, SystemClock(), warn)

    async def gather() -> list[Entry]:
        catalog = Catalog(surroundings, settings.catalog, servers)
        catalog.set_built_ins([Recall.spec, Todo.spec, WebFetch.spec])
        try:
            await catalog.list_servers(patience=None)
            return sorted(catalog.entries.values(), key=lambda entry: entry.name)
        finally:
            await catalog.close()

    return asyncio.run(gather())
