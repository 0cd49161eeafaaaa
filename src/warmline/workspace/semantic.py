"""`semantic`: an index of code chunks behind `code_search`. The head only says that it exists."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

from warmline.search import Document
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, Outcome, ToolContext, tool_spec
from warmline.wire.messages import Json
from warmline.workspace.code_index import CodeIndex
from warmline.workspace.context import Site, Strategy, Update
from warmline.workspace.prompts import prompt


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

        async def run() -> Outcome:
            found = await self._index.search(wanted.query, wanted.limit)
            pieces = [_shown(chunk, context) for chunk in found]
            return Outcome("\n\n".join(pieces) or "Nothing matches. Try grep.")

        return Action("code_search", "read", wanted.query, run)


class Semantic(Strategy):
    name = "semantic"

    def __init__(self, site: Site) -> None:
        self._index = CodeIndex(site)
        self.entries = [CodeSearch(self._index)]

    def project_text(self) -> str:
        return prompt("semantic")

    def notes(self, visible: Mapping[str, str], told: Mapping[str, str]) -> list[Update]:
        """None, but indexing starts with the first step, so that it runs while the model thinks."""
        self._index.start()
        return []

    async def close(self) -> None:
        await self._index.close()


def _shown(chunk: Document, context: ToolContext) -> str:
    """Lines that the model can still see in a file that it read are only pointed to."""
    code = chunk.text.partition("\n")[2]
    path, _, first = chunk.name.rpartition(":")
    last = int(first) + code.count("\n")
    views = context.seen.visible_views(f"{context.workspace}/{path}")
    is_visible = any(code in view.text for view in views if view.text)
    return f"{chunk.name}-{last}\n{'(Already shown above.)' if is_visible else code}"
