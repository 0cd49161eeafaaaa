"""Gathers every source's entries under one set of names. An agent shares it with its subagents."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from warmline.catalog.context import CatalogContext
from warmline.catalog.entries import TEAM, Entry, built_in, plain_name
from warmline.catalog.files import EntryFiles
from warmline.catalog.mcp.server import Server
from warmline.config.catalog import CatalogSettings, McpServer
from warmline.errors import InputError
from warmline.wire.prompt import digest
from warmline.wire.request import ToolSpec

if TYPE_CHECKING:
    from warmline.catalog.finder import Finder

# A database that answers at all does so in far less. A slower one's entries arrive as news.
_TEAM_WAIT_SECONDS = 2


class Match(NamedTuple):
    entry: Entry
    is_close: bool
    """False if it shares only a stray word or a topic with the query."""


class Catalog:
    def __init__(
        self,
        context: CatalogContext,
        settings: CatalogSettings,
        servers: Mapping[str, McpServer],
    ) -> None:
        self.settings = settings
        self.root = context.root
        self.servers = _servers(servers, context)
        self._context = context
        self._files = EntryFiles(context)
        self._invoked: set[Path] = set()
        self._built_in: list[Entry] = []
        self._from_files = self._files.entries()
        self._from_team: list[Entry] = []
        self._team_asked = False
        self._sources: list[list[Entry]] = []
        self._entries: dict[str, Entry] = {}
        self._skills: dict[str, Entry] = {}

    @property
    def entries(self) -> Mapping[str, Entry]:
        """What the model may use. The same object for as long as nothing changes."""
        self._refresh()
        return self._entries

    def skills(self) -> Mapping[str, Entry]:
        """As they are now, including those that only the user may invoke."""
        self.reload_files()
        self._refresh()
        return self._skills

    def skill_folders(self, keys: Iterable[str]) -> list[Path]:
        """The folders of the skills loaded under these keys, whose files the model may read."""
        loaded = (self.entries.get(key.split()[1]) for key in keys if key.startswith("body "))
        return [*self._invoked, *(folder for entry in loaded for folder in _own_folder(entry))]

    def open_folder(self, skill: Entry) -> None:
        """Let the model read the files of a skill that the user has invoked."""
        self._invoked.update(_own_folder(skill))

    def set_built_ins(self, specs: Sequence[ToolSpec]) -> None:
        self._built_in = [built_in(spec) for spec in specs]

    def reload_files(self) -> None:
        self._from_files = self._files.entries()

    async def ask_team(self, wait_seconds: float | None = _TEAM_WAIT_SECONDS) -> None:
        """Fetch the team's entries from its database. Only the first call waits."""
        if self.settings.database and not self._team_asked:
            self._team_asked = True
            self._finder.team_entries.add_done_callback(self._adopt_team)
            await asyncio.wait([self._finder.team_entries], timeout=wait_seconds)

    async def list_servers(self, wait_seconds: float | None) -> None:
        """Start the servers whose tools are unknown, and wait for them a while."""
        await asyncio.gather(
            *(server.check_listing(wait_seconds) for server in self.servers.values())
        )

    def server_named(self, name: str) -> Server:
        if not (server := self.servers.get(plain_name(name))):
            known = (
                f"The servers are {', '.join(self.servers)}" if self.servers else "None is set up"
            )
            raise InputError(f"There is no MCP server named {name!r}. {known}.")
        return server

    def server_of(self, name: str) -> Server | None:
        """The server that offers a tool of this name or, going by the name, might."""
        entry = self.entries.get(name)
        if entry and not (entry.group == TEAM and entry.kind == "tool"):
            return self.servers.get(entry.group)
        return next(
            (each for key, each in self.servers.items() if name.startswith(f"{key}__")), None
        )

    async def search(self, query: str, limit: int, wait_seconds: float) -> list[Match]:
        entries = self.entries
        ranked = await self._finder.search(entries, query, limit, wait_seconds)
        # An exact name comes first. Another session may have indexed entries that this one lacks.
        exact = {query.strip(): True}
        found = (exact | ranked | exact).items()
        matches = [Match(entries[name], is_close) for name, is_close in found if name in entries]
        # A note always names the built-ins, so as a far match they could only mislead.
        return [each for each in matches if each.is_close or each.entry not in self._built_in][
            :limit
        ]

    async def close(self) -> None:
        closing = [server.close() for server in self.servers.values()]
        if "_finder" in vars(self):
            closing.append(self._finder.close())
        await asyncio.gather(*closing)

    @cached_property
    def _finder(self) -> "Finder":
        from warmline.catalog.finder import Finder

        return Finder(self.settings, self._context)

    def _refresh(self) -> None:
        tools = [server.entries for server in self.servers.values()]
        sources = [self._built_in, self._from_files, *tools, self._from_team]
        if sources != self._sources:
            self._sources = sources
            merged = self._merge(sources)
            self._skills = {name: entry for name, entry in merged.items() if entry.kind == "skill"}
            self._entries = {name: entry for name, entry in merged.items() if not entry.manual}

    def _adopt_team(self, answer: asyncio.Future[list[Entry]]) -> None:
        self._from_team = answer.result()

    def _merge(self, sources: list[list[Entry]]) -> dict[str, Entry]:
        merged: dict[str, Entry] = {}
        for source in sources:
            for entry in source:
                first = merged.setdefault(entry.name, entry)
                # Copies are usual: a skill linked into two agents' folders, or also published.
                if first is entry or _same_to_the_model(first, entry):
                    continue
                if entry.kind == "policy" and entry.file:
                    # Rules add up: one must not lapse because something else has its name.
                    name = f"{entry.name}-{digest(entry.file.encode())[:4]}"
                    merged[name] = replace(entry, name=name)
                else:
                    self._context.warn(
                        f"Two catalog entries are named {entry.name}. Using {_origin(first)}, "
                        f"not {_origin(entry)}; rename one to have both."
                    )
        return merged


def _servers(settings: Mapping[str, McpServer], context: CatalogContext) -> dict[str, Server]:
    servers: dict[str, Server] = {}
    for name in sorted(name for name, server in settings.items() if server.enabled):
        server = Server(name, settings[name], context)
        if servers.setdefault(server.name, server) is not server:
            context.warn(f"Ignored the MCP server {name}: another is also {server.name}.")
    return servers


def _own_folder(entry: Entry | None) -> list[Path]:
    has_one = entry and entry.kind == "skill" and entry.file and not entry.command.typed
    return [Path(entry.file).parent] if entry and has_one else []


def _same_to_the_model(first: Entry, second: Entry) -> bool:
    if second.group == TEAM and second.kind == "tool":
        return first.kind == "tool"
    return replace(first, file="", group="").version == replace(second, file="", group="").version


def _origin(entry: Entry) -> str:
    source = entry.file or entry.group
    kind = f"{entry.kind} {entry.remote_name}".strip()
    return f"the {kind} from {source}" if source else "the built-in tool"
