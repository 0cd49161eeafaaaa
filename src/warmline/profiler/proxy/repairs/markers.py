"""The `markers` repair: adds those that are missing or out of reach. It needs no memory."""

import re

from msgspec.structs import replace

from warmline.profiler.proxy.repairs.item_editor import ItemEditor
from warmline.profiler.proxy.repairs.parts import (
    Items,
    Parts,
    blocks_of,
    is_reply,
    markers_of,
    tokens_in,
)

_MOST_MARKERS = 4
# A client that moves its markers, or places several, leaves a short tail unmarked on purpose.
_SHORT_TAIL_TOKENS = 1024
_ONE_OFF = re.compile(rb"\b(?:title|summary|summari[sz](?:e|ation))\b", re.IGNORECASE)


def add_markers(parts: Parts, editor: ItemEditor, automatic: str | None) -> Parts:
    """`automatic` is the lifetime of a top-level marker, which stands on the last block.

    The client's own markers all stay, so a request that already has four gets none.
    """
    rules = editor.rules
    if rules.caching != "markers" or not parts.turns or _is_one_off(parts):
        return parts
    head, turns = (*parts.tools, *parts.system), list(parts.turns)
    last, previous = len(turns) - 1, _previous_end(parts.turns)
    recent = _marked_turns(turns, max(previous, 0)) + ([] if automatic is None else [last])
    marked = recent or _marked_turns(turns, 0)
    is_deliberate = recent or len(marked) > 1
    uncovered = sum(map(tokens_in, turns[marked[-1] + 1 :])) if marked else 0
    wanted = [] if is_deliberate and uncovered < _SHORT_TAIL_TOKENS else [last]
    reach = sum(
        1 for turn in turns[previous + 1 : min([*recent, last]) + 1] for _ in blocks_of(turn)
    )
    if previous >= 0 and reach >= rules.look_back:
        wanted.append(previous)
    if not wanted:
        return parts
    room = _MOST_MARKERS - len(markers_of(parts.items())) - (automatic is not None)
    for at in wanted[: max(room, 0)]:
        turns[at] = editor.with_marker(turns[at], _lifetime(turns[at + 1 :], automatic))
    system = parts.system
    if room > len(wanted) and not markers_of(head):
        # It costs nothing under a later marker, and lets conversations share their head.
        system = editor.with_marker(system, _lifetime(turns, automatic))
    return replace(parts, system=system, turns=tuple(turns))


def _marked_turns(turns: list[Items], start: int) -> list[int]:
    """A turn is listed once for each of its markers."""
    return [at for at in range(start, len(turns)) for item in turns[at] for _ in item.markers]


def _previous_end(turns: tuple[Items, ...]) -> int:
    """The turn before the model's latest reply, where the last request ended. -1 if none."""
    at = len(turns) - 1
    while at >= 0 and not is_reply(turns[at]):
        at -= 1
    while at >= 0 and is_reply(turns[at]):
        at -= 1
    return at


def _lifetime(later: list[Items], automatic: str | None) -> str:
    """That of the next marker, since a longer lifetime may not come after a shorter one."""
    return next((ttl for turn in later for ttl in markers_of(turn)), automatic or "")


def _is_one_off(parts: Parts) -> bool:
    """A request for a title or a summary is never continued, so to cache it only costs more."""
    if parts.tools or any(map(is_reply, parts.turns)):
        return False
    return any(_ONE_OFF.search(block.content[:300]) for block in blocks_of(parts.system))
