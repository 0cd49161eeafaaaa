"""The choice behind `ttl = "auto"`: which lifetime would have been cheapest for a role's waits."""

from warmline.cache.policy import assumed_rates, break_even_pings, ping_interval
from warmline.cache.prices import Rates
from warmline.cache.rules import Rules
from warmline.cache.waits import Lengths, WaitHistory

# About one short session. Fewer waits say little about how often a long one comes.
_ENOUGH_WAITS = 20
# The share of a prompt that is new, where the waits came without sizes. From the public traces.
_USUAL_NEW_SHARE = 0.05
# The share of a history that is left to write after a fold. From a replay of real sessions.
_USUAL_FOLDED_SHARE = 0.3


def choose_ttl(
    history: WaitHistory,
    rules: Rules,
    rates: Rates | None,
    keepalive_allowed: bool,
    *,
    folds: bool = False,
) -> str | None:
    """One of the lifetimes on sale, or None where the route sells none.

    `folds` says that an expired history is folded before it is written again.
    Where a thinking setting leaves no safe keep-alive, pass rules with `keepalive` false.
    """
    on_sale = list(rules.lifetimes)
    if len(on_sale) < 2:
        return rules.default_ttl
    if history.count < _ENOUGH_WAITS:
        lacks_form = keepalive_allowed and not rules.keepalive
        return max(on_sale, key=lambda ttl: rules.seconds(ttl) or 0) if lacks_form else on_sale[0]
    known = rates or assumed_rates(rules)
    can_ping = keepalive_allowed and rules.keepalive
    rewritten = _USUAL_FOLDED_SHARE if folds else 1
    return min(on_sale, key=lambda ttl: _cost(history, rules, known, ttl, can_ping, rewritten))


def _cost(
    history: WaitHistory, rules: Rules, rates: Rates, ttl: str, can_ping: bool, rewritten: float
) -> float:
    """What the lifetime changes, for a context of one token: writes, keep-alives and misses."""
    lifetime = rules.seconds(ttl)
    assert lifetime
    new_share = history.added / history.tokens if history.tokens else _USUAL_NEW_SHARE
    most_pings = break_even_pings(rates, ttl) if can_ping else 0
    miss = max(rewritten * rates.write_for(ttl) - rates.read, 0)
    waiting = sum(
        _cheapest_waiting(lengths, lifetime, most_pings, rates.read, miss)
        for lengths in history.groups
    )
    return history.count * new_share * rates.write_for(ttl) + waiting


def _cheapest_waiting(
    lengths: Lengths, lifetime: float, most_pings: int, ping: float, miss: float
) -> float:
    interval = ping_interval(lifetime)
    cheapest = lengths.returning_after(lifetime) * miss
    sent = 0.0
    for count in range(1, most_pings + 1):
        sent += lengths.waiting_at(count * interval)
        late = lengths.returning_after(count * interval + lifetime)
        cheapest = min(cheapest, sent * ping + late * miss)
    return cheapest
