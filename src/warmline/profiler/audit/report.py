"""The figures of an audit. The terminal, `--json` and the HTML page all show this one value."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from heapq import nlargest
from operator import attrgetter
from typing import Literal, TypeAlias, get_args

from msgspec import Struct
from msgspec.structs import astuple, replace

from warmline.profiler.audit.actions import Action, recent_since, top_actions
from warmline.profiler.audit.caveats import caveats, dollars_are, why_waste_is_unknown
from warmline.profiler.audit.contents import NamedShare, Share, by_class, dearest_content
from warmline.profiler.audit.costs import Cost
from warmline.profiler.audit.rows import (
    COHORTS,
    PERIODS,
    CacheEvent,
    Dimension,
    Key,
    Loss,
    Row,
    Tally,
    cohort,
)
from warmline.profiler.audit.scan import Scan
from warmline.profiler.audit.unexplained import Unexplained, explain_further, where
from warmline.profiler.transcripts.calls import Basis, Precursor
from warmline.text import printable

_Sums: TypeAlias = tuple[Tally, Cost]

DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
# About a third of the history at which agents compact.
LONG_PROMPT = 50_000
_DEAREST = 25
# These are listed by what they spent, and other names by what they wasted.
_PEOPLE = ("user", "team", "key")


class Line(Struct, frozen=True):
    name: str
    calls: int | None
    """None for sums that do not say."""
    uncached: int
    cache_write: int
    cache_read: int
    output: int
    dollars: float | None
    wasted: float | None
    cost: dict[str, float]
    joules: float | None
    hit_rate: float | None
    """The share of input that was read from the cache."""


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
    user: str
    where: str | None
    after: Precursor | None
    """Inferred, for an unexplained rewrite: where the prompt broke, and what came just before."""


class Rereads(Struct, frozen=True):
    """Turns that paid again for over half of a long prompt."""

    events: int
    dollars: float | None
    ordinary_turns: float | None
    """The median."""


class Report(Struct, frozen=True):
    totals: dict[str, int | None]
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
    hit_rate: float | None
    wasted_unknown: str | None
    """Why `wasted` is None, or for which calls it is not known."""
    judged_dollars: float
    """The cost of the calls whose waste is known."""
    actions_since: str
    content: dict[str, Share]
    dearest_content: dict[str, list[NamedShare]]
    unexplained: Unexplained
    passed_over: list[str]
    notes: list[str]


def build_report(scan: Scan, rows: Sequence[Row], *, with_paths: bool) -> Report:
    """`rows` are those of the scan that passed the user's filter."""
    tally, cost = _sums(rows)
    total = _line("total", tally, cost)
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
    unexplained = explain_further(rows)
    files = sum(
        each.outcome.recognised and not each.outcome.problem for each in scan.files.values()
    )
    nothing = None if total.wasted is None else 0.0
    return Report(
        totals={
            name: getattr(total, name)
            for name in ("calls", "uncached", "cache_write", "cache_read", "output")
        },
        dollars=total.dollars,
        dollars_are=dollars_are(tally),
        wasted=total.wasted,
        actions=top_actions(rows, unexplained),
        cost=total.cost,
        causes=_losses(events, lambda event: event.kind),
        writes={"growth": tally.cache_write - tally.rewritten, "rewrite": tally.rewritten},
        uncached_share=tally.uncached / (tally.prompt or 1),
        rewrites_by_gap={name: by_gap.get(name, Loss(0, 0, nothing)) for name in COHORTS},
        rewrites_by_awaited=_losses(rewrites, lambda event: event.awaited),
        large_rereads=Rereads(
            len(large),
            _known_sum([each.dollars for each in large]) if large else nothing,
            turns[len(turns) // 2] if turns else None,
        ),
        unused_long_writes={"tokens": tally.unused_tokens, "dollars": float(tally.unused_premium)},
        dearest=[incident(key, event) for key, event in dearest],
        joules=total.joules,
        by=_by_dimension(rows, (tally, cost)),
        files=files,
        skipped=scan.skipped,
        unreadable=[printable(problem) for problem in scan.problems.unreadable],
        caveats=list(caveats(rows, tally, files)),
        hit_rate=total.hit_rate,
        wasted_unknown=why_waste_is_unknown(tally),
        judged_dollars=float(tally.judged_dollars),
        actions_since=recent_since(rows),
        content=by_class(rows, tally, None if total.dollars is None else total.cost),
        dearest_content=dearest_content(rows, with_paths=with_paths),
        unexplained=unexplained,
        passed_over=[printable(str(path)) for path in sorted(scan.problems.passed_over)],
        notes=[printable(note) for note in scan.problems.notes],
    )


def line(name: str, rows: Sequence[Row]) -> Line:
    return _line(name, *_sums(rows))


def _sums(rows: Sequence[Row]) -> _Sums:
    return _added([(row.tally, row.cost) for row in rows])


def _added(parts: Sequence[_Sums]) -> _Sums:
    if len(parts) == 1:
        return parts[0]
    tallies, costs = zip(*parts, strict=True)
    return Tally.sum(tallies), Cost.sum(list(costs))


def _line(name: str, tally: Tally, cost: Cost) -> Line:
    return Line(
        name,
        tally.calls if tally.uncounted_records < tally.records else None,
        tally.uncached,
        tally.cache_write,
        tally.cache_read,
        tally.output,
        dollars=cost.total if tally.unpriced_calls < tally.records else None,
        wasted=float(tally.wasted) if tally.judged_calls else None,
        cost=dict(zip(Cost.__struct_fields__, map(float, astuple(cost)), strict=True)),
        joules=float(tally.joules) if tally.metered_calls else None,
        hit_rate=(
            tally.cache_read / (tally.prompt or 1)
            if tally.unreported_calls < tally.records
            else None
        ),
    )


def _by_dimension(rows: Sequence[Row], whole: _Sums) -> dict[Dimension, list[Line]]:
    """Weeks and months are summed from days, and a name that all rows share is the whole."""
    by: dict[Dimension, list[Line]] = {}
    parts = [(row.tally, row.cost) for row in rows]
    keys = [row.key for row in rows]
    days: dict[str, _Sums] = {}
    for dimension in DIMENSIONS:
        groups = defaultdict(list)
        if dimension in ("week", "month"):
            for day, sums in days.items():
                groups[getattr(replace(keys[0], day=day), dimension)].append(sums)
        else:
            for name, sums in zip(map(attrgetter(dimension), keys), parts, strict=True):
                groups[name].append(sums)
        summed = {
            name: _added(groups[name]) if len(groups) > 1 else whole for name in sorted(groups)
        }
        days = summed if dimension == "day" else days
        by[dimension] = _in_order([_line(name, *sums) for name, sums in summed.items()], dimension)
    return by


def _in_order(lines: list[Line], dimension: Dimension) -> list[Line]:
    if dimension in _PEOPLE:
        lines.sort(key=lambda each: (-(each.dollars or 0), -(each.calls or 0)))
    elif dimension not in PERIODS:
        lines.sort(key=lambda each: (-(each.wasted or 0), -(each.dollars or 0), -(each.calls or 0)))
    return lines


def _losses(events: Iterable[CacheEvent], name_of: Callable[[CacheEvent], str]) -> dict[str, Loss]:
    groups = defaultdict(list)
    for event in events:
        groups[name_of(event)].append(event)
    losses = {name: Loss.of(group) for name, group in groups.items()}
    return dict(sorted(losses.items(), key=lambda item: (-(item[1].dollars or 0), -item[1].tokens)))


def _known_sum(amounts: Sequence[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return float(sum(known)) if known else None


def _incident_maker(rows: Sequence[Row], overall: Tally) -> Callable[[Key, CacheEvent], Incident]:
    ordinary: dict[tuple[str, str], Tally] = defaultdict(Tally)
    for row in rows:
        own = ordinary[row.key.session, row.key.role]
        own.ordinary_steps += row.tally.ordinary_steps
        own.ordinary_dollars += row.tally.ordinary_dollars

    def incident(key: Key, event: CacheEvent) -> Incident:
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
            key.user,
            where(event.after_step),
            event.precursor if event.kind == "unexplained" else None,
        )

    return incident
