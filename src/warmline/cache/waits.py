"""A role's past waits, and what they say about the one under way.

A wait lasts from the start of one step's request to the start of the next, because that is the
gap that the cache sees.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

WaitKind: TypeAlias = Literal["tool", "job", "subagent", "approval", "user", "reply"]

# Lengths are counted in buckets that each end 9% after the last, from one second to twelve days.
# So a record stays small, and no number of short waits can push a long one out.
_BUCKETS_PER_DOUBLING = 8
_LAST_BUCKET = 160
# Past this many waits every count is halved, so that old habits fade.
_MOST_WAITS = 50_000

_Amount = Annotated[float, Meta(ge=0)]
_Counts: TypeAlias = dict[Annotated[int, Meta(ge=0, le=_LAST_BUCKET)], _Amount]


class Wait(Struct, frozen=True):
    kind: WaitKind
    seconds: float
    returned: bool = True
    """False where the session was closed after `seconds`, which may be infinite."""
    tokens: int = 0
    """The prompt of the request before the wait."""
    added: int = 0
    """The part of that prompt that was new, whether or not the rest was still cached."""


class Lengths(Struct, frozen=True, dict=True, omit_defaults=True):
    """How long the waits of one kind were."""

    returned: _Counts = {}
    abandoned: _Counts = {}

    def returning_after(self, seconds: float) -> float:
        """How many came back, but later than this."""
        return _beyond(self._returned_tail, seconds)

    def waiting_at(self, seconds: float) -> float:
        """How many were still going on, whether or not they ever came back."""
        return _beyond(self._whole_tail, seconds)

    @cached_property
    def _returned_tail(self) -> list[float]:
        return _tail(self.returned)

    @cached_property
    def _whole_tail(self) -> list[float]:
        return _tail(self.returned, self.abandoned)


class WaitHistory(Struct, frozen=True, omit_defaults=True):
    kinds: dict[WaitKind, Lengths] = {}
    tokens: _Amount = 0
    added: _Amount = 0
    """The sums of those two fields over the waits."""

    @property
    def count(self) -> float:
        return sum(lengths.waiting_at(0) for lengths in self.kinds.values())

    def of(self, kind: WaitKind) -> Lengths:
        return self.kinds.get(kind, _NO_LENGTHS)

    def adding(self, waits: Iterable[Wait]) -> "WaitHistory":
        scale = 0.5 if self.count > _MOST_WAITS else 1
        tokens, added = self.tokens * scale, self.added * scale
        new: defaultdict[tuple[WaitKind, bool], Counter[int]] = defaultdict(Counter)
        for wait in waits:
            new[wait.kind, wait.returned][int(_position(wait.seconds))] += 1
            tokens += wait.tokens
            added += wait.added
        kinds = {
            kind: Lengths(
                _merged(self.of(kind).returned, scale, new[kind, True]),
                _merged(self.of(kind).abandoned, scale, new[kind, False]),
            )
            for kind in sorted({*self.kinds, *(kind for kind, _ in new)})
        }
        return WaitHistory(kinds, tokens, added)


_NO_LENGTHS = Lengths()


def _position(seconds: float) -> float:
    """The bucket, and after the point how far into it."""
    return min(math.log2(seconds) * _BUCKETS_PER_DOUBLING, _LAST_BUCKET) if seconds > 1 else 0


def _merged(old: _Counts, scale: float, new: Counter[int]) -> _Counts:
    return {bucket: old.get(bucket, 0) * scale + new[bucket] for bucket in sorted({*old, *new})}


def _tail(*counts: Mapping[int, float]) -> list[float]:
    """For each bucket, the count in it and in all later ones."""
    buckets = reversed(range(_LAST_BUCKET + 2))
    return list(accumulate(sum(each.get(at, 0) for each in counts) for at in buckets))[::-1]


def _beyond(tail: list[float], seconds: float) -> float:
    position = _position(seconds)
    bucket = int(position)
    return tail[bucket] - (tail[bucket] - tail[bucket + 1]) * (position - bucket)
