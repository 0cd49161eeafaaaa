"""The `write` tool: creates a file, or replaces one that the model can see."""

from itertools import groupby
from pathlib import Path

from msgspec import Struct

from warmline.diffs import differences, lines_of
from warmline.session.events import FileView
from warmline.text import plural
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, tool_spec
from warmline.tools.change import STALE, FileChange, change_action
from warmline.tools.marks import require_no_marks
from warmline.tools.matching import KEEPS_FORM, encoded_like, is_utf8
from warmline.tools.pages import DEFAULT_LINES, cut_line, is_binary, page_of, redacted_lines
from warmline.tools.paths import read_file, shown, writable_path
from warmline.tools.replacing import Replacement
from warmline.tools.seen import is_stale, remembered_digest, unseen_lines
from warmline.wire.messages import Json

_MOST_RANGES = 5


class _Arguments(Struct, forbid_unknown_fields=True):
    path: str
    content: str


class Write:
    spec = tool_spec(
        "write",
        "Create a file, with its folders, or replace one that you have read in full.",
        required=2,
        path="string",
        content="string",
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _Arguments)
        path = writable_path(wanted.path, context)
        name = shown(path, context.workspace)
        _require_file_name(wanted.path, path, context)
        before = read_file(path, name) if path.exists() else None
        after = encoded_like(before or b"", wanted.content)
        if before:
            _require_seen(path, name, before, after, context)
        lines = redacted_lines(after, context)
        # The model wrote this text itself, so it has as good as read it, past the first page too.
        page = page_of(lines, 1, DEFAULT_LINES)
        rest = tuple(sorted(set(lines).difference(page)))
        view = FileView(
            str(path), remembered_digest(after), (1, DEFAULT_LINES), "\n".join(page), rest
        )
        report = f"Wrote {plural(len(lines), 'line')} to {name}."
        if after == before != wanted.content.encode():
            report = f"{name} is unchanged. {KEEPS_FORM}"
        change = FileChange(wanted.path, Replacement(path, before, after), report, view, arguments)
        return change_action("write", [change], context)


def _require_file_name(given: str, path: Path, context: ToolContext) -> None:
    if given.endswith("/"):
        raise ToolError(f"{given} names a folder. Write a file in it, which also creates it.")
    if not (above := next(filter(Path.exists, path.parents))).is_dir():
        raise ToolError(f"{shown(above, context.workspace)} is a file, so it cannot hold {given}.")


def _require_seen(path: Path, name: str, before: bytes, after: bytes, context: ToolContext) -> None:
    """Refuse to destroy anything that is not in the visible history."""
    if context.seen.last_digest(str(path)) is None:
        raise ToolError(f"{name} exists and you have not read it. Read it first.")
    if is_stale(path, before, context):
        raise ToolError(STALE.format(name=name))
    if is_binary(before) or not is_utf8(before):
        raise ToolError(
            f"{name} is not UTF-8 text, so bytes that read cannot show would be lost. "
            "Use edit or shell."
        )
    unseen = unseen_lines(before, context.seen.visible_views(str(path)))
    lines = lines_of(before)
    removed = (index for each in differences(lines, lines_of(after)) for index in each.removed)
    if lost := [index + 1 for index in removed if index in unseen]:
        # A mark in the new text says more exactly what went wrong.
        require_no_marks(name, before, after, context)
        readable = set(map(cut_line, redacted_lines(before, context)))
        advice = "Use edit, or read them first and wait for the result."
        if not all(lines[number - 1] in readable for number in lost):
            advice = "read cuts long lines and masks secrets, so use edit or shell."
        raise ToolError(
            f"This would replace {plural(len(lost), 'line')} of {name} that you cannot see in full "
            f"({_ranges(lost)}). Nothing was changed. {advice}"
        )


def _ranges(numbers: list[int]) -> str:
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ]
    if len(runs) > _MOST_RANGES:
        return f"between lines {numbers[0]} and {numbers[-1]}"
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else f"line {run[0]}" for run in runs)
