"""The thresholds at which a session folds, with a cold cache and with a warm one."""

from typing import Literal, TypeAlias

from msgspec import Struct

from warmline.cache.prices import Rates

FoldSetting: TypeAlias = Literal["off", "cold", "auto"]

# Both were chosen in a replay of real sessions. `make bench-sessions` scores them.
_LEAST_COLD_TOKENS = 20_000
_REWRITES_CARRIED = 1.5


class FoldEstimate(Struct, frozen=True):
    """What folding now would do, in tokens."""

    removed: int = 0
    rewritten: int = 0
    """All that would follow the head."""
    carried: int = 0
    """The removable tokens of every request since the last fold, summed."""


def folds_when_expired(setting: FoldSetting, estimate: FoldEstimate) -> bool:
    """An expired cache is written again anyway, so a fold then costs nothing."""
    least = {"cold": _LEAST_COLD_TOKENS, "auto": 1}.get(setting)
    return least is not None and estimate.removed >= least


def folds_while_warm(
    setting: FoldSetting, estimate: FoldEstimate, rates: Rates, ttl: str | None
) -> bool:
    """Nobody knows how long a session will last, so what carrying has cost stands for the rest."""
    rewrite = rates.miss(estimate.rewritten, ttl)
    carrying = estimate.carried * rates.read
    return setting == "auto" and estimate.removed > 0 and carrying >= _REWRITES_CARRIED * rewrite
