"""The wait policy: do nothing, keep the cache alive, or write a checkpoint while it is warm.

The cache needs touching once an interval. At each of those moments some of the waits that got this
far go on, and some come back later to find it cold. Working back from the last keep-alive that
break-even and the cap allow gives the plan with the least expected cost; `decide` returns its
first step.
"""

import math
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache import prior
from warmline.cache.handoff import handoff_cost, writing_cost
from warmline.cache.prices import Rates
from warmline.cache.rules import Rules
from warmline.cache.waits import WaitHistory, WaitKind

Action: TypeAlias = Literal["nothing", "keepalive", "checkpoint"]

CERTAIN: frozenset[WaitKind] = frozenset({"tool", "job", "subagent", "reply"})
"""The waits that end by themselves. The others need a person."""

# Break-even comes first wherever a read costs 2% of a write or more. This bounds free reads.
_MOST_PINGS = 60
# The prior counts for this many recorded waits, among those that lasted as long as this one.
# It fades as long waits are recorded, but still decides alone where none has lasted so long.
_PRIOR_WEIGHT = 2
_PRIOR_HALVED_BY = 10


class Situation(Struct, frozen=True, kw_only=True):
    kind: WaitKind
    tokens: int
    """The size of the cached context."""
    rules: Rules
    ttl: str | None = None
    rates: Rates | None
    """None for an unpriced model, to which `cap` cannot apply: break-even bounds the count."""
    watched: bool = True
    """The agent sees its own work running. A trace shows only that a call was made, which may
    have awaited approval, or never been answered."""
    can_ping: bool
    """The role allows keep-alives, the route has a safe form, and none has missed in this wait."""
    checkpoint: Literal["off", "allowed", "written"] = "off"
    tokens_after: int = 0
    """The size of the prompt with a checkpoint swapped in."""
    tokens_folded: int | None = None
    """The size of the prompt after the fold that an expired cache would bring, if any."""
    waited: float = 0
    """Seconds since the start of the last step's request."""
    since_touch: float = 0
    """Seconds since the start of the last request that touched the cache, of whatever purpose."""
    pings: int = 0
    spent: float = 0
    """The keep-alives of this wait so far, and their dollars."""
    cap: float = math.inf
    history: WaitHistory = WaitHistory()

    @property
    def is_certain(self) -> bool:
        return self.watched and self.kind in CERTAIN


class Decision(Struct, frozen=True):
    action: Action
    reason: str
    at: float = 0
    """Seconds after the start of the last request that touched the cache. Ask again then."""


def ping_interval(lifetime: float) -> float:
    """Leaves a tenth of the lifetime for latency: at least two seconds, at most a third."""
    return lifetime - min(max(lifetime / 10, 2), lifetime / 3)


def assumed_rates(rules: Rules) -> Rates:
    """For an unpriced model, in units of one input token: the commonest multiples."""
    write = next(iter(rules.lifetimes.values()), 1.0)
    return Rates(input=1, output=5, read=0.1, write=write, writes_by_ttl=rules.lifetimes)


def break_even_pings(rates: Rates, ttl: str | None = None) -> int:
    """How many keep-alives cost no more than the one miss that they can prevent."""
    if rates.miss(1, ttl) <= 0:
        return 0
    ratio = rates.miss(1, ttl) / rates.read if rates.read else math.inf
    return int(round(min(ratio, _MOST_PINGS), 6))


def decide(situation: Situation) -> Decision:
    lifetime = situation.rules.seconds(situation.ttl)
    rates = situation.rates or assumed_rates(situation.rules)
    if lifetime is None:
        return Decision("nothing", "this cache does not expire")
    if situation.tokens < max(situation.rules.min_tokens, 1):
        return Decision("nothing", "the context is too short to be cached")
    if rates.miss(1, situation.ttl) <= 0:
        return Decision("nothing", "reading the cache costs as much as writing it")
    interval = ping_interval(lifetime)
    # With three quarters of the margin gone, a request might arrive too late and pay for a write.
    if situation.since_touch >= lifetime - (lifetime - interval) / 4:
        return Decision("nothing", "the cache has expired")

    pings, limit = _pings_left(situation, rates)
    outlook = _outlook(situation, lifetime, pings + 2)
    action = _first_step(situation, rates, outlook)
    if action == "checkpoint" and situation.kind in CERTAIN:
        # Work that is under way keeps its whole history for as long as that pays.
        lossless = _first_step(replace(situation, checkpoint="off"), rates, outlook)
        action = "keepalive" if lossless == "keepalive" else action
    if action == "checkpoint":
        return Decision(action, "a checkpoint now costs less than a cold return", interval)
    if action == "keepalive":
        likelihood = "certain" if situation.is_certain else "likely"
        return Decision(action, f"a return is {likelihood}", interval)
    if situation.checkpoint == "written":
        return Decision(action, "a checkpoint is ready")
    return Decision(action, "a return in time is unlikely" if pings else limit)


def _pings_left(situation: Situation, rates: Rates) -> tuple[int, str]:
    """How many more keep-alives this wait may send, and what stops them."""
    if not situation.can_ping:
        return 0, "keep-alives are off"
    left = max(break_even_pings(rates, situation.ttl) - situation.pings, 0)
    price = situation.tokens * rates.read
    budget = max(situation.cap - situation.spent, 0)
    if situation.rates and left * price > budget:
        return int(budget / price), "keep-alives have reached the cap for one wait"
    return left, "more keep-alives would cost more than a rewrite"


class _Moment(Struct, frozen=True):
    """A time at which the cache needs touching, in numbers of waits like this one."""

    waiting: float
    late: float
    """Those that come back to a cold cache if it is left alone from here on."""


def _outlook(situation: Situation, lifetime: float, moments: int) -> list[_Moment]:
    """The recorded waits of this kind and the prior, together."""
    lengths = situation.history.like(situation.kind, situation.tokens)
    interval = ping_interval(lifetime)
    last_touch = max(situation.waited - situation.since_touch, 0)
    weight = _PRIOR_WEIGHT / (1 + lengths.waiting_at(interval) / _PRIOR_HALVED_BY)
    outlook = []
    for step in range(moments):
        touch = last_touch + step * interval
        waiting, late = _prior(situation, lifetime, last_touch, step)
        outlook.append(
            _Moment(
                lengths.waiting_at(touch + interval) + weight * waiting,
                lengths.returning_after(touch + lifetime) + weight * late,
            )
        )
    return outlook


def _prior(
    situation: Situation, lifetime: float, last_touch: float, ahead: int
) -> tuple[float, float]:
    """Of the waits that have lasted this long: the shares that last `ahead` more intervals, and
    that come back after the cache has then expired.
    """
    if situation.is_certain:
        # Always as likely as not to end within the next interval, so only a limit stops the pings.
        return 0.5**ahead, 0.5**ahead
    tail = prior.AFTER_ANSWER if situation.kind == "user" else prior.AFTER_CALL
    interval = ping_interval(lifetime)
    speed = max(prior.INTERVAL / interval, 1)
    now = tail.gone + tail.away((last_touch + interval) * speed)
    then = (last_touch + (ahead + 1) * interval) * speed
    margin = lifetime - interval if speed == 1 else 0
    return (tail.gone + tail.away(then)) / now, tail.away(then + margin) / now


def _first_step(situation: Situation, rates: Rates, outlook: list[_Moment]) -> Action:
    """Costs are counted over those of a warm return. Of equal plans, the idlest wins."""
    ping = situation.tokens * rates.read
    writing = writing_cost(situation.tokens, rates)
    rewrite = rates.miss(situation.tokens, situation.ttl)
    restart = max(handoff_cost(situation.tokens_after, rates, situation.ttl) - ping, 0)
    if situation.tokens_folded is not None:
        folded = situation.tokens_folded * rates.write_for(situation.ttl)
        rewrite = min(rewrite, max(folded - ping, 0))
    if situation.checkpoint == "written":
        rewrite = min(rewrite, restart)

    *moments, beyond = outlook
    best, best_once_written = math.inf, beyond.late * restart
    action: Action = "nothing"
    for moment in reversed(moments):
        costs: dict[Action, float] = {
            "nothing": moment.late * rewrite,
            "keepalive": moment.waiting * ping + best,
        }
        if situation.checkpoint == "allowed":
            # Writing one reads the context, so it is a keep-alive too.
            costs["checkpoint"] = moment.waiting * writing + best_once_written
        action = min(costs, key=costs.__getitem__)
        best = costs[action]
        best_once_written = min(moment.late * restart, moment.waiting * ping + best_once_written)
    return action
