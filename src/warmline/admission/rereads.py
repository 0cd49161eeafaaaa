"""What sessions of the first release have in place of pointers: a re-read gives what changed.

Their frozen head describes `read` so, and they keep to it.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from warmline.diffs import unified_diff
from warmline.session.events import FileView, ToolFinished

_FOR_FULL_TEXT = "Pass offset=1 for the full text."


def only_changes(finished: ToolFinished, name: str, earlier: Sequence[FileView]) -> ToolFinished:
    """`finished` is a read from the start of a file, and `earlier` the visible views of that."""
    view, full = finished.view, finished.result.text
    if view is None or view.text is None or not (short := _changes(name, view, earlier)):
        return finished
    page_length = view.text.count("\n") + 1
    text = "\n".join([short, *full.split("\n")[page_length:]])
    if len(text) >= len(full):
        return finished
    added = tuple(line[1:] for line in short.split("\n")[3:] if line.startswith("+"))
    view = replace(view, text=None, lines=added)
    return replace(finished, result=replace(finished.result, text=text), view=view)


def _changes(name: str, now: FileView, earlier: Sequence[FileView]) -> str | None:
    """Always against one full text, so that the model never has to add diffs together."""
    views = [view for view in earlier if view.window == now.window]
    base = next((view.text for view in reversed(views) if view.text is not None), None)
    if base is None or now.text is None:
        return None
    # After an edit that something else undid, the file is not as the model last knew it.
    if views[-1].digest == earlier[-1].digest == now.digest:
        return f"{name} is unchanged since you last read or wrote it. {_FOR_FULL_TEXT}"
    if diff := unified_diff(name, base.split("\n"), now.text.split("\n")):
        return f"{name} differs from the last full text that you saw. {_FOR_FULL_TEXT}\n{diff}"
    return f"These lines are unchanged from the last full text that you saw. {_FOR_FULL_TEXT}"
