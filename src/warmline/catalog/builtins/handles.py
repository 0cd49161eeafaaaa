"""Restores the exact text behind a fold's handle, from the log."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from warmline.admission.calls import arguments_of
from warmline.session.events import FileView, LoggedEvent, Note, Replied, ToolFinished
from warmline.tools.base import ToolError, ToolOutcome
from warmline.tools.paths import read_file
from warmline.wire.messages import AssistantTurn, ToolCall
from warmline.wire.prompt import digest

# A call's line in the fold shows about this much of its arguments.
_SHORT_ARGUMENTS = 90


def restore(logged: Sequence[LoggedEvent], handle: int) -> ToolOutcome:
    event = logged[handle] if 0 <= handle < len(logged) else None
    if isinstance(event, Note):
        return ToolOutcome(event.text, recalled=handle)
    if not isinstance(event, ToolFinished):
        raise ToolError(f"There is no handle {handle}. Give the N of a folded line's [#N].")
    call, parts = _call_of(logged[:handle], event), [event.full_text]
    if call.name in ("edit", "write") or len(call.arguments) > _SHORT_ARGUMENTS:
        parts[:0] = [*_spelled_out(arguments_of(call)), "Result:"]
    # The text counts as seen again only while it is still what the file holds.
    view = event.view if event.view and event.view.text is not None else None
    if view and not _is_current(view):
        parts, view = [*parts, "[The file has changed since. Read it for its present text.]"], None
    return ToolOutcome("\n".join(parts), images=event.result.images, view=view, recalled=handle)


def _call_of(earlier: Sequence[LoggedEvent], finished: ToolFinished) -> ToolCall:
    replies = (each for each in reversed(earlier) if isinstance(each, Replied))
    reply = next(each for each in replies if each.purpose == "step")
    calls = AssistantTurn(reply.parts).calls
    return next(call for call in calls if call.id == finished.result.call_id)


def _spelled_out(value: object, name: str = "arguments") -> Iterator[str]:
    """Not as JSON, whose escapes an edit could not quote."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _spelled_out(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from _spelled_out(inner, name)
    else:
        yield f"<{name}>{value}</{name}>"


def _is_current(view: FileView) -> bool:
    with suppress(ToolError, OSError):
        return digest(read_file(Path(view.path), view.path)) == view.digest
    return False
