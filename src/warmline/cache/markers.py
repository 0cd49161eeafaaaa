"""Chooses the turns whose ends carry a cache marker. The encoder marks the two tiers itself."""

from collections.abc import Sequence

from warmline.wire.messages import Turn, UserTurn
from warmline.wire.request import Capabilities


def marked_turns(
    turns: Sequence[Turn], last_answered: int | None, capabilities: Capabilities
) -> frozenset[int]:
    """`last_answered` is the turn that ended the last request known to have been cached."""
    match capabilities.markers:
        case "cache_control":
            # Four markers at most: the tiers, the tail, and the last entry. A marker looks back
            # only twenty blocks, so after a wide step the tail alone would not find that entry.
            tail = len(turns) - 1
            return frozenset({tail} if last_answered is None else {last_answered, tail})
        case "breakpoint":
            # Only marked places are looked up, and any number is allowed, so none is ever removed.
            return frozenset(i for i, turn in enumerate(turns) if isinstance(turn, UserTurn))
        case "none":
            return frozenset()
