"""The `read` tool: a page of a text file, or an image."""

import asyncio
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from warmline.admission.numbering import numbered
from warmline.session.events import FileView
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome, tool_spec
from warmline.tools.images import as_image
from warmline.tools.near_names import as_on_disk
from warmline.tools.pages import DEFAULT_LINES, is_binary, page_of, redacted_lines
from warmline.tools.paths import read_file, readable_path, shown
from warmline.tools.seen import remembered_digest
from warmline.wire.messages import Json
from warmline.wire.prompt import digest


class _Arguments(Struct, forbid_unknown_fields=True):
    path: str
    offset: Annotated[int, Meta(ge=0)] | None = None
    limit: Annotated[int, Meta(ge=1)] = DEFAULT_LINES


class Read:
    spec = tool_spec(
        "read",
        "Read a text file or an image. Every tenth line starts with its number, as in `20|`. "
        "offset is the first line, from 1; limit is how many.",
        required=1,
        path="string",
        offset="integer",
        limit="integer",
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _Arguments)
        path = readable_path(as_on_disk(wanted.path, context), context)
        name = shown(path, context.workspace)

        async def run() -> ToolOutcome:
            return await asyncio.to_thread(_read, path, name, wanted, context)

        return Action("read", "read", name, run, paths=(path,))


def _read(path: Path, name: str, wanted: _Arguments, context: ToolContext) -> ToolOutcome:
    content = read_file(path, name, context.may_read)
    if image := as_image(content):
        view = FileView(str(path), digest(content))
        return ToolOutcome(f"{name} is an image.", images=(image,), view=view)
    if is_binary(content):
        raise ToolError(f"{name} is binary or UTF-16, not UTF-8 text. Inspect it with shell.")
    lines = redacted_lines(content, context)
    first = wanted.offset or 1
    if first > max(len(lines), 1):
        raise ToolError(f"{name} has only {len(lines)} lines. Pass a smaller offset.")
    page = page_of(lines, first, wanted.limit)
    window = (first, first + wanted.limit - 1)
    last = first + len(page) - 1
    more = f"\n[Lines {first}-{last} of {len(lines)}. Go on with offset={last + 1}.]"
    footer = more if last < len(lines) else ""
    full = "\n".join(numbered(number, line) for number, line in enumerate(page, first))
    view = FileView(str(path), remembered_digest(content), window, "\n".join(page))
    return ToolOutcome((full if full.strip() else "(no text)") + footer, view=view)
