"""The turns that a session can go back to."""

from collections.abc import Sequence

from msgspec import Struct

from warmline.session.events import LoggedEvent, Note, Snapshot, UserMessage
from warmline.session.transcript import typed_text


class RewindPoint(Struct, frozen=True):
    events: int
    """How many events came before the turn."""
    prompt: str
    """As it was typed, without what was attached."""
    was_planning: bool = False
    """The message was sent in plan mode."""


def rewind_points(logged: Sequence[LoggedEvent]) -> list[RewindPoint]:
    points = []
    start, is_planning = None, False
    for index, event in enumerate(logged):
        if isinstance(event, Snapshot):
            start = index if event.before_turn else None
        elif isinstance(event, Note) and event.topic == "mode":
            is_planning = event.value == "plan"
        elif isinstance(event, UserMessage) and start is not None:
            points.append(RewindPoint(start, typed_text(event), is_planning))
            start = None
    return points
