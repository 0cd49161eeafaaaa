"""The audit on one screen: the waste and what to do about it, and then the evidence."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import click

from warmline.profiler.audit import figures
from warmline.profiler.audit.actions import RECENT_DAYS
from warmline.profiler.audit.context import class_name
from warmline.profiler.audit.costs import NOT_WASTE
from warmline.profiler.audit.report import Line, Report
from warmline.profiler.audit.rows import PERIODS, Dimension, Loss
from warmline.text import dollars, one_line, percent, plural, short_count

_BAR = 20
_MOST_LINES = 20
_MOST_NAMES = 5
_SHORTEST_NAME = 10
_LESSER_FACTS = ("Re-read", "Unused", "Awaited", "Dearest", "By gap")
_REWRITES = ("expired", "edits", "unexplained")


def overview(report: Report, width: int, height: int) -> str:
    """On a short screen the bars go first, then the blank lines, and then the lesser facts."""
    above = [list(_headline(report, width, with_advice=True)), list(_actions(report, width))]
    facts, notes = _facts(report), list(_footnotes(report, width))

    def layout(costs: Iterable[str], without: Sequence[str] = ()) -> str:
        lines = [
            click.style(f"{name:<9}", bold=True) + one_line(fact, width - 9)
            for name, fact in facts.items()
            if name not in without
        ]
        return _joined(*above, costs, lines, notes)

    layouts = [layout(_with_bars(report)), layout(_in_pairs(report))] + [
        layout(_in_pairs(report), _LESSER_FACTS[:count]).replace("\n\n", "\n")
        for count in range(len(_LESSER_FACTS) + 1)
    ]
    return next((text for text in layouts if text.count("\n") + 1 < height), layouts[-1])


def breakdown(report: Report, by: Dimension, width: int) -> str:
    lines = report.by[by]
    shown = lines[-_MOST_LINES:] if by in PERIODS else lines[:_MOST_LINES]
    header = [by.capitalize(), "Calls", "Written", "Read", "Cached", "Cost", "Wasted"]
    rows = table([header, *map(_cells, shown)], width)
    if hidden := len(lines) - len(shown):
        rows.append(_dim(f"and {hidden:,} more; --csv has them all"))
    if not any(line.name for line in lines):
        rows.append(_dim(f"No call names a {by}. If a column does, add --column {by}=COLUMN."))
    return _joined(_headline(report, width), rows, _footnotes(report, width))


def content(report: Report, width: int) -> str:
    def cells(name: str, tokens: int, amount: float | None) -> list[str]:
        share = "" if amount is None else percent(amount, report.dollars or 0)
        return [name, short_count(tokens), dollars(amount), share]

    columns = ["Tokens sent", "Cost", "Share"]
    classes = [
        cells(class_name(k), each.tokens, each.dollars) for k, each in report.content.items()
    ]
    tables = [table([["Content", *columns], *classes], width)]
    for group, shares in report.dearest_content.items():
        if rows := [cells(each.name, each.tokens, each.dollars) for each in shares[:_MOST_NAMES]]:
            tables.append(table([[f"Dearest {group}", *columns], *rows], width))
    is_divided = "file_reads" in report.content
    note = [_dim(_wrapped(figures.CONTENT_NOTE if is_divided else figures.NO_CONTENT_NOTE, width))]
    return _joined(_headline(report, width), *tables, note, _footnotes(report, width))


def unexplained(report: Report, width: int) -> str:
    if not report.causes:
        return _joined(_headline(report, width), _footnotes(report, width))
    found = report.unexplained
    losses = {"In the head": found.in_head, "In the history": found.in_history}
    rows = [[name, f"{loss.events:,}", _amount(loss)] for name, loss in losses.items()]
    after = [_wrapped(figures.correlation(each), width) for each in found.after]
    dearest = [
        [
            f"{each.at.astimezone():%b %d %H:%M} {each.session}",
            each.where,
            _amount(Loss(1, each.tokens, each.dollars)),
        ]
        for each in report.dearest
        if each.where
    ]
    return _joined(
        _headline(report, width),
        table([["Unexplained, by where it broke", "Rewrites", "Wasted"], *rows], width),
        [click.style("Rewrites followed", bold=True), *after] if after else [],
        table([["Dearest", "Broke", "Wasted"], *dearest[:_MOST_NAMES]], width) if dearest else [],
        [_dim(_wrapped(figures.UNEXPLAINED_NOTE, width))],
        _footnotes(report, width),
    )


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
    counts = [
        figures.known(line.calls, "{:,}".format),
        short_count(line.cache_write),
        short_count(line.cache_read),
    ]
    money = [dollars(line.dollars), figures.known(line.wasted)]
    return [line.name or "(none)", *counts, figures.known(line.hit_rate, percent), *money]


def _headline(report: Report, width: int, *, with_advice: bool = False) -> Iterator[str]:
    waste = sum(loss.tokens for kind, loss in report.causes.items() if kind not in NOT_WASTE)
    spent = f"{dollars(report.dollars)} ({report.dollars_are})"
    colour = "red" if waste else None
    if report.wasted is not None:
        lead, colour = f"{dollars(report.wasted)} wasted", colour or "green"
        share = percent(report.wasted, report.judged_dollars)
        rest = f" on rewrites of the cache: {share} of {spent}"
        if report.wasted_unknown:
            rest = (
                f" on rewrites: {share} of the {dollars(report.judged_dollars)} that can be judged"
            )
            is_less = report.judged_dollars < (report.dollars or 0) - 0.005
            rest += f"; {spent} in all" if is_less else f" ({report.dollars_are})"
    elif waste:
        lead = f"{short_count(waste)} tokens wasted"
        rest = " on rewrites of the cache" + (
            " (unpriced)" if report.dollars is None else f"; {spent} spent"
        )
    else:
        lead = "Unpriced calls" if report.dollars is None else f"{spent} spent"
        rest = f"; hit rate {figures.known(report.hit_rate, percent)}; waste unknown"
    yield click.style(lead, fg=colour, bold=True) + rest
    agents = ", ".join(line.name for line in report.by["agent"])
    scope = figures.scope(report)
    if with_advice and report.actions and report.by["day"][0].name < report.actions_since:
        scope += f" · advice: last {RECENT_DAYS} days"
    has_room = len(scope) + _SHORTEST_NAME < width
    yield _dim(one_line(f"{scope} · {agents}" if has_room else scope, width))


def _actions(report: Report, width: int) -> Iterator[str]:
    several = len(report.by["agent"]) > 1
    for number, action in enumerate(report.actions, start=1):
        cost = short_count(action.tokens) if action.dollars is None else dollars(action.dollars)
        if action.dollars is None and action.cheaper_by:
            cost = percent(action.cheaper_by)
        problem = f"{action.agent}: {action.problem}" if several else action.problem
        lead = f"{number}. {cost}  "
        text = click.wrap_text(one_line(problem, 2 * width - 30), width, lead, "   ")
        yield text.replace(cost, click.style(cost, bold=True), 1)
        yield click.style(_wrapped(action.fix, width, "   "), fg="cyan")


def _costs(report: Report) -> list[tuple[str, float, str]]:
    """Each part's text, dollars and colour, the dearest first."""
    labels = figures.cost_labels(report)
    return [
        (
            f"{labels[name]:<21}{dollars(amount):>11} {percent(amount, report.dollars or 0):>4}",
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


def _facts(report: Report) -> dict[str, str]:
    read, written, output = (
        report.totals[each] or 0 for each in ("cache_read", "cache_write", "output")
    )
    large = report.large_rereads
    again = f" ({percent(report.writes['rewrite'], written)} again)" if report.causes else ""
    facts = {
        "Tokens": f"{short_count(read)} read, {short_count(written)} written{again}, "
        f"{percent(report.uncached_share)} uncached, {short_count(output)} out"
    }
    if report.dearest:
        dearest = report.dearest[0]
        facts["By gap"] = _amounts(report.rewrites_by_gap)
        if report.rewrites_by_awaited.keys() - {"unknown"}:
            facts["Awaited"] = _amounts(report.rewrites_by_awaited)
        day = f"{dearest.at.astimezone():%b %d %H:%M}"
        amount = _amount(Loss(1, dearest.tokens, dearest.dollars))
        facts["Dearest"] = f"{amount} on {day}, {dearest.evidence}"
    if inferred := _inferred(report):
        facts["Inferred"] = inferred
    if large.events:
        each = (
            f", each like {large.ordinary_turns:.0f} ordinary ones" if large.ordinary_turns else ""
        )
        facts["Re-read"] = f"{plural(large.events, 'turn')} repaid most of a long prompt{each}"
    if unused := report.unused_long_writes["tokens"]:
        premium = report.unused_long_writes["dollars"]
        cost = f" cost {dollars(premium)} extra and" if premium else ""
        facts["Unused"] = f"{short_count(unused)} long-lifetime tokens{cost} met no long wait"
    if "file_reads" in report.content:
        facts["Content"] = f"{_dearest_classes(report)}; see --by content"
    if report.joules is not None:
        facts["Energy"] = f"{figures.energy(report.joules)}, as reported"
    return facts


def _dearest_classes(report: Report) -> str:
    sizes = {
        kind: (share.dollars or 0) if report.dollars else share.tokens
        for kind, share in report.content.items()
    }
    kinds = [kind for kind in sizes if kind not in ("output", "not_recorded")][:2]
    whole = sum(sizes.values())
    return ", ".join(f"{class_name(kind).lower()} {percent(sizes[kind], whole)}" for kind in kinds)


def _inferred(report: Report) -> str | None:
    head, history = report.unexplained.in_head.events, report.unexplained.in_history.events
    if not head + history:
        return None
    return f"{head:,} of {head + history:,} unexplained broke in the head; see --by unexplained"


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
