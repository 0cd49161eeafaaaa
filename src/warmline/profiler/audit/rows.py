"""Calls summed by who made them, where, with which model and on which day. Reports sum these."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import astuple, replace

from warmline.profiler.audit.costs import NOT_WASTE, Cost
from warmline.profiler.transcripts.calls import Basis, BilledCall, Precursor
from warmline.profiler.transcripts.projects import home_user

Dimension: TypeAlias = Literal[
    "agent", "role", "model", "project", "day", "session", "user", "team", "key", "week", "month"
]
ContentCost: TypeAlias = tuple[str, str, int, float | None]
"""A class of content, a name within it, its tokens as billed, and its dollars."""

PERIODS: tuple[Dimension, ...] = ("day", "week", "month")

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

    user: str = ""
    team: str = ""
    key: str = ""
    remote: str = ""
    folder: str = ""
    """These two are those of a `Thread`."""

    @property
    def week(self) -> str:
        """The date of its Monday."""
        return _week(self.day)

    @property
    def month(self) -> str:
        return self.day[:7]

    @classmethod
    def of(cls, call: BilledCall) -> "Key":
        thread = call.thread
        return cls(
            *(thread.agent, thread.role, call.model, thread.project, day_of(call.at)),
            thread.session,
            thread.user or home_user(thread.folder or thread.project),
            *(thread.team, thread.key, thread.remote, thread.folder),
        )

    def in_project(self, names: Mapping[str, str]) -> "Key":
        project = names.get(self.project)
        return replace(self, project=project, folder=self.project) if project else self


class Tally(Struct, array_like=True, gc=False):
    """The fields that end in `_calls` count records, and a record may be a sum of calls."""

    calls: int = 0
    records: int = 0
    summed_records: int = 0
    uncounted_records: int = 0
    """Sums that do not say how many calls they hold."""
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
    unpaired_calls: int = 0
    """Those with cache counts, and no session in which to find the call before."""
    writeless_calls: int = 0
    """Those whose export has no column for writes."""
    judged_calls: int = 0
    """Those whose waste is known in dollars."""
    judged_dollars: float = 0

    @property
    def prompt(self) -> int:
        return self.uncached + self.cache_write + self.cache_read

    @classmethod
    def sum(cls, tallies: Iterable["Tally"]) -> "Tally":
        return cls(*map(sum, zip(*map(astuple, tallies), strict=True)))


class CacheEvent(Struct, frozen=True, array_like=True, gc=False):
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
    after_step: int | None
    precursor: Precursor | None

    @property
    def is_waste(self) -> bool:
        return self.kind not in NOT_WASTE


class Loss(Struct, frozen=True):
    events: int
    tokens: int
    dollars: float | None
    """Over reading the same tokens from the cache."""

    @classmethod
    def of(cls, events: Sequence[CacheEvent]) -> "Loss":
        known = [event.extra for event in events if event.extra is not None]
        dollars = float(sum(known)) if known or not events else None
        return cls(len(events), sum(event.tokens for event in events), dollars)


class Row(Struct, array_like=True, gc=False):
    key: Key
    tally: Tally
    cost: Cost
    events: list[CacheEvent]
    last_at: float
    ttl: str | None
    lifetime: float | None
    """The time of its last call, and the name and seconds of that call's lifetime."""
    waits: list[int] = []
    """Steps, by the bin of the wait before them."""
    precursors: dict[str, int] = {}
    """Steps, by what came just before them; "" for nothing."""
    content: list[ContentCost] = []
    replayed: dict[str, float] = {}
    """Simulated: the cost of its input under each lifetime on sale."""


class Filter(Struct, frozen=True):
    """A name matches any that contains it, in either case. Both days are included."""

    names: dict[Dimension, str] = {}
    since: date | None = None
    until: date | None = None

    def admits(self, key: Key) -> bool:
        return (
            all(text.lower() in _searched(key, name).lower() for name, text in self.names.items())
            and (self.since is None or key.day >= self.since.isoformat())
            and (self.until is None or key.day <= self.until.isoformat())
        )


def _searched(key: Key, name: Dimension) -> str:
    return f"{key.project}\n{key.folder}" if name == "project" else str(getattr(key, name))


def wait_bin(seconds: float) -> int:
    return bisect_right(WAIT_EDGES, seconds)


def cohort(seconds: float) -> str:
    return next(name for name, end in COHORTS.items() if seconds < end)


def day_of(at: float) -> str:
    return _day(at // _QUARTER)[0]


def day_around(at: float) -> tuple[str, float, float]:
    """The local day of a time, with the times at which it begins and ends."""
    return _day(at // _QUARTER)


@lru_cache(maxsize=4096)
def _week(day: str) -> str:
    start = date.fromisoformat(day)
    return (start - timedelta(start.weekday())).isoformat()


@lru_cache(maxsize=65_536)
def _day(quarter: float) -> tuple[str, float, float]:
    day = date.fromtimestamp(quarter * _QUARTER)
    start = datetime(day.year, day.month, day.day)
    return day.isoformat(), start.timestamp(), (start + timedelta(1)).timestamp()
