"""The cache and the prices that a session is replayed on, and what its recorded run was billed."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.policy import assumed_rates
from warmline.cache.prices import Rates
from warmline.cache.rules import Rules
from warmline.profiler.audit.pricing import Pricing
from warmline.profiler.transcripts.calls import BilledCall


class Billed(Struct, frozen=True):
    """Billed tokens at list prices, in dollars."""

    input: float
    output: float


def own_cache(calls: Sequence[BilledCall], pricing: Pricing) -> tuple[Rules, Rates]:
    """That of the model which made most of the calls, priced in its input tokens."""
    model = Counter(call.model for call in calls).most_common(1)[0][0]
    rules = pricing.rules(model)
    rates = pricing.rates(next(call for call in calls if call.model == model))
    if rates is None or not rates.input:
        return rules, assumed_rates(rules)

    def multiple(price: float) -> float:
        return round(price / rates.input, 6)

    by_ttl = {ttl: multiple(price) for ttl, price in rates.writes_by_ttl.items()}
    return rules, Rates(
        1, multiple(rates.output), multiple(rates.read), multiple(rates.write), by_ttl
    )


def input_price(calls: Sequence[BilledCall], pricing: Pricing) -> float | None:
    """Dollars a token, averaged over the billed prompts. None if any call is unpriced."""
    dollars = tokens = 0.0
    for call in calls:
        if (rates := pricing.rates(call)) is None:
            return None
        weight = call.usage.prompt or 1
        dollars, tokens = dollars + weight * rates.input, tokens + weight
    return dollars / tokens


def billed_for(calls: Iterable[BilledCall], pricing: Pricing) -> Billed | None:
    """Of the calls that have a price. None if none has."""
    priced = [(call, rates) for call in calls if (rates := pricing.rates(call))]
    if not priced:
        return None
    return Billed(
        sum(_input_dollars(call, rates) for call, rates in priced),
        sum(call.usage.output * rates.output for call, rates in priced),
    )


def _input_dollars(call: BilledCall, rates: Rates) -> float:
    writes = call.usage.writes_by_ttl or {call.ttl or "": call.usage.cache_write}
    return rates.cost(replace(call.usage, output=0, writes_by_ttl=writes))
