"""The figures of an audit. The terminal, `--json` and the HTML page all show this one value."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from heapq import nlargest
from typing import Literal, get_args

from msgspec import Struct

from warmline.profiler.audit.actions import Action, top_actions
from warmline.profiler.audit.costs import Cost
from warmline.profiler.audit.rows import COHORTS, Dimension, Event, Key, Row, Tally, cohort
from warmline.profiler.audit.scan import Scan
from warmline.profiler.transcripts.calls import Basis
from warmline.text import printable

DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
# About a third of the history at which agents compact.
LONG_PROMPT = 50_000
_DEAREST = 25


class Loss(Struct, frozen=True):
    events: int
    tokens: int
    dollars: float | None
    """Over reading the same tokens from the cache."""


class Line(Struct, frozen=True):
    name: str
    calls: int
    uncached: int
    cache_write: int
    cache_read: int
    output: int
    dollars: float | None
    wasted: float | None
    cost: dict[str, float]
    joules: float | None

    @property
    def read_share(self) -> float:
        return self.cache_read / (self.uncached + self.cache_write + self.cache_read or 1)


class Incident(Struct, frozen=True):
    at: datetime
    agent: str
    role: str
    project: str
    session: str
    kind: str
    evidence: str
    basis: Basis
    tokens: int
    dollars: float | None
    ordinary_turns: float | None
    """What the call cost, in calls of the same session that read their cache."""


class Rereads(Struct, frozen=True):
    """Turns that paid again for over half of a long prompt."""

    events: int
    dollars: float | None
    ordinary_turns: float | None
    """The median."""


class Report(Struct, frozen=True):
    totals: dict[str, int]
    dollars: float | None
    dollars_are: Literal["billed", "estimated", "unpriced"]
    wasted: float | None
    actions: list[Action]
    cost: dict[str, float]
    causes: dict[str, Loss]
    writes: dict[str, int]
    uncached_share: float
    rewrites_by_gap: dict[str, Loss]
    rewrites_by_awaited: dict[str, Loss]
    large_rereads: Rereads
    unused_long_writes: dict[str, float]
    dearest: list[Incident]
    joules: float | None
    by: dict[Dimension, list[Line]]
    files: int
    skipped: dict[str, int]
    unreadable: list[str]
    caveats: list[str]


def build_report(scan: Scan, rows: Sequence[Row]) -> Report:
    """`rows` are those of the scan that passed the user's filter."""
    tally, total = Tally.sum(row.tally for row in rows), line("total", rows)
    events = [event for row in rows for event in row.events]
    waste = [(row.key, event) for row in rows for event in row.events if event.is_waste]
    rewrites = [event for _, event in waste]
    incident = _incident_maker(rows, tally)
    large = [
        incident(key, event)
        for key, event in waste
        if event.prompt >= LONG_PROMPT and 2 * event.tokens > event.prompt
    ]
    turns = sorted(each.ordinary_turns for each in large if each.ordinary_turns)
    dearest = nlargest(_DEAREST, waste, key=lambda pair: (pair[1].extra or 0, pair[1].tokens))
    by_gap = _losses(rewrites, lambda event: cohort(event.wait or 0))
    return Report(
        totals={
            name: getattr(tally, name)
            for name in ("calls", "uncached", "cache_write", "cache_read", "output")
        },
        dollars=total.dollars,
        dollars_are=_dollars_are(tally),
        wasted=total.wasted,
        actions=top_actions(rows),
        cost=total.cost,
        causes=_losses(events, lambda event: event.kind),
        writes={"growth": tally.cache_write - tally.rewritten, "rewrite": tally.rewritten},
        uncached_share=tally.uncached / (tally.prompt or 1),
        rewrites_by_gap={name: by_gap.get(name, Loss(0, 0, 0)) for name in COHORTS},
        rewrites_by_awaited=_losses(rewrites, lambda event: event.awaited),
        large_rereads=Rereads(
            len(large),
            _known_sum([each.dollars for each in large]),
            turns[len(turns) // 2] if turns else None,
        ),
        unused_long_writes={"tokens": tally.unused_tokens, "dollars": float(tally.unused_premium)},
        dearest=[incident(key, event) for key, event in dearest],
        joules=total.joules,
        by={dimension: _lines(rows, dimension) for dimension in DIMENSIONS},
        files=sum(each.recognised and not each.problem for each in scan.files.values()),
        skipped=scan.skipped,
        unreadable=[printable(problem) for problem in scan.problems],
        caveats=list(_caveats(rows, tally)),
    )


def line(name: str, rows: Sequence[Row]) -> Line:
    tally, cost = Tally.sum(row.tally for row in rows), Cost.sum([row.cost for row in rows])
    priced = tally.unpriced_calls < tally.calls
    return Line(
        name,
        tally.calls,
        tally.uncached,
        tally.cache_write,
        tally.cache_read,
        tally.output,
        dollars=cost.total if priced else None,
        wasted=float(tally.wasted) if priced and not cost.undivided == cost.total > 0 else None,
        cost={part: float(getattr(cost, part)) for part in Cost.__struct_fields__},
        joules=float(tally.joules) if tally.metered_calls else None,
    )


def _lines(rows: Sequence[Row], dimension: Dimension) -> list[Line]:
    groups = defaultdict(list)
    for row in rows:
        groups[getattr(row.key, dimension)].append(row)
    lines = [line(name, group) for name, group in sorted(groups.items())]
    if dimension != "day":
        lines.sort(key=lambda each: (-(each.wasted or 0), -(each.dollars or 0), -each.calls))
    return lines


def _losses(events: Iterable[Event], name_of: Callable[[Event], str]) -> dict[str, Loss]:
    groups = defaultdict(list)
    for event in events:
        groups[name_of(event)].append(event)
    losses = {
        name: Loss(
            len(group),
            sum(event.tokens for event in group),
            _known_sum([event.extra for event in group]),
        )
        for name, group in groups.items()
    }
    return dict(sorted(losses.items(), key=lambda item: (-(item[1].dollars or 0), -item[1].tokens)))


def _known_sum(amounts: Sequence[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return float(sum(known)) if known or not amounts else None


def _incident_maker(rows: Sequence[Row], overall: Tally) -> Callable[[Key, Event], Incident]:
    ordinary: dict[tuple[str, str], Tally] = defaultdict(Tally)
    for row in rows:
        own = ordinary[row.key.session, row.key.role]
        own.ordinary_steps += row.tally.ordinary_steps
        own.ordinary_dollars += row.tally.ordinary_dollars

    def incident(key: Key, event: Event) -> Incident:
        own = ordinary[key.session, key.role]
        usual = own if own.ordinary_dollars else overall
        turns = None
        if event.call_dollars and usual.ordinary_dollars:
            turns = event.call_dollars * usual.ordinary_steps / usual.ordinary_dollars
        return Incident(
            datetime.fromtimestamp(int(event.at), UTC),
            key.agent,
            key.role,
            key.project,
            key.session,
            event.kind,
            event.evidence,
            event.basis,
            event.tokens,
            event.extra,
            turns,
        )

    return incident


def _dollars_are(tally: Tally) -> Literal["billed", "estimated", "unpriced"]:
    if tally.unpriced_calls == tally.calls:
        return "unpriced"
    return "billed" if tally.billed_calls == tally.calls else "estimated"


def _caveats(rows: Sequence[Row], tally: Tally) -> Iterable[str]:
    if _dollars_are(tally) == "estimated":
        yield "Dollars are estimated at list prices; on a subscription they are equivalents."
    if tally.unpriced_calls:
        models = sorted({row.key.model for row in rows if row.tally.unpriced_calls})
        yield f"Unpriced, so in no dollar figure: {', '.join(models)}. Set prices in [models]."
    if tally.partial_calls:
        yield f"Output is a lower bound: {_share(tally.partial_calls, tally)} lack a final count."
    if tally.unreported_calls:
        calls = _share(tally.unreported_calls, tally)
        yield f"Cache use is unknown, and counted as uncached, in {calls}."
    if 0 < tally.metered_calls < tally.calls:
        yield f"Energy was reported for only {_share(tally.metered_calls, tally)}."


def _share(count: int, tally: Tally) -> str:
    return f"{count:,} of {tally.calls:,} calls"
