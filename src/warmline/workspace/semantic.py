"""`semantic`: an index of code chunks behind `code_search`. The head only says that it exists."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

from warmline.admission.bounding import MOST_CHARACTERS
from warmline.search import Document
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolOutcome, tool_spec
from warmline.wire.messages import Json
from warmline.wire.prompt import digest
from warmline.workspace.code_index import CodeIndex
from warmline.workspace.context import NoteUpdate, Strategy, WorkspaceContext
from warmline.workspace.prompts import prompt

_ALREADY_SHOWN = "(Already shown above.)"


class _Arguments(Struct, forbid_unknown_fields=True):
    query: Annotated[str, Meta(pattern=r"\S")]
    limit: Annotated[int, Meta(ge=1, le=15)] = 5


class CodeSearch:
    spec = tool_spec(
        "code_search",
        "Search the repository's code by meaning or by name, in plain words. Gives the best "
        "pieces of files, each under its path and lines: 5 unless limit says otherwise.",
        required=1,
        query="string",
        limit="integer",
    )

    def __init__(self, index: CodeIndex) -> None:
        self._index = index

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _Arguments)

        async def run() -> ToolOutcome:
            found = await self._index.search(wanted.query, wanted.limit)
            pieces = [_shown(chunk, context) for chunk in found]
            text = "\n\n".join(pieces) or "Nothing matches. Try grep."
            fresh = tuple(_key(chunk) for chunk in found if not _is_visible(chunk, context))
            # A longer result loses its middle.
            return ToolOutcome(text, admitted=fresh if len(text) <= MOST_CHARACTERS else ())

        return Action("code_search", "read", wanted.query, run)


class Semantic(Strategy):
    name = "semantic"

    def __init__(self, workspace_context: WorkspaceContext) -> None:
        self._index = CodeIndex(workspace_context)
        self.entries = [CodeSearch(self._index)]

    def project_text(self) -> str:
        return prompt("semantic")

    def notes(self, visible: Mapping[str, str], told: Mapping[str, str]) -> list[NoteUpdate]:
        """Add no notes, but start indexing, so that it runs while the model thinks."""
        self._index.start()
        return []

    async def close(self) -> None:
        await self._index.close()


def _shown(chunk: Document, context: ToolContext) -> str:
    """Render a match. Lines that the model can still see are replaced by a pointer."""
    code = _code(chunk)
    last = int(chunk.name.rpartition(":")[2]) + code.count("\n")
    return f"{chunk.name}-{last}\n{_ALREADY_SHOWN if _is_visible(chunk, context) else code}"


def _is_visible(chunk: Document, context: ToolContext) -> bool:
    """Whether the model has the chunk from an earlier search, or from a file that it read."""
    views = context.seen.visible_views(f"{context.workspace}/{chunk.name.rpartition(':')[0]}")
    was_read = any(_code(chunk) in view.text for view in views if view.text)
    return was_read or context.seen.shows(_key(chunk))


def _code(chunk: Document) -> str:
    return chunk.text.partition("\n")[2]


def _key(chunk: Document) -> str:
    return f"chunk code_search {digest(chunk.text.encode())}"
