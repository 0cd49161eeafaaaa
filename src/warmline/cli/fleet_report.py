"""A fleet's report, as text."""

from collections.abc import Iterator

from warmline.fleet.coordinator.intervals import FEWEST_TASKS, Estimate
from warmline.fleet.coordinator.report import Comparison, Report, Tally
from warmline.fleet.results import Cost, TaskResult
from warmline.terminal.ledger import aligned, provenance
from warmline.text import dollars, one_line, plural, printable

_COLUMNS = ("tasks", "accepted", "uncached", "cache write", "cache read", "output", "dollars")
_MOST_LISTED = 10


def format_report(report: Report) -> str:
    rows = [
        ("role, policy", *_COLUMNS, "per accepted"),
        *(_row(f"{group.role}, {group.policy}", group) for group in report.groups),
        *([("shared prefix", "", "", *_cells(report.shared), "")] if report.shared.calls else []),
        _row("total", report.total),
    ]
    parts = [
        _troubles(report),
        aligned(rows),
        *map(_compared, report.comparisons),
        _remarks(report),
    ]
    return printable("\n\n".join(filter(None, map("\n".join, parts))))


def format_result(result: TaskResult) -> str:
    cost = f", {dollars(result.cost.dollars)}" if result.cost.dollars else ""
    # A command's output ends with a verdict, and then its exit code.
    reason = one_line(" ".join(result.reason.strip().splitlines()[-2:]), 240)
    return f"{result.key}: {result.status}{cost}{'. ' if reason else ''}{reason}"


def _troubles(report: Report) -> Iterator[str]:
    troubled = [row for row in report.results if row.reason and row.reason != report.stopped]
    yield from map(format_result, troubled[:_MOST_LISTED])
    if len(troubled) > _MOST_LISTED:
        yield f"And {len(troubled) - _MOST_LISTED:,} more, which --json lists."


def _row(name: str, tally: Tally) -> tuple[str, ...]:
    counts = (f"{tally.tasks:,}", f"{tally.accepted:,}")
    return (name, *counts, *_cells(tally.cost), _per_accepted(tally))


def _per_accepted(tally: Tally) -> str:
    return "-" if tally.dollars_per_accepted is None else dollars(tally.dollars_per_accepted)


def _cells(cost: Cost) -> tuple[str, ...]:
    return (*(f"{count:,}" for count in cost.usage.values()), dollars(cost.dollars))


def _compared(comparison: Comparison) -> Iterator[str]:
    yield _verdict(comparison)
    first, other = comparison.first, comparison.other
    if not first.tasks:
        return
    names = ("accepted", "cost per accepted", "steps a task", "folds a task", "restores a task")
    changes = (
        _change(comparison.accepted_change, "{:+.0%}"),
        _change(comparison.cost_ratio, "{:.2f}x"),
        _change(comparison.steps_ratio, "{:.2f}x"),
        ("", ""),
        _change(comparison.restores_change, "{:+.1f}"),
    )
    rows = zip(names, _measures(first), _measures(other), changes, strict=True)
    header = ("", str(first.policy), str(other.policy), "change", "95% interval")
    yield from aligned([header, *((*cells, *change) for *cells, change in rows)])
    if first.tasks < FEWEST_TASKS:
        yield f"An interval takes at least {FEWEST_TASKS} tasks."


def _measures(tally: Tally) -> tuple[str, ...]:
    counts = (tally.steps, tally.folds, tally.restores)
    means = ("-" if count is None else f"{count / tally.tasks:.1f}" for count in counts)
    return (f"{tally.accepted / tally.tasks:.0%}", _per_accepted(tally), *means)


def _change(estimate: Estimate | None, form: str) -> tuple[str, str]:
    if estimate is None:
        return "-", "-"
    bounds = " to ".join(map(form.format, estimate.interval or ()))
    return form.format(estimate.value), bounds or "-"


def _verdict(comparison: Comparison) -> str:
    first, other = comparison.first, comparison.other
    opening = f"{other.policy} against {first.policy}"
    if not first.tasks:
        return f"{opening}: no task has finished under both."
    facts = [f"{other.accepted:,} accepted against {first.accepted:,}"]
    if ratio := comparison.cost_ratio:
        facts.append(f"{ratio.value:.2f}x the cost per accepted result")
    for tally, ids in ((first, comparison.only_first), (other, comparison.only_other)):
        if ids:
            facts.append(f"only {tally.policy} passed {one_line(', '.join(ids), 120)}")
    return f"{opening}, on {plural(first.tasks, 'task')}: {'; '.join(facts)}."


def _remarks(report: Report) -> Iterator[str]:
    total = report.total
    if total.cost.calls:
        yield provenance(total.cost.dollars_are, total.cost.calls_without_usage)
    if unchecked := total.statuses.get("done"):
        yield f"Counted as accepted: {plural(unchecked, 'task')} with no acceptance command."
    if any(row.branch for row in report.results):
        yield f"Branches: {report.branches}*, from {report.commit[:10]}."
    yield f"Results and logs: {report.folder}"
    if report.stopped:
        yield report.stopped
    if left := total.statuses.get("unfinished"):
        yield f"Unfinished: {plural(left, 'task')}. Run the same command again to go on."
