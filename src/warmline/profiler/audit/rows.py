"""Calls summed by agent, role, model, project, day and session. Every report is made of these."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from functools import lru_cache
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import astuple

from warmline.profiler.audit.costs import NOT_WASTE, Cost, Explained
from warmline.profiler.transcripts.calls import Basis, Call, Cause, Thread

Dimension: TypeAlias = Literal["agent", "role", "model", "project", "day", "session"]

# Where the bins of waits end, in seconds. The lifetimes on sale are among them.
WAIT_EDGES = (10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 43_200)
COHORTS = {"under 5 min": 300, "5-15 min": 900, "15-60 min": 3600, "over 60 min": float("inf")}
# Every time zone's day begins on a quarter of an hour.
_QUARTER = 900


class Key(Struct, frozen=True, array_like=True, gc=False):
    agent: str
    role: str
    model: str
    project: str
    day: str
    """In local time."""
    session: str

    @classmethod
    def of(cls, call: Call) -> "Key":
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
    tally, events, waits = Tally(calls=len(calls)), [], [0] * (len(WAIT_EDGES) + 1)
    for explained in calls:
        finding = explained.finding
        _add_usage(tally, explained)
        if finding.wait is not None and finding.call.purpose == "step":
            waits[wait_bin(finding.wait)] += 1
        if finding.cause:
            events.append(_event(explained, finding.cause))
            tally.wasted += explained.wasted
            if finding.cause.kind not in ("cold_start", "no_marker"):
                tally.rewritten += min(finding.rewritten, finding.call.usage.cache_write)
    ordinary = [each.cost for each in calls if each.cost and _is_ordinary(each)]
    tally.ordinary_steps, tally.ordinary_dollars = len(ordinary), Cost.sum(ordinary).total
    cost = Cost.sum([each.cost for each in calls if each.cost])
    return Row(key, tally, cost, events, waits, lifetime)


def wait_bin(seconds: float) -> int:
    return bisect_right(WAIT_EDGES, seconds)


def cohort(seconds: float) -> str:
    return next(name for name, end in COHORTS.items() if seconds < end)


def _is_ordinary(explained: Explained) -> bool:
    return not explained.finding.cause and explained.finding.call.purpose == "step"


def _add_usage(tally: Tally, explained: Explained) -> None:
    call = explained.finding.call
    usage = call.usage
    tally.uncached += usage.uncached
    tally.cache_write += usage.cache_write
    tally.cache_read += usage.cache_read
    tally.output += usage.output
    tally.unused_tokens += explained.unused_tokens
    tally.unused_premium += explained.unused_premium
    tally.unpriced_calls += explained.cost is None
    tally.billed_calls += usage.dollars is not None
    tally.partial_calls += call.partial
    tally.unreported_calls += not usage.cache_reported
    if usage.joules is not None:
        tally.metered_calls += 1
        tally.joules += usage.joules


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
