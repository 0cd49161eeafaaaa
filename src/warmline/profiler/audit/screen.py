"""The audit on one screen: the waste and what to do about it, and then the evidence."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import click

from warmline.profiler.audit import figures
from warmline.profiler.audit.costs import LABELS, NOT_WASTE
from warmline.profiler.audit.report import Line, Loss, Report
from warmline.profiler.audit.rows import Dimension
from warmline.text import dollars, one_line, percent, plural, short_count

_BAR = 20
_MOST_LINES = 20
_REWRITES = ("expired", "edits", "unexplained")


def overview(report: Report, width: int, height: int) -> str:
    """On a short screen the bars go first, and then the blank lines."""
    above = [list(_headline(report, width)), list(_actions(report, width))]
    below = [list(_rewrites(report, width)), list(_footnotes(report, width))]
    paired = _joined(*above, _in_pairs(report), *below)
    layouts = [_joined(*above, _with_bars(report), *below), paired]
    fitting = (text for text in layouts if text.count("\n") + 1 < height)
    return next(fitting, paired.replace("\n\n", "\n"))


def breakdown(report: Report, by: Dimension, width: int) -> str:
    lines = report.by[by]
    shown = lines[-_MOST_LINES:] if by == "day" else lines[:_MOST_LINES]
    header = [by.capitalize(), "Calls", "Written", "Read", "Cached", "Cost", "Wasted"]
    rows = table([header, *map(_cells, shown)], width)
    if hidden := len(lines) - len(shown):
        rows.append(_dim(f"and {hidden:,} more; --csv has them all"))
    return _joined(_headline(report, width), rows, _footnotes(report, width))


def _joined(*sections: Iterable[str]) -> str:
    return "\n\n".join(text for section in sections if (text := "\n".join(section)))


def table(rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """The first row is the header. The first column is a name, cut to fit; the rest are figures."""
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    room = max(min(widths[0], width - sum(size + 2 for size in widths[1:])), 8)
    lines = []
    for name, *cells in rows:
        name = one_line(name, 1000)
        name = name if len(name) <= room else f"…{name[1 - room :]}"
        lines.append("  ".join([name.ljust(room), *map(str.rjust, cells, widths[1:])]))
    return [click.style(lines[0], bold=True), *lines[1:]]


def _cells(line: Line) -> list[str]:
    counts = [f"{line.calls:,}", short_count(line.cache_write), short_count(line.cache_read)]
    money = [dollars(line.dollars), dollars(line.wasted)]
    return [line.name or "(none)", *counts, percent(line.read_share), *money]


def _headline(report: Report, width: int) -> Iterator[str]:
    if report.wasted is None or report.dollars is None:
        waste = [loss for kind, loss in report.causes.items() if kind not in NOT_WASTE]
        lead = f"{short_count(sum(loss.tokens for loss in waste))} tokens wasted"
        rest = " on rewrites of the cache (unpriced)"
    else:
        lead = f"{dollars(report.wasted)} wasted"
        share = percent(report.wasted, report.dollars)
        rest = f" on rewrites of the cache: {share} of {dollars(report.dollars)}"
        rest += f" ({report.dollars_are})"
    yield click.style(lead, fg="red" if report.actions else "green", bold=True) + rest
    agents = ", ".join(line.name for line in report.by["agent"])
    yield _dim(one_line(f"{figures.scope(report)} · {agents}", width))


def _actions(report: Report, width: int) -> Iterator[str]:
    several = len(report.by["agent"]) > 1
    for number, action in enumerate(report.actions, start=1):
        cost = short_count(action.tokens) if action.dollars is None else dollars(action.dollars)
        problem = f"{action.agent}: {action.problem}" if several else action.problem
        amount = click.style(cost, bold=True)
        yield f"{number}. {amount}  {one_line(problem, width - len(cost) - 5)}"
        yield click.style(_wrapped(action.fix, width, "   "), fg="cyan")


def _costs(report: Report) -> list[tuple[str, float, str]]:
    """Each part's text, dollars and colour, the dearest first."""
    return [
        (
            f"{LABELS[name]:<21}{dollars(amount):>11} {percent(amount, report.dollars or 0):>4}",
            amount,
            "red" if name in _REWRITES else "blue",
        )
        for name, amount in sorted(report.cost.items(), key=lambda part: -part[1])
        if amount > 1e-9
    ]


def _with_bars(report: Report) -> Iterator[str]:
    costs = _costs(report)
    for text, amount, colour in costs:
        bar = "█" * round(_BAR * amount / costs[0][1]) or "▏"
        yield f"{text} {click.style(bar, fg=colour)}"


def _in_pairs(report: Report) -> Iterator[str]:
    texts = [text for text, _, _ in _costs(report)]
    half = (len(texts) + 1) // 2
    for pair in zip_longest(texts[:half], texts[half:], fillvalue=""):
        yield "     ".join(pair).rstrip()


def _rewrites(report: Report, width: int) -> Iterator[str]:
    totals, writes, large = report.totals, report.writes, report.large_rereads
    rewritten = percent(writes["rewrite"], totals["cache_write"])
    facts = {
        "Tokens": f"{short_count(totals['cache_read'])} read, {short_count(totals['cache_write'])} written "
        f"({rewritten} again), {percent(report.uncached_share)} uncached, "
        f"{short_count(totals['output'])} out"
    }
    if report.dearest:
        dearest = report.dearest[0]
        facts["By gap"] = _amounts(report.rewrites_by_gap)
        facts["Awaited"] = _amounts(report.rewrites_by_awaited)
        day = f"{dearest.at.astimezone():%b %d %H:%M}"
        amount = _amount(Loss(1, dearest.tokens, dearest.dollars))
        facts["Dearest"] = f"{amount} on {day}, {dearest.evidence}"
    if large.events:
        each = (
            f", each like {large.ordinary_turns:.0f} ordinary ones" if large.ordinary_turns else ""
        )
        facts["Re-read"] = f"{plural(large.events, 'turn')} repaid most of a long prompt{each}"
    if unused := report.unused_long_writes["tokens"]:
        premium = report.unused_long_writes["dollars"]
        cost = f" cost {dollars(premium)} extra and" if premium else ""
        facts["Unused"] = f"{short_count(unused)} long-lifetime tokens{cost} met no long wait"
    if report.joules is not None:
        facts["Energy"] = f"{figures.energy(report.joules)}, as reported"
    for name, fact in facts.items():
        yield click.style(f"{name:<9}", bold=True) + one_line(fact, width - 9)


def _amounts(losses: dict[str, Loss]) -> str:
    named = (f"{name} {_amount(loss)}" for name, loss in losses.items() if loss.events)
    return " · ".join(named).replace("under ", "<").replace("over ", ">").replace(" min", "m")


def _amount(loss: Loss) -> str:
    return f"{short_count(loss.tokens)} tokens" if loss.dollars is None else dollars(loss.dollars)


def _footnotes(report: Report, width: int) -> Iterator[str]:
    for note in (*report.caveats, figures.skipped(report)):
        if note:
            yield _dim(_wrapped(one_line(note, 3 * width), width))


def _wrapped(text: str, width: int, indent: str = "") -> str:
    return click.wrap_text(text, width, indent, indent)


def _dim(text: str) -> str:
    return click.style(text, dim=True)
