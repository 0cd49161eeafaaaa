"""95% intervals for two policies that ran the same tasks. Pairing cancels how tasks differ."""

import math
import random
from collections.abc import Callable, Sequence
from statistics import NormalDist

from msgspec import Struct

FEWEST_TASKS = 10
"""With fewer, a bootstrap's interval is much too narrow."""
_RESAMPLES = 2_000
_TAIL = 0.025


class Estimate(Struct, frozen=True):
    value: float
    interval: tuple[float, float] | None = None
    """None where the tasks are too few to bound it."""


def bootstrapped(
    tasks: Sequence[Sequence[float]], statistic: Callable[..., float]
) -> Estimate | None:
    """`statistic` takes the sum of each column. None if it divides by zero on the tasks as run."""

    def of(sample: Sequence[Sequence[float]]) -> float | None:
        try:
            return statistic(*map(sum, zip(*sample, strict=True)))
        except ZeroDivisionError:
            return None

    if not tasks or (value := of(tasks)) is None:
        return None
    if len(tasks) < FEWEST_TASKS:
        return Estimate(value)
    # Seeded, so that the same results always give the same report.
    generator = random.Random(0)
    resampled = (of(generator.choices(tasks, k=len(tasks))) for _ in range(_RESAMPLES))
    values = sorted(each for each in resampled if each is not None)
    # A resample without a value could lie on either side, so it counts against both tails.
    outside = round(_RESAMPLES * _TAIL) - (_RESAMPLES - len(values))
    return Estimate(value, (values[outside], values[-1 - outside]) if outside >= 0 else None)


def share_gained(gained: int, lost: int, tasks: int) -> Estimate | None:
    """The change in the share of tasks that pass, by Bonett and Price's adjusted Wald interval.

    A bootstrap would claim certainty whenever the policies agreed on every task.
    """
    if not tasks:
        return None
    value = (gained - lost) / tasks
    if tasks < FEWEST_TASKS:
        return Estimate(value)
    up, down = (gained + 1) / (tasks + 2), (lost + 1) / (tasks + 2)
    error = math.sqrt((up + down - (up - down) ** 2) / (tasks + 2))
    margin = NormalDist().inv_cdf(1 - _TAIL) * error
    return Estimate(value, (max(up - down - margin, -1), min(up - down + margin, 1)))
