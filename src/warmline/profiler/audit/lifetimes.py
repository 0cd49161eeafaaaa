"""Judges whether another cache lifetime is clearly cheaper. `audit` and `tune` both ask this."""

import math
import random
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

Pair: TypeAlias = tuple[float, float]
"""One session's cost under the current lifetime, and under the other."""

# Resampling fewer sessions than this gives an interval that is far too narrow.
LEAST_SESSIONS = 8
# The replay is not exact enough to act on less.
LEAST_GAIN = 0.02
_RESAMPLES = 1000
# Past this many sessions resampling is slow, and the normal approximation is as good.
_MOST_TO_RESAMPLE = 150
# Which lifetime is cheaper depends on their keep-alives, and only `tune` replays those.
WITH_KEEPALIVES = ("pi", "omp", "warmline")
SHORT_AND_HOUR = ("5m", "1h")
# In seconds: waits that tell those two apart, even where replies are timed and not requests.
TELLING_WAITS = (600, 3600)
_LEAST_TELLING = 5


class Judgement(Struct, frozen=True):
    verdict: Literal["change", "cheapest", "too_close", "too_few"]
    difference: float
    """The other's cost against the current one's, as a share. Below zero is cheaper."""
    interval: tuple[float, float] | None = None
    """At 95%, over whole sessions, since the calls of one are not independent."""


def judge(pairs: Sequence[Pair]) -> Judgement:
    difference = _difference(pairs)
    if len(pairs) < LEAST_SESSIONS:
        return Judgement("too_few", difference)
    low, high = _interval(sorted(pairs), difference)
    if high < 0 and difference <= -LEAST_GAIN:
        return Judgement("change", difference, (low, high))
    return Judgement("cheapest" if low > 0 else "too_close", difference, (low, high))


def lasts_an_hour(waits: Counter[str], rewrites: Counter[str]) -> bool:
    """For a source that records no lifetime: whether most of the latest telling waits were read.

    Both count by day: the steps after such a wait, and those of them that rewrote the cache.
    """
    steps = lost = 0
    for day in sorted(waits, reverse=True):
        steps, lost = steps + waits[day], lost + rewrites[day]
        if steps >= _LEAST_TELLING:
            return 2 * lost < steps
    return False


def _interval(pairs: Sequence[Pair], difference: float) -> tuple[float, float]:
    if len(pairs) > _MOST_TO_RESAMPLE:
        residuals = (other - (1 + difference) * current for current, other in pairs)
        margin = 1.96 * math.hypot(*residuals) / (sum(current for current, _ in pairs) or 1)
        return difference - margin, difference + margin
    chance = random.Random(0)
    resampled = [_difference(chance.choices(pairs, k=len(pairs))) for _ in range(_RESAMPLES)]
    low, *_, high = statistics.quantiles(resampled, n=40)
    return low, high


def _difference(pairs: Sequence[Pair]) -> float:
    current, other = map(sum, zip(*pairs, strict=True))
    return other / current - 1 if current else 0
