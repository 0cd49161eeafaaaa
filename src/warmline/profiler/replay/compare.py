"""Replays streams under every policy. What is fitted to waits is scored out of sample."""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.lifetime import choose_ttl
from warmline.cache.policy import Situation, assumed_rates
from warmline.cache.prices import Rates
from warmline.cache.rules import Rules, rules_for
from warmline.cache.waits import WaitHistory
from warmline.profiler.replay.billing import CAUSES, Bill, Cause, bill
from warmline.profiler.replay.strategies import FixedPings, Foresight, Keeper, Strategy
from warmline.profiler.replay.streams import Stream

SPLITS = 5
# The best fixed counts on the public traces at reads of 0.1x and 0.05x, and break-even at 0.1x.
_FIXED_PINGS = (3, 4, 11)


class ReplayOutcome(Struct, frozen=True):
    """One policy over all the streams. Shares are against the default lifetime, left alone."""

    cost: float
    change: float
    made_dearer: float
    """The share of the streams that cost more."""
    causes: dict[Cause, float]
    pings: int
    checkpoints: int
    handoffs: int


def reference_model(read_multiplier: float) -> tuple[Rules, Rates]:
    """The cache that traces are replayed on: Anthropic's, priced in input tokens."""
    rules = rules_for("anthropic/any")
    return rules, replace(assumed_rates(rules), read=read_multiplier)


def replay(
    streams: Sequence[Stream], rules: Rules, rates: Rates, cap: float = math.inf
) -> dict[str, ReplayOutcome]:
    """By policy: each lifetime on sale, then `pings_N`, `foresight`, `lossless` and `checkpoint`.

    Costs, and the cap on one wait's keep-alives, are in the unit of `rates`.
    """
    if not rules.lifetimes:
        raise ValueError("A replay needs a route that sells cache lifetimes.")
    streams = [stream for stream in streams if stream.steps]
    plain = Situation(
        kind="user",
        tokens=0,
        rules=rules,
        rates=rates,
        watched=False,
        can_ping=rules.keepalive,
        cap=cap,
    )

    def bill_all(strategy: Strategy, ttl: str | None = rules.default_ttl) -> list[Bill]:
        return [bill(stream, strategy, replace(plain, ttl=ttl)) for stream in streams]

    bills = {ttl: bill_all(FixedPings(0), ttl) for ttl in rules.lifetimes}
    bills |= {f"pings_{count}": bill_all(FixedPings(count)) for count in _FIXED_PINGS}
    bills["foresight"] = bill_all(Foresight())
    fitted = list(zip(streams, fit(streams, plain), strict=True))
    bills["lossless"] = [bill(stream, Keeper(), setting) for stream, setting in fitted]
    bills["checkpoint"] = [
        bill(stream, Keeper(), replace(setting, checkpoint="allowed")) for stream, setting in fitted
    ]
    baseline = next(iter(bills.values()))
    return {name: _outcome(each, baseline) for name, each in bills.items()}


def fit(streams: Sequence[Stream], plain: Situation) -> list[Situation]:
    """For each stream, the history and lifetime that its role's streams in other splits give."""
    groups = [(stream.role, stream.trace % SPLITS) for stream in streams]
    settings = {}
    for role, split in set(groups):
        history = WaitHistory().adding(
            wait
            for stream in streams
            if stream.role == role and stream.trace % SPLITS != split
            for wait in stream.waits
        )
        ttl = choose_ttl(history, plain.rules, plain.rates, keepalive_allowed=True)
        settings[role, split] = replace(plain, history=history, ttl=ttl)
    return [settings[group] for group in groups]


def _outcome(bills: Sequence[Bill], baseline: Sequence[Bill]) -> ReplayOutcome:
    cost, usual = sum(each.cost for each in bills), sum(each.cost for each in baseline)
    dearer = sum(ours.cost > theirs.cost for ours, theirs in zip(bills, baseline, strict=True))
    return ReplayOutcome(
        cost=cost,
        change=cost / usual - 1 if usual else 0,
        made_dearer=dearer / len(bills) if bills else 0,
        causes={cause: sum(each.causes[cause] for each in bills) for cause in CAUSES},
        pings=sum(each.pings for each in bills),
        checkpoints=sum(each.checkpoints for each in bills),
        handoffs=sum(each.handoffs for each in bills),
    )
