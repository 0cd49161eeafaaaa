"""Each model's rules and prices, remembered by day, and what a call cost at them."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import TypeAlias

from warmline.cache.price_list import PRICE_PERIOD, tariff_for
from warmline.cache.prices import Rates, Tariff
from warmline.cache.rules import Rules, rules_for
from warmline.profiler.transcripts.calls import BilledCall
from warmline.wire.messages import Json

# A peak or off-peak window lasts at least this long, so a few probes show that a day has none.
_SHORTEST_WINDOW = 3 * 3600
_DAY = 86_400
_START = itemgetter(0)

DayPrices: TypeAlias = dict[str, dict[int, list[tuple[int, Tariff | None]]]]
"""By model and UTC day: each tariff, with the second of the day from which it holds."""


class Pricing:
    """`overrides` is the user's `[models]` table. A `known` day spares loading the price list."""

    def __init__(
        self, overrides: Mapping[str, Json] | None = None, known: DayPrices | None = None
    ) -> None:
        self.rules = cache(lambda model: rules_for(model, overrides))
        self._tariff = cache(self._find_tariff)
        self.known = known or {}
        self.learned: DayPrices = {}

    def rates(self, call: BilledCall) -> Rates | None:
        """None means unpriced, never free."""
        if (tariff := self._tariff(call.model, call.at // PRICE_PERIOD, call.tier)) is None:
            return None
        if call.summed:
            return tariff.tiers[-1 if call.summed.long_context else 0][1]
        return tariff.rates((call.passes.last if call.passes else call.usage).prompt)

    def is_flat(
        self, call: BilledCall, times: tuple[float, float], prompts: tuple[int, int]
    ) -> bool:
        """Whether all calls like this one pay the same rates, within these two ranges."""
        model, tier, (shortest, longest) = call.model, call.tier, prompts
        periods = range(int(times[0] // PRICE_PERIOD), int(times[1] // PRICE_PERIOD) + 1)
        tariff, *others = [self._tariff(model, period, tier) for period in periods]
        if others.count(tariff) < len(others):
            return False
        return not tariff or bool(call.summed) or tariff.rates(shortest) is tariff.rates(longest)

    def remember(self, prices: DayPrices) -> None:
        for model, days in prices.items():
            self.known.setdefault(model, {}).update(days)

    def _find_tariff(self, model: str, period: float, tier: str | None) -> Tariff | None:
        if tier:
            return tariff_for(model, self.rules(model), period * PRICE_PERIOD, tier=tier)
        day, second = divmod(int(period) * PRICE_PERIOD, _DAY)
        tariffs = self.known.get(model, {}).get(day) or self._learn(model, day)
        return tariffs[bisect_right(tariffs, second, key=_START) - 1][1]

    def _learn(self, model: str, day: int) -> list[tuple[int, Tariff | None]]:
        rules: Rules = self.rules(model)

        def runs(step: int) -> list[tuple[int, Tariff | None]]:
            times = range(0, _DAY, step)
            groups = groupby(times, lambda second: tariff_for(model, rules, day * _DAY + second))
            return [(next(seconds), tariff) for tariff, seconds in groups]

        tariffs = runs(_SHORTEST_WINDOW)
        if len(tariffs) > 1:
            tariffs = runs(PRICE_PERIOD)
        self.learned.setdefault(model, {})[day] = tariffs
        self.remember({model: {day: tariffs}})
        return tariffs
