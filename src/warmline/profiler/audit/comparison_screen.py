"""Before and after, on the terminal."""

from collections.abc import Sequence
from datetime import datetime

import click

from warmline.profiler.audit.comparison import (
    FEWEST_SESSIONS,
    FEWEST_STEPS,
    Comparison,
    Measure,
    Size,
)
from warmline.profiler.audit.screen import table
from warmline.text import plural

_MOST_PROJECTS = 4
_MOST_NAMES = 20


def format_comparisons(
    comparisons: Sequence[Comparison], at: datetime, width: int, unit: str
) -> str:
    """`unit` is what the sizes count: sessions or, where there are none, days."""
    overall = comparisons[0]
    headline = (
        f"{click.style(_headline(overall), bold=True)}\n"
        f"{_size(overall.before, unit)} before {at:%Y-%m-%d %H:%M}; "
        f"{_size(overall.after, unit)} after"
    )
    if not (overall.before.steps and overall.after.steps):
        return headline
    kinds = {each.by for each in comparisons[1:]}
    by, most = (kinds.pop(), _MOST_NAMES) if len(kinds) == 1 else ("project", _MOST_PROJECTS)
    named = [each for each in comparisons if each.by == by]
    named.sort(key=lambda each: -min(each.before.steps, each.after.steps))
    hidden = {each.name for each in named[most:]}
    shown = [each for each in comparisons if each.by != by or each.name not in hidden]
    columns = ["Before", "After", "95% interval", ""]
    costs = [[_name(each), *_cells(each.input_cost)] for each in shown]
    rewrites = [[_name(each), *_cells(each.rewritten)] for each in shown]
    notes = [
        "Input cost is a share of its price with no cache; rewritten is a share of repeated "
        "tokens. Intervals are of the change, in points. Other things may have changed that day."
    ]
    if any(each.input_cost.interval is None for each in shown):
        notes.append(f"A verdict needs {FEWEST_SESSIONS} {unit}s and {FEWEST_STEPS} steps a side.")
    if hidden:
        notes.append(f"--json has all {len(named)} {by}s.")
    sections = [
        headline,
        "\n".join(table([["Input cost", *columns], *costs], width)),
        "\n".join(table([["Rewritten", *columns], *rewrites], width)),
        click.style(click.wrap_text(" ".join(notes), width), dim=True),
    ]
    return "\n\n".join(sections)


def _headline(overall: Comparison) -> str:
    subject, measure = "Input cost", overall.input_cost
    if measure.interval is None:
        subject, measure = "Rewriting", overall.rewritten
    if measure.verdict == "too little data":
        return "There is too little data to tell."
    if measure.verdict == "no clear change":
        return f"{subject} shows no clear change."
    return f"{subject} was {measure.verdict} afterwards, as measured on the recorded usage."


def _size(size: Size, unit: str) -> str:
    return f"{plural(size.steps, 'step')} in {plural(size.sessions, unit)}"


def _name(comparison: Comparison) -> str:
    return "all" if comparison.by == "all" else f"{comparison.by} {comparison.name or '(none)'}"


def _cells(measure: Measure) -> list[str]:
    shares = ["-" if share is None else f"{share:.1%}" for share in (measure.before, measure.after)]
    bounds = [f"{100 * bound:+z.1f}" for bound in measure.interval or ()]
    return [*shares, " to ".join(bounds) or "-", measure.verdict]
