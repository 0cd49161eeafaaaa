"""Works out what going back to an earlier turn would undo."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from warmline.agent.rewind.snapshots import Snapshots
from warmline.session.events import LoggedEvent, Snapshot, ToolFinished, UserMessage
from warmline.session.transcript import typed_text
from warmline.tools.paths import shown


class RewindPoint(Struct, frozen=True):
    events: int
    """How many events came before the turn."""
    prompt: str
    """As it was typed, without what was attached."""


class FileRewind(Struct, frozen=True):
    tree: str
    now: str
    paths: list[str]
    """Those that changed while the agent was at work. All others are left as they are."""
    also_edited: list[str]
    """Those among them that changed between turns too, which only the user can have done."""
    beyond_reach: list[str]
    """Files that the agent edited and no snapshot holds: ignored, or outside the repository."""


def rewind_points(logged: Sequence[LoggedEvent]) -> list[RewindPoint]:
    points = []
    start = None
    for index, event in enumerate(logged):
        if isinstance(event, Snapshot):
            start = index if event.before_turn else None
        elif isinstance(event, UserMessage) and start is not None:
            points.append(RewindPoint(start, typed_text(event)))
            start = None
    return points


async def file_rewind(snapshots: Snapshots, undone: Sequence[LoggedEvent]) -> FileRewind | None:
    taken = [event for event in undone if isinstance(event, Snapshot)]
    if not taken or not all(snapshot.tree for snapshot in taken):
        return None
    now = await snapshots.take()
    by_agent: set[str] = set()
    by_user: set[str] = set()
    for earlier, later in pairwise([*taken, Snapshot(now, before_turn=True)]):
        changed = await snapshots.changed(earlier.tree, later.tree)
        if earlier.before_turn:
            by_agent |= changed
        # After a crash a turn has no closing snapshot, and the changes could be anyone's.
        if later.before_turn:
            by_user |= changed
    paths = by_agent & await snapshots.changed(taken[0].tree, now)
    finished = (event for event in undone if isinstance(event, ToolFinished))
    edited = {shown(Path(e.view.path), snapshots.root) for e in finished if e.view and e.diff}
    beyond = edited - by_agent - await snapshots.files()
    return FileRewind(taken[0].tree, now, sorted(paths), sorted(paths & by_user), sorted(beyond))
