"""The `edit` and `write` tools."""

import codecs
import os
import stat
from pathlib import Path

from msgspec import Struct

from warmline.diffs import lines_of, unified_diff
from warmline.session.events import FileView
from warmline.text import plural
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome, tool_spec
from warmline.tools.matching import line_end_near, replaced, with_line_end
from warmline.tools.paths import file_digest, read_file, shown, writable_path
from warmline.tools.read import view_of_written
from warmline.wire.messages import Json

_STALE = "{name} has changed since you read it. Read it again, then redo the change."


class _EditArguments(Struct, forbid_unknown_fields=True):
    path: str
    old: str
    new: str
    all: bool = False


class _WriteArguments(Struct, forbid_unknown_fields=True):
    path: str
    content: str


class Edit:
    spec = tool_spec(
        "edit",
        "Replace the exact text old with new in a file. old must occur once, unless all is true. "
        "Copy it without line numbers, and keep it as short as will be unique.",
        required=3,
        path="string",
        old="string",
        new="string",
        all="boolean",
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _EditArguments)
        if not wanted.old or wanted.old == wanted.new:
            raise ToolError("`old` must be text in the file and differ from `new`. See also write.")
        path = writable_path(wanted.path, context)
        name = shown(path, context.workspace)
        _require_readable(path, name, context)
        before = _unchanged_content(path, name, context)
        after, count = replaced(before, wanted.old, wanted.new, everywhere=wanted.all)
        report = f"Edited {name}." if count == 1 else f"Edited {name} in {count} places."
        view = FileView(str(path), file_digest(after))
        return _action("edit", wanted.path, context, before, after, report, view)


class Write:
    spec = tool_spec(
        "write",
        "Create a file, with its folders, or replace all of one that you have read.",
        required=2,
        path="string",
        content="string",
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _WriteArguments)
        path = writable_path(wanted.path, context)
        name = shown(path, context.workspace)
        before = _unchanged_content(path, name, context) if path.exists() else None
        after = wanted.content.encode()
        if before:
            if context.seen.last_digest(str(path)) is None:
                raise ToolError(f"{name} exists and you have not read it. Read it first.")
            after = _in_form_of(before, wanted.content)
        report = f"Wrote {plural(len(lines_of(after)), 'line')} to {name}."
        return _action(
            "write", wanted.path, context, before, after, report, view_of_written(path, after)
        )


def _in_form_of(before: bytes, text: str) -> bytes:
    """Read shows no byte-order mark and no CR, so the model cannot be expected to write them."""
    if "\ufffd" in text and "\ufffd" not in before.decode(errors="ignore"):
        raise ToolError("\ufffd stands for a byte that is not UTF-8 and would be lost. Use edit.")
    if before.startswith(codecs.BOM_UTF8):
        text = "\ufeff" + text.removeprefix("\ufeff")
    return text.encode() if "\r\n" in text else with_line_end(text, line_end_near(before, 0))


def _require_readable(path: Path, name: str, context: ToolContext) -> None:
    """A failed match quotes the file, so editing is also reading."""
    if not context.may_read(path):
        raise ToolError(f"A permission rule keeps {name} from being read.")


def _unchanged_content(path: Path, name: str, context: ToolContext) -> bytes:
    content = read_file(path, name)
    if context.seen.last_digest(str(path)) not in (None, file_digest(content)):
        raise ToolError(_STALE.format(name=name))
    return content


def _action(
    tool: str,
    given: str,
    context: ToolContext,
    before: bytes | None,
    after: bytes,
    report: str,
    view: FileView,
) -> Action:
    path = Path(view.path)
    name = shown(path, context.workspace)
    diff = unified_diff(name, lines_of(before or b""), lines_of(after))

    async def run() -> ToolOutcome:
        # An approval can take minutes, and the user may edit the file meanwhile.
        now = read_file(path, name) if path.exists() else None
        if now != before or writable_path(given, context) != path:
            raise ToolError(_STALE.format(name=name))
        _replace_atomically(path, after)
        return ToolOutcome(report, view=view, diff=diff)

    return Action(tool, "write", name, run, preview=diff, paths=(path,))


def _replace_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    existing = path.stat() if path.exists() else None
    if existing and not os.access(path, os.W_OK):
        raise ToolError(f"{path.name} is read-only.")
    draft = path.with_name(f".warmline-{os.urandom(4).hex()}")
    try:
        with draft.open("xb") as file:
            if existing:
                if os.geteuid() == 0:
                    os.fchown(file.fileno(), existing.st_uid, existing.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(existing.st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
