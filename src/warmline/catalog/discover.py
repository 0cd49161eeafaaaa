"""The `discover` tool: searches the catalog, and shows what the model has not yet seen of it."""

from typing import Annotated

from msgspec import Meta, Struct

from warmline.catalog.catalog import Catalog, Match
from warmline.catalog.entries import Entry
from warmline.catalog.mcp.schemas import providers_accept
from warmline.session.conversation import Conversation
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolOutcome, tool_spec
from warmline.wire.messages import Json
from warmline.wire.request import ToolSpec

_MOST_RESULTS = 5
# Five tools of LiveMCPBench average 3,400 characters; a few of them alone are far longer.
_MOST_CHARACTERS = 16_000
# Enough for `npx` or `uvx` to start a server that they already hold.
_SERVER_WAIT_SECONDS = 15
_INDEX_WAIT_SECONDS = 10


class _Arguments(Struct, forbid_unknown_fields=True):
    query: Annotated[str, Meta(pattern=r"\S")]


class Discover:
    spec = tool_spec(
        "discover",
        "Search the catalog of further tools, skills, agents and policies, by name or by what you "
        "need done; one need a query. Gives the best matches, with each tool's arguments.",
        required=1,
        query="string",
    )

    def __init__(self, catalog: Catalog, conversation: Conversation) -> None:
        self._catalog = catalog
        self._conversation = conversation

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        query = parse_arguments(arguments, _Arguments).query

        async def run() -> ToolOutcome:
            self._catalog.reload_files()
            await self._catalog.list_servers(_SERVER_WAIT_SECONDS)
            # Taken first: a server that connects during the search was not searched.
            absent = self._absent_servers()
            found = await self._catalog.search(query, _MOST_RESULTS, _INDEX_WAIT_SECONDS)
            # Nothing is awaited from here on, so a parallel search sees what this one admits.
            return self._show(found, absent)

        return Action("discover", "read", query, run)

    def _show(self, found: list[Match], absent: list[str]) -> ToolOutcome:
        history = self._conversation.history
        texts: list[str] = []
        admitted: list[str] = []
        defined: list[ToolSpec] = []
        room = _MOST_CHARACTERS
        for entry, _ in found:
            card = entry.card()
            if history.shows(entry.key("card")) or history.shows(entry.key("body")):
                texts.append(f"{entry.name} ({entry.kind}): already shown above.")
            elif len(card) > room and admitted:
                texts.append(f"{entry.summary(200)}\nDiscover it by name for the rest.")
            else:
                room -= len(card)
                admitted.append(entry.key("card"))
                if self._can_define(entry):
                    defined.append(entry.spec)
                    card = f"{entry.name} (tool): added to your tools. Call it directly."
                texts.append(card)
        for server in dict.fromkeys(self._catalog.server_of(entry.name) for entry, _ in found):
            text, key = (server and server.guidance()) or ("", "")
            if text and not history.shows(key):
                texts.append(text)
                admitted.append(key)
        if found and not any(match.is_close for match in found):
            texts.append("None of these matches closely, so what you need may be absent.")
        texts = texts or ["Nothing in the catalog matches. Try other words, or do without."]
        text = "\n\n".join([*texts, *absent])
        return ToolOutcome(text, admitted=tuple(admitted), tools=tuple(defined))

    def _can_define(self, entry: Entry) -> bool:
        """Whether to append a native definition. No provider documents a second of one name."""
        conversation = self._conversation
        defined = (*conversation.head.tools, *conversation.history.tools)
        return (
            conversation.route.capabilities.appends_tools
            and entry.schema is not None
            and len(entry.card()) <= _MOST_CHARACTERS
            and all(spec.name != entry.name for spec in defined)
            and providers_accept(entry.spec)
        )

    def _absent_servers(self) -> list[str]:
        return [
            server.failure
            or f"The MCP server {name} is still starting. A note will name its tools."
            for name, server in self._catalog.servers.items()
            if not server.listed
        ]
