"""What each session of one role would have cost under each lifetime, by the replay's billing."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.policy import Action, Situation, assumed_rates
from warmline.cache.waits import Wait
from warmline.config.settings import KINDS, Role, Settings
from warmline.profiler.audit.pricing import Pricing
from warmline.profiler.replay.billing import bill
from warmline.profiler.replay.compare import fit
from warmline.profiler.replay.reading import streams_of
from warmline.profiler.replay.strategies import FixedPings, Keeper, Strategy
from warmline.profiler.replay.streams import Stream
from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.formats import Transcript
from warmline.profiler.tune.settings import WARMLINE

_NO_PINGS = FixedPings(0)
# From omp 18.2.3, which sends none under the long lifetime.
_OMP_PINGS = FixedPings(3)

Costs: TypeAlias = dict[str, list[float]]
"""By lifetime, the input cost of each session."""
_Replay: TypeAlias = tuple[Stream, Situation]


class _PiWarming(Struct, frozen=True):
    """pi 1.10.0 pings if it expects to save five cents. It gives an idle user a 15% chance."""

    def touches(self, start: Situation, wait: Wait) -> Iterator[tuple[Action, float]]:
        lifetime = start.rules.seconds(start.ttl)
        assert start.rates and lifetime
        chance, longest = (0.15, 1800) if wait.kind == "user" else (1, 3600)
        miss, ping = start.rates.miss(start.tokens, start.ttl), start.tokens * start.rates.read
        if chance * miss - ping >= 0.05:
            interval = 0.9 * lifetime
            for number in range(1, int(min(wait.seconds, longest) // interval) + 1):
                yield "keepalive", number * interval


def replay_role(
    calls: Sequence[BilledCall], pricing: Pricing, settings: Settings
) -> tuple[list[Costs], bool]:
    """The costs, and whether they are dollars. With an unpriced model they are input tokens.

    A transcript need not show whether pi's or omp's keep-alive runs, so those two are replayed
    both with it and without. The calls are of models that sell the same lifetimes.
    """
    replays, priced = _replays(calls, pricing)
    thread, rules = calls[0].thread, pricing.rules(calls[0].model)
    strategies: list[tuple[Strategy, Strategy]] = [(_NO_PINGS, _NO_PINGS)]
    if thread.agent == "pi":
        strategies.insert(0, (_PiWarming(), _PiWarming()))
    elif thread.agent == "omp":
        strategies.insert(0, (_OMP_PINGS, _NO_PINGS))
    elif thread.agent == WARMLINE and role_settings(settings, thread.role).keepalive == "auto":
        strategies = [(Keeper(), Keeper())]
        replays = _with_keeper(replays, settings.limits.keepalive_dollars if priced else math.inf)
    return [
        {
            ttl: _by_session(replays, usual if ttl == rules.default_ttl else longer, ttl)
            for ttl in rules.lifetimes
        }
        for usual, longer in strategies
    ], priced


def role_settings(settings: Settings, role: str) -> Role:
    """A role may have been removed from the settings since its sessions ran."""
    if role not in settings.roles:
        return Role()
    return settings.role(role, role if role in KINDS else "subagent")


def _replays(calls: Sequence[BilledCall], pricing: Pricing) -> tuple[list[_Replay], bool]:
    """Each model has a cache of its own. A session pays the rates of its middling prompt."""
    groups: dict[tuple[str, str], list[BilledCall]] = defaultdict(list)
    for call in calls:
        groups[call.thread.session, call.model].append(call)
    listed = {
        key: pricing.rates(sorted(group, key=lambda call: call.usage.prompt)[len(group) // 2])
        for key, group in groups.items()
    }
    priced = all(listed.values())
    sessions: dict[str, int] = {}
    replays = []
    for (session, model), group in groups.items():
        rules, rates = pricing.rules(model), listed[session, model]
        if not priced:
            read = rates.read / rates.input if rates and rates.input else assumed_rates(rules).read
            rates = replace(assumed_rates(rules), read=read)
        situation = Situation(
            kind="user", tokens=0, rules=rules, rates=rates, can_ping=rules.keepalive
        )
        trace = sessions.setdefault(session, len(sessions))
        for stream in streams_of([Transcript(Path(), group)]):
            replays.append((replace(stream, trace=trace), situation))
    return replays, priced


def _with_keeper(replays: list[_Replay], cap: float) -> list[_Replay]:
    fitted = fit([stream for stream, _ in replays], replays[0][1])
    return [
        (stream, replace(own, history=other.history, cap=cap))
        for (stream, own), other in zip(replays, fitted, strict=True)
    ]


def _by_session(replays: list[_Replay], strategy: Strategy, ttl: str) -> list[float]:
    costs: dict[int, float] = defaultdict(float)
    for stream, situation in replays:
        costs[stream.trace] += bill(stream, strategy, replace(situation, ttl=ttl)).cost
    return list(costs.values())
