"""List prices, from the user's override or from genai-prices.

That library takes half a second to load, so it is imported on first use.
"""

from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from warmline.cache.prices import Prices, Rates, Tariff
from warmline.cache.rules import Rules, rules_for, standard_name, vendor_name, with_base_model

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_MILLION = 1_000_000
# Time-of-day prices change on the hour or the half hour.
PRICE_PERIOD = 1800


def tariff_for(model: str, rules: Rules, at: float, *, tier: str | None = None) -> Tariff | None:
    """The prices of `PROVIDER/NAME` at a time. None means unpriced, never free.

    `tier` is such as fast, priority or batch; one that the list lacks on that day is unpriced.
    A user's own prices hold in any.
    """
    if rules.prices:
        return Tariff(((0, _rates(rules.prices, rules, _MILLION)),))
    if not rules.price_list:
        return None
    actual = with_base_model(model, rules.base_model)
    tiers = _listed(rules.price_list, actual, at - at % PRICE_PERIOD, tier)
    tokens = _MILLION / rules.price_multiple
    rates = tuple((start, _rates(prices, rules, tokens)) for start, prices in tiers.items())
    return Tariff(rates) if rates else None


def listed_window(model: str, rules: Rules) -> int | None:
    """The context window in genai-prices, where neither the table nor the user states one."""
    actual = with_base_model(model, rules.base_model)
    listed = rules.window_is_assumed and rules.price_list and _find(rules.price_list, actual)
    return listed.context_window if listed else None


def listed_names(price_list: str) -> list[str]:
    """The models that have a price, and are not retired."""
    from genai_prices.data_snapshot import get_snapshot

    models = (m for each in get_snapshot().providers if each.id == price_list for m in each.models)
    return [model.id for model in models if not model.deprecated]


def load_price_list() -> None:
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()


def _rates(prices: Prices, rules: Rules, tokens: float) -> Rates:
    """`tokens` is how many each of the prices buys."""
    base = prices.input / tokens
    # From the rules table, because genai-prices bills OpenAI's 12h writes as 30m ones.
    by_ttl = {ttl: base * multiple for ttl, multiple in rules.lifetimes.items()}
    default_ttl = rules.default_ttl or ""
    if prices.cache_write is not None:
        by_ttl[default_ttl] = prices.cache_write / tokens
    return Rates(
        input=base,
        output=prices.output / tokens,
        read=base if prices.cache_read is None else prices.cache_read / tokens,
        write=by_ttl.get(default_ttl, base),
        writes_by_ttl=by_ttl,
    )


@lru_cache(maxsize=1024)
def _find(price_list: str, model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    for spelling in (model, standard_name(model)):
        with suppress(LookupError):
            name = spelling.partition("/")[2]
            return get_snapshot().find_provider_model(name, None, price_list, None)[1]
    # A cloud's list may lag behind its vendor's, or not know a plain name.
    vendor = vendor_name(model)
    is_resold = vendor.partition("/")[0] != model.lower().partition("/")[0]
    vendor_list = rules_for(vendor).price_list if is_resold else None
    return _find(vendor_list, vendor) if vendor_list else None


@lru_cache(maxsize=4096)
def _listed(price_list: str, name: str, at: float, tier: str | None) -> dict[int, Prices]:
    from genai_prices.types import TieredPrices

    if (model := _find(price_list, name)) is None:
        return {}
    moment = datetime.fromtimestamp(at, UTC)
    variants = [
        each.when
        for each in model.price_variants or ()
        if [*each.when.values()] == [tier]
        and (not each.constraint or each.constraint.active(moment))
    ]
    if tier and not variants:
        return {}
    listed = model.get_prices(moment, variants[0] if variants else None)

    def price(field: str, start: int) -> float | None:
        value = getattr(listed, f"{field}_mtok")
        if isinstance(value, TieredPrices):
            reached = [each.price for each in value.tiers if each.start <= start]
            value = reached[-1] if reached else value.base
        return None if value is None else float(value)

    if listed.input_mtok is None:
        return {}
    tiered = listed.input_mtok.tiers if isinstance(listed.input_mtok, TieredPrices) else []
    return {
        start: Prices(
            input=price("input", start) or 0,
            output=price("output", start) or 0,
            cache_read=price("cache_read", start),
            cache_write=price("cache_write", start),
        )
        for start in [0, *(each.start for each in tiered)]
    }
