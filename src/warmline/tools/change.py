"""What `edit` and `write` share: the checks on a change to files, and the action that makes it."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from warmline.diffs import lines_of, unified_diff
from warmline.session.events import FileView
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome
from warmline.tools.marks import require_no_marks
from warmline.tools.near_names import as_on_disk
from warmline.tools.paths import read_file, readable_path, shown, writable_path
from warmline.tools.replacing import Replacement, recover_replacements, replace_files
from warmline.tools.syntax import syntax_note
from warmline.wire.messages import Json

STALE = "{name} has changed since you read it. Read it again, then redo the change."


class FileChange(Struct, frozen=True):
    given: str
    """The path as the model wrote it, before links were resolved."""
    replacement: Replacement
    report: str
    view: FileView
    arguments: Json
    """Those of a call that would change this file alone."""


def intended_change(tool: str, names: Sequence[str], context: ToolContext) -> Action:
    """A change to these files, for rules to judge before any is opened. Not to be run."""
    on_disk = (as_on_disk(name, context) if tool == "edit" else name for name in set(names))
    paths = tuple(sorted({readable_path(name, context) for name in on_disk}))
    subject = ", ".join(shown(path, context.workspace) for path in paths)
    return Action(tool, "write", subject, partial(_make, [], ToolOutcome(""), context), paths=paths)


def change_action(tool: str, changes: Sequence[FileChange], context: ToolContext) -> Action:
    """Raises `ToolError` if any of the changes may not be made."""
    outcomes = [_outcome(change, context) for change in changes]
    parts = [
        Action(
            tool,
            "write",
            shown(change.replacement.path, context.workspace),
            partial(_make, [change], outcome, context),
            preview=outcome.diff or "",
            paths=(change.replacement.path,),
        )
        for change, outcome in zip(changes, outcomes, strict=True)
    ]
    diff = "\n".join(filter(None, (part.preview for part in parts)))
    whole = ToolOutcome(
        "\n".join(outcome.text for outcome in outcomes),
        view=changes[0].view,
        more_views=tuple(change.view for change in changes[1:]),
        diff=diff,
    )
    return replace(
        parts[0],
        subject=", ".join(part.subject for part in parts),
        run=partial(_make, changes, whole, context),
        preview=diff,
        paths=tuple(change.replacement.path for change in changes),
        parts=tuple(zip((change.arguments for change in changes), parts, strict=True)),
    )


def _outcome(change: FileChange, context: ToolContext) -> ToolOutcome:
    path, before, after = (
        change.replacement.path,
        change.replacement.before,
        change.replacement.after,
    )
    name = shown(path, context.workspace)
    if before is not None and not os.access(path, os.W_OK):
        raise ToolError(f"{name} is read-only.")
    require_no_marks(name, before or b"", after, context)
    notes = [syntax_note(path, name, before, after), _hard_link_note(path, name)]
    diff = unified_diff(name, lines_of(before or b""), lines_of(after))
    report = "\n".join([change.report, *filter(None, notes)])
    return ToolOutcome(report, view=change.view, diff=diff)


def _hard_link_note(path: Path, name: str) -> str | None:
    """Writing in place could reach a package manager's store, outside the workspace."""
    is_linked = path.exists() and path.stat().st_nlink > 1
    return f"Other hard links to {name} keep the old text." if is_linked else None


async def _make(
    changes: Sequence[FileChange], outcome: ToolOutcome, context: ToolContext
) -> ToolOutcome:
    # An approval can take minutes, and the user may edit a file meanwhile.
    for change in changes:
        path = change.replacement.path
        name = shown(path, context.workspace)
        now = read_file(path, name) if path.exists() else None
        if now != change.replacement.before or writable_path(change.given, context) != path:
            raise ToolError(STALE.format(name=name))
    recover_replacements(context.journals_folder)
    replace_files([change.replacement for change in changes], context.journals_folder)
    return outcome
