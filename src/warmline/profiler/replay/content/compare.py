"""Replays recordings under the baseline and each setting. Waits are learned out of sample."""

from collections.abc import Callable, Sequence
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.folding import FoldSetting
from warmline.cache.lifetime import choose_ttl
from warmline.cache.policy import Situation
from warmline.cache.waits import WaitHistory
from warmline.profiler.replay.compare import SPLITS, reference_model
from warmline.profiler.replay.content.billing import Bill, Policy, bill
from warmline.profiler.replay.content.recording import Recording
from warmline.profiler.replay.content.script import script_of
from warmline.profiler.replay.strategies import FixedPings, Keeper

SETTINGS: dict[str, FoldSetting] = {"lossless": "off", "cold": "cold", "auto": "auto"}
_BASELINE_TTL = "1h"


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
    """`cost` at each session's input price. None if no session's model has one."""


def replay_content(
    recordings: Sequence[Recording],
    read_multiplier: float,
    input_price: Callable[[Recording], float | None] = lambda recording: None,
    *,
    learns: bool = True,
) -> dict[str, ContentOutcome]:
    """By policy: `baseline`, then `SETTINGS`. Unless it `learns`, each is a new user's session."""
    recordings = [recording for recording in recordings if recording.steps]
    rules, rates = reference_model(read_multiplier)
    plain = Situation(kind="user", tokens=0, rules=rules, rates=rates, watched=False, can_ping=True)
    scripts = [(recording, script_of(recording)) for recording in recordings]
    baseline = Policy(replace(plain, ttl=_BASELINE_TTL), FixedPings(0), admits=False)
    billed = [bill(*each, baseline) for each in scripts]
    bills = {"baseline": [each for each, _ in billed]}
    histories = [
        WaitHistory().adding(
            wait
            for number, (_, waits) in enumerate(billed)
            if learns and number % SPLITS != split
            for wait in waits
        )
        for split in range(SPLITS)
    ]
    for name, fold in SETTINGS.items():
        ttls = [choose_ttl(each, rules, rates, True, folds=fold != "off") for each in histories]
        policies = [
            Policy(replace(plain, history=history, ttl=ttl), Keeper(), fold=fold)
            for history, ttl in zip(histories, ttls, strict=True)
        ]
        bills[name] = [bill(*each, policies[n % SPLITS])[0] for n, each in enumerate(scripts)]
    prices = [input_price(recording) for recording in recordings]
    return {name: _outcome(each, bills["baseline"], prices) for name, each in bills.items()}


def _outcome(
    bills: Sequence[Bill], baseline: Sequence[Bill], prices: Sequence[float | None]
) -> ContentOutcome:
    cost = sum(each.cost for each in bills)
    savings = [1 - ours.cost / theirs.cost for ours, theirs in zip(bills, baseline, strict=True)]
    dollars = [each.cost * price for each, price in zip(bills, prices, strict=True) if price]
    return ContentOutcome(
        cost=cost,
        miss_rate=sum(each.misses for each in bills) / sum(each.steps for each in bills),
        saving=1 - cost / sum(each.cost for each in baseline),
        median_saving=median(savings),
        made_dearer=sum(saving < 0 for saving in savings) / len(savings),
        folds=sum(each.folds for each in bills),
        pings=sum(each.pings for each in bills),
        dollars=sum(dollars) if dollars else None,
    )
