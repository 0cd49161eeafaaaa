"""Calls summed by agent, role, model, project, day and session. Every report is made of these."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from functools import lru_cache
from operator import attrgetter
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import astuple

from warmline.profiler.audit.costs import NOT_WASTE, Cost, Explained
from warmline.profiler.transcripts.calls import Basis, BilledCall, Cause, Thread

Dimension: TypeAlias = Literal["agent", "role", "model", "project", "day", "session"]

# Where the bins of waits end, in seconds. The lifetimes on sale are among them.
WAIT_EDGES = (10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 43_200)
COHORTS = {"under 5 min": 300, "5-15 min": 900, "15-60 min": 3600, "over 60 min": float("inf")}
# Every time zone's day begins on a quarter of an hour.
_QUARTER = 900
_SUMMED = attrgetter(
    "uncached", "cache_write", "cache_read", "output", "cache_reported", "dollars", "joules"
)


class Key(Struct, frozen=True, array_like=True, gc=False):
    agent: str
    role: str
    model: str
    project: str
    day: str
    """In local time."""
    session: str

    @classmethod
    def of(cls, call: BilledCall) -> "Key":
        thread, day = call.thread, _day(call.at // _QUARTER)
        return cls(thread.agent, thread.role, call.model, thread.project, day, thread.session)


class Tally(Struct, array_like=True, gc=False):
    calls: int = 0
    uncached: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    rewritten: int = 0
    """The part of `cache_write` that is not growth."""
    wasted: float = 0
    unused_tokens: int = 0
    unused_premium: float = 0
    joules: float = 0
    ordinary_steps: int = 0
    ordinary_dollars: float = 0
    unpriced_calls: int = 0
    billed_calls: int = 0
    metered_calls: int = 0
    """Those whose energy was reported."""
    partial_calls: int = 0
    unreported_calls: int = 0
    """Those without cache counts."""

    @property
    def prompt(self) -> int:
        return self.uncached + self.cache_write + self.cache_read

    @classmethod
    def sum(cls, tallies: Iterable["Tally"]) -> "Tally":
        return cls(*map(sum, zip(*map(astuple, tallies), strict=True)))


class Event(Struct, frozen=True, array_like=True, gc=False):
    """A rewrite or a cold start."""

    at: float
    kind: str
    evidence: str
    basis: Basis
    tokens: int
    prompt: int
    extra: float | None
    """Over reading those tokens."""
    call_dollars: float | None
    wait: float | None
    awaited: str

    @property
    def is_waste(self) -> bool:
        return self.kind not in NOT_WASTE


class Row(Struct, frozen=True, array_like=True, gc=False):
    key: Key
    tally: Tally
    cost: Cost
    events: list[Event]
    waits: list[int]
    """Steps, by the bin of the wait before them."""
    lifetime: float | None
    """In seconds, of its last call."""


class Filter(Struct, frozen=True):
    """A name matches any that contains it, in either case. Both days are included."""

    names: dict[Dimension, str] = {}
    since: date | None = None
    until: date | None = None

    def admits(self, key: Key) -> bool:
        return (
            all(text.lower() in getattr(key, name).lower() for name, text in self.names.items())
            and (self.since is None or key.day >= self.since.isoformat())
            and (self.until is None or key.day <= self.until.isoformat())
        )


def group_calls(calls: Iterable[Explained]) -> dict[Key, list[Explained]]:
    groups: dict[tuple[Thread, str, str], list[Explained]] = defaultdict(list)
    for explained in calls:
        call = explained.finding.call
        groups[call.thread, call.model, _day(call.at // _QUARTER)].append(explained)
    by_key: dict[Key, list[Explained]] = defaultdict(list)
    for group in groups.values():
        by_key[Key.of(group[0].finding.call)] += group
    return by_key


def sum_row(key: Key, calls: Sequence[Explained], lifetime: float | None) -> Row:
    tally, events, waits = _sum_usage(calls), [], [0] * (len(WAIT_EDGES) + 1)
    ordinary: list[Cost] = []
    others: list[Cost] = []
    for explained in calls:
        finding = explained.finding
        is_step = finding.call.purpose == "step"
        if is_step and finding.wait is not None:
            waits[wait_bin(finding.wait)] += 1
        if explained.cost:
            (ordinary if is_step and not finding.cause else others).append(explained.cost)
        if finding.cause:
            events.append(_event(explained, finding.cause))
            tally.wasted += explained.wasted
            if finding.cause.kind not in ("cold_start", "no_marker"):
                tally.rewritten += min(finding.rewritten, finding.call.usage.cache_write)
    usual = Cost.sum(ordinary)
    tally.ordinary_steps, tally.ordinary_dollars = len(ordinary), usual.total
    tally.unpriced_calls = len(calls) - len(ordinary) - len(others)
    return Row(key, tally, Cost.sum([usual, *others]), events, waits, lifetime)


def wait_bin(seconds: float) -> int:
    return bisect_right(WAIT_EDGES, seconds)


def cohort(seconds: float) -> str:
    return next(name for name, end in COHORTS.items() if seconds < end)


def _sum_usage(calls: Sequence[Explained]) -> Tally:
    columns = zip(*(_SUMMED(each.finding.call.usage) for each in calls), strict=True)
    uncached, written, read, output, reported, dollars, joules = columns
    return Tally(
        calls=len(calls),
        uncached=sum(uncached),
        cache_write=sum(written),
        cache_read=sum(read),
        output=sum(output),
        unused_tokens=sum([each.unused_tokens for each in calls]),
        unused_premium=sum([each.unused_premium for each in calls]),
        joules=sum(filter(None, joules)),
        billed_calls=len(calls) - dollars.count(None),
        metered_calls=len(calls) - joules.count(None),
        partial_calls=sum([each.finding.call.partial for each in calls]),
        unreported_calls=reported.count(False),
    )


def _event(explained: Explained, cause: Cause) -> Event:
    finding, cost = explained.finding, explained.cost
    return Event(
        at=finding.call.at,
        kind=cause.kind,
        evidence=cause.evidence,
        basis=cause.basis,
        tokens=finding.rewritten,
        prompt=finding.call.usage.prompt,
        extra=explained.extra if cost and not cost.undivided else None,
        call_dollars=cost.total if cost else None,
        wait=finding.wait,
        awaited=finding.call.awaited or "unknown",
    )


@lru_cache(maxsize=65_536)
def _day(quarter: float) -> str:
    return date.fromtimestamp(quarter * _QUARTER).isoformat()
