"""The `edit` tool: replaces exact text in one file or several, all or none."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, to_builtins
from msgspec.structs import replace

from warmline.diffs import lines_of
from warmline.session.events import FileView
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, tool_spec
from warmline.tools.change import STALE, FileChange, change_action
from warmline.tools.edit_hints import no_match, several_matches
from warmline.tools.matching import (
    KEEPS_FORM,
    first_starts,
    is_utf8,
    require_ascii_change,
    with_lf,
    with_line_ends_of,
)
from warmline.tools.near_names import as_on_disk
from warmline.tools.pages import is_binary, redacted_lines
from warmline.tools.paths import read_file, shown, writable_path
from warmline.tools.replacing import Replacement
from warmline.tools.seen import is_stale, other_changes, remembered_digest
from warmline.wire.messages import Json

_MOST_EDITS = 1_000
_MOST_BYTES = 50_000_000
_ONE_EDIT = {
    "path": {"type": "string"},
    "old": {"type": "string"},
    "new": {"type": "string"},
    "all": {"type": "boolean"},
}


class _Edit(Struct, forbid_unknown_fields=True, omit_defaults=True):
    path: str
    old: str
    new: str
    all: bool = False


class _Single(_Edit, forbid_unknown_fields=True):
    edits: Annotated[list[_Edit], Meta(max_length=0)] = []
    then: str = ""


class _Several(Struct, forbid_unknown_fields=True):
    edits: Annotated[list[_Edit], Meta(max_length=_MOST_EDITS)]
    then: str = ""


class Edit:
    spec = tool_spec(
        "edit",
        "Replace the exact text old with new in a file. old must occur once, unless all is true; "
        "keep it short, without line numbers. Or give edits, for any files: all are made in order, "
        "or none. then is a shell command to run after, such as the tests.",
        required=0,
        **_ONE_EDIT,
        edits={"type": "array", "items": {"type": "object", "properties": _ONE_EDIT}},
        then="string",
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        edits, then = _parsed(arguments)
        files: dict[Path, _EditedFile] = {}
        for number, edit in enumerate(edits, start=1):
            try:
                given = as_on_disk(edit.path, context)
                path = writable_path(given, context)
                if path not in files:
                    files[path] = _EditedFile(given, path, context)
                files[path].apply(edit)
            except ToolError as error:
                if len(edits) == 1:
                    raise
                which = f"edit {number} of {len(edits)}, in {edit.path}"
                raise ToolError(f"No edit was made, because of {which}: {error}") from error
        action = change_action("edit", [file.change() for file in files.values()], context)
        return replace(action, then=then.strip() or None)


def _parsed(arguments: Json) -> tuple[list[_Edit], str]:
    if not arguments.get("edits"):
        one = parse_arguments(arguments, _Single)
        return [_Edit(one.path, one.old, one.new, one.all)], one.then
    if arguments.get("old") or arguments.get("new"):
        raise ToolError("Give either old and new, or edits. Nothing was changed.")
    # Models fill unused arguments with empty values, and give one path for a list of edits.
    given = {name: value for name, value in arguments.items() if name not in _ONE_EDIT}
    shared = {name: arguments[name] for name in ("path", "all") if arguments.get(name)}
    if isinstance(edits := given["edits"], list):
        given["edits"] = [shared | each if isinstance(each, dict) else each for each in edits]
    several = parse_arguments(given, _Several)
    return several.edits, several.then


class _EditedFile:
    """One file, with the edits so far made in memory."""

    def __init__(self, given: str, path: Path, context: ToolContext) -> None:
        self._given, self._path, self._context = given, path, context
        self._name = name = shown(path, context.workspace)
        # A failed match quotes the file, so editing is also reading.
        if not context.may_read(path):
            raise ToolError(f"A permission rule keeps {name} from being read.")
        self._before = read_file(path, name, context.may_read)
        if is_binary(self._before):
            raise ToolError(f"{name} is binary or UTF-16, not UTF-8 text. Change it with shell.")
        self._is_utf8 = is_utf8(self._before)
        self._is_stale = is_stale(path, self._before, context)
        self._content = with_lf(self._before)
        self._edits: list[_Edit] = []
        self._places = 0

    def apply(self, edit: _Edit) -> None:
        path, content, context = self._path, self._content, self._context
        old, new = with_lf(edit.old.encode()), with_lf(edit.new.encode())
        if old == new and edit.old != edit.new:
            raise ToolError(f"`old` and `new` differ only in line ends. {KEEPS_FORM}")
        if not old or old == new:
            raise ToolError("`old` must be text in the file and differ from `new`. See also write.")
        starts = first_starts(content, old)
        if not starts:
            raise ToolError(f"`old` was not found. {no_match(path, content, edit.old, context)}")
        if len(starts) > 1 and not edit.all:
            raise ToolError(f"`old` {several_matches(path, content, old, starts, context)}")
        if len(starts) > 1 and self._is_stale:
            raise ToolError(STALE.format(name=self._name))
        if not self._is_utf8:
            require_ascii_change(self._name, content, old, new)
        places = content.count(old)
        if len(content) + places * (len(new) - len(old)) > _MOST_BYTES:
            raise ToolError(f"{self._name} would grow past {_MOST_BYTES:,} bytes. Use shell.")
        self._content = content.replace(old, new)
        self._places += places
        self._edits.append(edit)

    def change(self) -> FileChange:
        name, before = self._name, self._before
        after = with_line_ends_of(before, self._content)
        report = [f"Edited {name}{f' in {self._places} places' * (self._places > 1)}."]
        others: list[str] = []
        if self._is_stale:
            others = other_changes(self._path, name, before, self._context)
            ending = ":" if others else ", so read it before you rely on the rest."
            report += [f"Something else had changed it since you last saw it{ending}", *others]
        shown_lines = [line[1:] for line in others if line.startswith("+")]
        known = (*shown_lines, *self._known_new_lines(after, shown_lines))
        lines = redacted_lines("\n".join(known).encode(), self._context)
        view = FileView(str(self._path), remembered_digest(after), lines=tuple(lines))
        first, *more = map(to_builtins, self._edits)
        arguments = {"path": first["path"], "edits": [first, *more]} if more else first
        replacement = Replacement(self._path, before, after)
        return FileChange(self._given, replacement, "\n".join(report), view, arguments)

    def _known_new_lines(self, after: bytes, shown_lines: list[str]) -> list[str]:
        """New lines that the model wrote whole, or made from lines that it can see."""
        written = {line for edit in self._edits for line in edit.new.splitlines()}
        visible = {"", *shown_lines, *(line for e in self._edits for line in e.old.splitlines())}
        for view in self._context.seen.visible_views(str(self._path)):
            visible.update(view.lines, (view.text or "").split("\n"))
        old, new = set(lines_of(self._before)), set(lines_of(after))
        return sorted((new & written) | (new - old if old - new <= visible else set()))
