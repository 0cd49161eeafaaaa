"""The `read` tool: a page of a text file, or an image."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from warmline.admission.bounding import LONGEST_LINE, MOST_CHARACTERS
from warmline.admission.numbering import numbered
from warmline.diffs import lines_of
from warmline.session.events import FileView
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome, tool_spec
from warmline.tools.images import as_image
from warmline.tools.paths import file_digest, read_file, readable_path, shown
from warmline.wire.messages import Json

_DEFAULT_LINES = 2_000
# Room for the closing line, so that a page is never cut a second time.
_PAGE_CHARACTERS = MOST_CHARACTERS - 500


class _Arguments(Struct, forbid_unknown_fields=True):
    path: str
    offset: Annotated[int, Meta(ge=0)] | None = None
    limit: Annotated[int, Meta(ge=1)] = _DEFAULT_LINES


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
        path = readable_path(wanted.path, context)
        name = shown(path, context.workspace)

        async def run() -> ToolOutcome:
            return _read(path, name, wanted)

        return Action("read", "read", name, run, paths=(path,))


def view_of_written(path: Path, content: bytes) -> FileView:
    """The model wrote this text itself, so it has as good as read it."""
    page = _page(lines_of(content), 1, _DEFAULT_LINES)
    return FileView(str(path), file_digest(content), (1, _DEFAULT_LINES), "\n".join(page))


def _read(path: Path, name: str, wanted: _Arguments) -> ToolOutcome:
    content = read_file(path, name)
    digest = file_digest(content)
    if image := as_image(content):
        return ToolOutcome(
            f"{name} is an image.", images=(image,), view=FileView(str(path), digest)
        )
    if b"\0" in content:
        raise ToolError(f"{name} is binary or UTF-16, not UTF-8 text. Inspect it with shell.")
    lines = lines_of(content)
    first = wanted.offset or 1
    if first > max(len(lines), 1):
        raise ToolError(f"{name} has only {len(lines)} lines. Pass a smaller offset.")
    page = _page(lines, first, wanted.limit)
    window = (first, first + wanted.limit - 1)
    last = first + len(page) - 1
    more = f"\n[Lines {first}-{last} of {len(lines)}. Go on with offset={last + 1}.]"
    footer = more if last < len(lines) else ""
    full = "\n".join(numbered(number, line) for number, line in enumerate(page, first))
    view = FileView(str(path), digest, window, "\n".join(page))
    return ToolOutcome((full if full.strip() else "(no text)") + footer, view=view)


def _page(lines: list[str], first: int, limit: int) -> list[str]:
    page = []
    room = _PAGE_CHARACTERS
    for number, line in enumerate(lines[first - 1 : first - 1 + limit], first):
        over = len(line) - LONGEST_LINE
        kept = f"{line[:LONGEST_LINE]}[{over:,} more characters]" if over > 0 else line
        room -= len(numbered(number, kept)) + 1
        if room < 0:
            break
        page.append(kept)
    return page
