"""Replays recordings under the baseline and each setting. Waits are learned out of sample."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.folding import FoldSetting
from warmline.cache.lifetime import choose_ttl
from warmline.cache.policy import Situation
from warmline.cache.prices import Rates
from warmline.cache.rules import Rules
from warmline.cache.waits import Wait, WaitHistory
from warmline.profiler.replay.compare import SPLITS, reference_model
from warmline.profiler.replay.content.billing import Bill, Policy, bill
from warmline.profiler.replay.content.recording import Recording
from warmline.profiler.replay.content.script import script_of
from warmline.profiler.replay.strategies import FixedPings, Keeper

SETTINGS: dict[str, FoldSetting] = {"lossless": "off", "cold": "cold", "auto": "auto"}
_BASELINE_TTL = "1h"

Bills: TypeAlias = dict[str, Bill]
"""Of one session, by policy: `baseline`, then `SETTINGS`."""


class ContentOutcome(Struct, frozen=True):
    """One policy over all the sessions. Savings are against the baseline, net of misses."""

    cost: float
    miss_rate: float
    saving: float
    median_saving: float
    made_dearer: float
    """The share of the sessions that cost more."""
    folds: int
    pings: int
    dollars: float | None = None
    """`cost` at each session's input price, for those that have one. None if none has."""
    dollars_saved: float | None = None


def replay_content(
    recordings: Sequence[Recording], read_multiplier: float, *, learns: bool = True
) -> dict[str, ContentOutcome]:
    """By policy, on the reference cache. Unless it `learns`, each is a new user's session."""
    recordings = [recording for recording in recordings if recording.steps]
    rules, rates = reference_model(read_multiplier)
    histories = histories_for([waits_of([each]) if learns else [] for each in recordings])
    bills = [
        bill_session([recording], rules, rates, history)
        for recording, history in zip(recordings, histories, strict=True)
    ]
    return outcomes(bills, [None] * len(bills))


def waits_of(branches: Iterable[Recording]) -> list[Wait]:
    """As the keeper would have learned them. Prices make no difference to that."""
    policy = _baseline(*reference_model(0.1))
    bills = (bill(each, script_of(each, with_clues=False), policy) for each in branches)
    return [wait for _, waits in bills for wait in waits]


def histories_for(sessions: Sequence[Sequence[Wait]]) -> list[WaitHistory]:
    """For each session, what the sessions in the other splits teach."""
    histories = [
        WaitHistory().adding(
            wait
            for number, waits in enumerate(sessions)
            if number % SPLITS != split
            for wait in waits
        )
        for split in range(SPLITS)
    ]
    return [histories[number % SPLITS] for number in range(len(sessions))]


def bill_session(
    branches: Iterable[Recording], rules: Rules, rates: Rates, history: WaitHistory
) -> Bills:
    policies = {"baseline": _baseline(rules, rates)}
    for name, fold in SETTINGS.items():
        ttl = choose_ttl(history, rules, rates, True, folds=fold != "off")
        setting = replace(_situation(rules, rates), history=history, ttl=ttl)
        policies[name] = Policy(setting, Keeper(), fold=fold)
    bills = {name: Bill() for name in policies}
    for recording in branches:
        script = script_of(recording)
        for name, policy in policies.items():
            bills[name] += bill(recording, script, policy)[0]
    return bills


def outcomes(
    sessions: Sequence[Bills], prices: Sequence[float | None]
) -> dict[str, ContentOutcome]:
    """`prices` are the sessions' dollars for an input token."""
    baseline = [each["baseline"] for each in sessions]
    return {
        name: _outcome([each[name] for each in sessions], baseline, prices)
        for name in ("baseline", *SETTINGS)
    }


def _situation(rules: Rules, rates: Rates) -> Situation:
    return Situation(
        kind="user", tokens=0, rules=rules, rates=rates, watched=False, can_ping=rules.keepalive
    )


def _baseline(rules: Rules, rates: Rates) -> Policy:
    ttl = _BASELINE_TTL if _BASELINE_TTL in rules.lifetimes else rules.default_ttl
    return Policy(replace(_situation(rules, rates), ttl=ttl), FixedPings(0), admits=False)


def _outcome(
    bills: Sequence[Bill], baseline: Sequence[Bill], prices: Sequence[float | None]
) -> ContentOutcome:
    total = sum(bills, Bill())
    savings = [_saving(ours, theirs) for ours, theirs in zip(bills, baseline, strict=True)]
    priced = [
        (ours.cost * price, (theirs.cost - ours.cost) * price)
        for ours, theirs, price in zip(bills, baseline, prices, strict=True)
        if price is not None
    ]
    return ContentOutcome(
        cost=total.cost,
        miss_rate=total.misses / total.steps,
        saving=_saving(total, sum(baseline, Bill())),
        median_saving=median(savings),
        made_dearer=sum(saving < 0 for saving in savings) / len(savings),
        folds=total.folds,
        pings=total.pings,
        dollars=sum(cost for cost, _ in priced) if priced else None,
        dollars_saved=sum(saved for _, saved in priced) if priced else None,
    )


def _saving(ours: Bill, baseline: Bill) -> float:
    return 1 - ours.cost / baseline.cost if baseline.cost else 0
