"""A role's past waits, and what they say about the one under way.

A wait lasts from the start of one step's request to the start of the next, because that is the
gap that the cache sees.
"""

import math
from bisect import bisect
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
# Waits are also kept apart by the size of the context: in the public traces, a large one is left
# for good more often. Waits at other sizes still count a little, for when there are few.
_SIZE_LIMITS = (64_000, 128_000, 256_000)
_WEIGHT_OF_OTHER_SIZES = 0.1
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
    reused: float = 1
    """The share of that prompt that the next request began with. Keeping the rest was useless."""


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


class WaitHistory(Struct, frozen=True, dict=True, omit_defaults=True):
    kinds: dict[WaitKind, dict[int, Lengths]] = {}
    """By kind, then by class of context size."""
    tokens: _Amount = 0
    added: _Amount = 0
    """The sums of those two fields over the waits."""

    @property
    def groups(self) -> list[Lengths]:
        return [lengths for sizes in self.kinds.values() for lengths in sizes.values()]

    @property
    def count(self) -> float:
        return sum(lengths.waiting_at(0) for lengths in self.groups)

    def like(self, kind: WaitKind, tokens: int) -> Lengths:
        """The waits of this kind, weighted towards those at this size of context."""
        size = bisect(_SIZE_LIMITS, tokens)
        if (kind, size) not in self._blends:
            self._blends[kind, size] = _blend(
                (lengths, 1 if its_size == size else _WEIGHT_OF_OTHER_SIZES)
                for its_size, lengths in self.kinds.get(kind, {}).items()
            )
        return self._blends[kind, size]

    def adding(self, waits: Iterable[Wait]) -> "WaitHistory":
        scale = 0.5 if self.count > _MOST_WAITS else 1
        tokens, added = self.tokens * scale, self.added * scale
        kinds = {
            kind: {size: _blend([(lengths, scale)]) for size, lengths in sizes.items()}
            for kind, sizes in self.kinds.items()
        }
        for wait in waits:
            sizes = kinds.setdefault(wait.kind, {})
            _count_in(sizes.setdefault(bisect(_SIZE_LIMITS, wait.tokens), Lengths()), wait)
            tokens += wait.tokens
            added += wait.added
        return WaitHistory(kinds, tokens, added)

    @cached_property
    def _blends(self) -> dict[tuple[WaitKind, int], Lengths]:
        return {}


def _count_in(lengths: Lengths, wait: Wait) -> None:
    bucket = int(_position(wait.seconds))
    useful = round(min(max(wait.reused, 0), 1), 2) if wait.returned else 0
    for counts, share in (lengths.returned, useful), (lengths.abandoned, 1 - useful):
        if share:
            counts[bucket] = round(counts.get(bucket, 0) + share, 2)


def _blend(parts: Iterable[tuple[Lengths, float]]) -> Lengths:
    blend = Lengths()
    for part, weight in parts:
        for total, counts in (blend.returned, part.returned), (blend.abandoned, part.abandoned):
            for bucket, count in counts.items():
                total[bucket] = total.get(bucket, 0) + count * weight
    return blend


def _position(seconds: float) -> float:
    """The bucket, and after the point how far into it."""
    return min(math.log2(seconds) * _BUCKETS_PER_DOUBLING, _LAST_BUCKET) if seconds > 1 else 0


def _tail(*counts: Mapping[int, float]) -> list[float]:
    """For each bucket, the count in it and in all later ones."""
    buckets = reversed(range(_LAST_BUCKET + 2))
    return list(accumulate(sum(each.get(at, 0) for each in counts) for at in buckets))[::-1]


def _beyond(tail: list[float], seconds: float) -> float:
    position = _position(seconds)
    bucket = int(position)
    return tail[bucket] - (tail[bucket] - tail[bucket + 1]) * (position - bucket)
