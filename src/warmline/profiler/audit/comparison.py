"""What was really paid before and after a date, with an interval on each difference.

Calls of one session resemble each other, so the session is the unit of every interval. For
calls that name no session, the day is.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from warmline.profiler.audit.costs import NOT_WASTE, Explained
from warmline.profiler.audit.rows import COHORTS, Dimension, Key, cohort, day_of
from warmline.profiler.transcripts.calls import Thread

Verdict: TypeAlias = Literal["lower", "higher", "no clear change", "too little data"]
_Group: TypeAlias = tuple[str, str]

# With fewer, one odd session decides the result and the variance is itself a guess.
FEWEST_SESSIONS = 5
FEWEST_STEPS = 20
_Z = 1.959964


class Measure(Struct, frozen=True):
    before: float | None
    after: float | None
    interval: tuple[float, float] | None
    """Of `after - before`, at 95%."""
    verdict: Verdict


class Size(Struct, frozen=True):
    sessions: int
    steps: int


class Comparison(Struct, frozen=True):
    by: str
    name: str
    before: Size
    after: Size
    rewritten: Measure
    """The share of repeated tokens that were paid for in full again, compactions aside."""
    input_cost: Measure
    """What input cost, keep-alives and summaries included, over its price with no cache.
    A change of model or of list price barely moves this."""


class _Session(Struct):
    steps: int = 0
    rewritten: float = 0
    repeated: float = 0
    paid: float = 0
    without_cache: float = 0


def compare(calls: Iterable[Explained], at: float, by: Dimension | None = None) -> list[Comparison]:
    """For all calls, and then for each name of `by`, or each role, project and length of wait."""
    sums: dict[_Group, tuple[dict[str, _Session], dict[str, _Session]]] = {}
    for explained, groups in _with_groups(calls, by):
        call = explained.finding.call
        for group in groups:
            if group not in sums:
                sums[group] = (defaultdict(_Session), defaultdict(_Session))
            _add(sums[group][call.at >= at][call.thread.session or day_of(call.at)], explained)
    order = ["all", by, "role", "project", "wait"]
    waits = list(COHORTS)

    def position(group: _Group) -> tuple[int, int, str]:
        kind, name = group
        return order.index(kind), waits.index(name) if kind == "wait" else 0, name

    return [
        _comparison(group, *(list(side.values()) for side in sums[group]))
        for group in sorted(sums, key=position)
    ]


def _with_groups(
    calls: Iterable[Explained], by: Dimension | None
) -> Iterator[tuple[Explained, list[_Group]]]:
    """Backwards, so that a keep-alive is charged to the whole wait that it was part of."""
    coming: dict[Thread, float | None] = {}
    for explained in reversed(list(calls)):
        call, wait = explained.finding.call, explained.finding.wait
        if call.purpose == "step":
            coming[call.thread] = wait
        elif call.purpose == "keepalive":
            wait = coming.get(call.thread) or wait
        if by:
            yield explained, [("all", "all"), (by, getattr(Key.of(call), by))]
            continue
        groups = [("all", "all"), ("role", call.thread.role), ("project", call.thread.project)]
        yield explained, groups if wait is None else [*groups, ("wait", cohort(wait))]


def _add(session: _Session, explained: Explained) -> None:
    finding, cost = explained.finding, explained.cost
    is_overhead = finding.call.purpose in ("keepalive", "summary")
    if cost and explained.input_rate and finding.call.usage.cache_reported:
        session.paid += cost.total - cost.output
        if not is_overhead:
            session.without_cache += finding.call.usage.prompt * explained.input_rate
    if finding.call.purpose == "step":
        session.steps += 1
        session.repeated += finding.repeated
    elif not finding.call.thread.session:
        session.steps += (finding.call.summed and finding.call.summed.requests) or 1
    if finding.cause and finding.cause.kind not in NOT_WASTE:
        session.rewritten += finding.rewritten


def _comparison(group: _Group, before: Sequence[_Session], after: Sequence[_Session]) -> Comparison:
    sides = (before, after)
    sizes = [Size(len(side), sum(each.steps for each in side)) for side in sides]
    enough = all(size.steps >= FEWEST_STEPS for size in sizes)
    rewritten = [[(each.rewritten, each.repeated) for each in side] for side in sides]
    paid = [[(each.paid, each.without_cache) for each in side] for side in sides]
    return Comparison(
        *group,
        before=sizes[0],
        after=sizes[1],
        rewritten=_measure(rewritten[0], rewritten[1], enough),
        input_cost=_measure(paid[0], paid[1], enough),
    )


def _measure(
    before: Sequence[tuple[float, float]], after: Sequence[tuple[float, float]], enough: bool
) -> Measure:
    """Each pair is one session's numerator and denominator."""
    first, second = _ratio(before), _ratio(after)
    fewest = min(sum(whole > 0 for _, whole in side) for side in (before, after))
    if first is None or second is None or fewest < FEWEST_SESSIONS or not enough:
        return Measure(first, second, None, "too little data")
    margin = _student(fewest - 1) * math.sqrt(_variance(before, first) + _variance(after, second))
    low, high = second - first - margin, second - first + margin
    verdict: Verdict = "no clear change"
    if round(high, 9) < 0 or round(low, 9) > 0:
        verdict = "lower" if second < first else "higher"
    return Measure(first, second, (low, high), verdict)


def _ratio(pairs: Sequence[tuple[float, float]]) -> float | None:
    whole = sum(whole for _, whole in pairs)
    return sum(part for part, _ in pairs) / whole if whole else None


def _variance(pairs: Sequence[tuple[float, float]], ratio: float) -> float:
    """By the jackknife, which stays honest where one long session outweighs the rest."""
    parts, wholes = (sum(column) for column in zip(*pairs, strict=True))
    others = [(parts - part) / (wholes - whole) for part, whole in pairs]
    return (len(pairs) - 1) / len(pairs) * sum((each - ratio) ** 2 for each in others)


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t, by Fisher's expansion: within 1% from four degrees up."""
    first = (_Z**3 + _Z) / 4
    second = (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96
    third = (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384
    return _Z + first / freedom + second / freedom**2 + third / freedom**3
