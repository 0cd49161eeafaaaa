"""Chooses the turns whose ends carry a cache marker. The encoder marks the two tiers itself."""

from collections.abc import Sequence

from warmline.wire.messages import Turn, UserTurn
from warmline.wire.request import Capabilities


def marked_turns(
    turns: Sequence[Turn], last_entry: int | None, capabilities: Capabilities, look_back: int
) -> frozenset[int]:
    """`last_entry` is the turn that ended the last request known to have been cached."""
    match capabilities.markers:
        case "cache_control":
            # Four markers at most: the two tiers, the tail, and a bridge to the last entry.
            tail = len(turns) - 1
            if last_entry is None or last_entry >= tail:
                return frozenset({tail})
            return frozenset({_bridge(turns, last_entry, look_back), tail})
        case "breakpoint":
            # Only marked places are looked up, and any number is allowed, so none is ever removed.
            return frozenset(i for i, turn in enumerate(turns) if isinstance(turn, UserTurn))
        case "none":
            return frozenset()


def _bridge(turns: Sequence[Turn], last_entry: int, look_back: int) -> int:
    """A marker finds only entries a few blocks back, so after a wide step the tail finds none.

    Usually the bridge is the last entry itself. It moves up to the latest earlier turn that still
    reaches it, which is where an interrupted request ended, or where sibling forks part ways.
    """
    entry_turn = turns[last_entry]
    # An effort switch may stand after its turn's marker.
    bridge, distance = last_entry, int(isinstance(entry_turn, UserTurn) and bool(entry_turn.effort))
    for index in range(last_entry + 1, len(turns) - 1):
        turn = turns[index]
        distance += _blocks(turn)
        if distance >= look_back:
            break
        if isinstance(turn, UserTurn):
            bridge = index
    return bridge


def _blocks(turn: Turn) -> int:
    # Some routes count a run of calls as one block. Counting each is right for all of them.
    if isinstance(turn, UserTurn):
        images = sum(len(result.images) for result in turn.results)
        return len(turn.results) + images + len(turn.content) + len(turn.tools) + bool(turn.effort)
    return len(turn.parts)
