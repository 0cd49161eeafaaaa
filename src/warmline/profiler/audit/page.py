"""The audit as one HTML file that needs no network."""

import base64
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import partial
from hashlib import sha256
from heapq import nlargest
from importlib.resources import files

import jinja2
import msgspec

from warmline.cache.kinds import KINDS
from warmline.profiler.audit import figures
from warmline.profiler.audit.caveats import COUNTS_TWICE
from warmline.profiler.audit.context import class_name
from warmline.profiler.audit.costs import NOT_WASTE
from warmline.profiler.audit.report import LONG_PROMPT, Line, Report
from warmline.profiler.audit.rows import PERIODS, WAIT_EDGES, Dimension, Filter, Row, wait_bin
from warmline.profiler.audit.scan import Scan
from warmline.profiler.audit.timelines import timelines
from warmline.text import dollars, percent, plural, printable, short_count
from warmline.wire.messages import Json

_TIMELINES = 20
_MOST_LINES = 500
_SORTED_BY = ("dollars", "wasted", "calls", "uncached", "cache_write", "cache_read", "output")
_MOST_PERIODS = 16
# Past this many days, the bars are weeks.
_MOST_DAYS = 92


def render_page(
    report: Report, scan: Scan, rows: Sequence[Row], only: Filter, *, with_prompts: bool
) -> bytes:
    sessions = [line.name for line in report.by["session"] if line.name][:_TIMELINES]
    charts = {
        "parts": [
            (name, label)
            for name, label in figures.cost_labels(report).items()
            if report.cost[name] > 1e-9
        ],
        "periods": _periods(report.by["day"]),
        "waits": _waits(rows),
        "timelines": timelines(scan, sessions, only, with_prompts=with_prompts),
    }
    script = f"/*\n{_asset('uPlot.LICENSE')}*/\n{_asset('uPlot.iife.min.js')}\n{_asset('page.js')}"
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "dollars": dollars,
        "plural": plural,
        "printable": printable,
        "tokens": short_count,
        "percent": percent,
        "energy": figures.energy,
        "known": figures.known,
        "correlation": figures.correlation,
        "class_name": class_name,
        "listed": _listed,
    }
    page = environment.from_string(_asset("page.html")).render(
        report=report,
        scope=figures.scope(report),
        skipped=figures.skipped(report),
        only=only,
        warnings=_warnings(report),
        named=[by for by, lines in report.by.items() if any(line.name for line in lines)],
        kinds=KINDS,
        not_waste=NOT_WASTE,
        long_prompt=LONG_PROMPT,
        trend=_trend(report),
        zone=" and ".join(dict.fromkeys(time.localtime(row.last_at).tm_zone for row in rows)),
        notes={"content": figures.CONTENT_NOTE, "unexplained": figures.UNEXPLAINED_NOTE},
        charted=sessions,
        charts=msgspec.to_builtins(charts),
        style=_asset("uPlot.min.css") + _asset("page.css"),
        script=script,
        script_hash=base64.b64encode(sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="replace")


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _warnings(report: Report) -> Iterator[str]:
    """What may make the headline wrong. Notes name the sender's files, so they are only counted."""
    if report.wasted_unknown:
        scope = "" if report.wasted is None else " The headline covers only the others."
        yield report.wasted_unknown + scope
    if COUNTS_TWICE in report.caveats:
        yield COUNTS_TWICE
    if count := len(report.unreadable) + len(report.notes):
        yield (
            f"The figures may be incomplete: `warmline audit` gave {plural(count, 'warning')} "
            "about files, pages, columns or records that it did not read."
        )


def _listed(lines: Sequence[Line]) -> Sequence[Line]:
    """Of a long table, the largest by each column, so that any sort begins with the right lines."""
    if len(lines) <= _MOST_LINES:
        return lines

    def size(column: str, line: Line) -> float:
        return getattr(line, column) or 0

    each = _MOST_LINES // 2
    kept = {line.name for by in _SORTED_BY for line in nlargest(each, lines, partial(size, by))}
    return [line for line in lines if line.name in kept]


def _trend(report: Report) -> Dimension:
    """The shortest period of which there are few enough to read."""
    return next((each for each in PERIODS if len(report.by[each]) <= _MOST_PERIODS), "month")


def _periods(days: Sequence[Line]) -> Json:
    """Cost by part, for every day or week from the first to the last, idle ones included."""
    first, last = (date.fromisoformat(line.name) for line in (days[0], days[-1]))
    length = 1 if (last - first).days < _MOST_DAYS else 7
    first -= timedelta(first.weekday() if length == 7 else 0)
    count = (last - first).days // length + 1
    costs: dict[str, list[float]] = defaultdict(lambda: [0] * count)
    for line in days:
        for part, amount in line.cost.items():
            costs[part][(date.fromisoformat(line.name) - first).days // length] += amount
    return {
        "unit": "day" if length == 1 else "week",
        "starts": [first + timedelta(length * number) for number in range(count)],
        "costs": dict(costs),
    }


def _waits(rows: Sequence[Row]) -> Json:
    rewrites = Counter(
        wait_bin(event.wait)
        for row in rows
        for event in row.events
        if event.is_waste and event.wait is not None
    )
    steps = [sum(column) for column in zip(*(row.waits for row in rows if row.waits), strict=True)]
    return {
        "edges": WAIT_EDGES,
        "steps": steps,
        "rewrites": [min(rewrites[number], count) for number, count in enumerate(steps)],
        "lifetimes": sorted({row.lifetime for row in rows if row.lifetime}),
    }
