"""The ledger, as text."""

from collections.abc import Iterator, Sequence

from warmline.agent.costs.ledger import Basis, Line, Loss, Statement
from warmline.text import dollars, plural, printable

_COLUMNS = ("calls", "uncached", "cache write", "cache read", "output", "dollars")
_LOSSES = {"declared": "Break", "undeclared": "UNDECLARED BREAK", "server": "Miss"}


def format_ledger(statement: Statement, *, simulated: bool = False) -> str:
    lines = statement.lines if len(statement.lines) > 1 else []
    rows = [("", *_COLUMNS), *map(_row, [*lines, statement.total])]
    return printable("\n".join([*aligned(rows), *_remarks(statement, simulated)]))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A name on the left, and figures to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    ]


def describe_loss(loss: Loss) -> str:
    cost = f"about {loss.tokens:,} tokens, {dollars(loss.dollars)}"
    return f"{_LOSSES[loss.source]} ({loss.kind}): {loss.reason}; {cost}."


def _row(line: Line) -> tuple[str, ...]:
    counts = (f"{count:,}" for count in (line.calls, *line.usage.values()))
    return (line.name, *counts, dollars(line.dollars))


def _remarks(statement: Statement, simulated: bool) -> Iterator[str]:
    rate = statement.hit_rate
    facts = ["unknown (the server reported no cache usage)" if rate is None else f"{rate:.1%}"]
    times = {"hits": statement.first_token_on_hits, "misses": statement.first_token_on_misses}
    known = [f"{time:.2f}s on {name}" for name, time in times.items() if time is not None]
    if known and not simulated:
        facts.append(f"first token {', '.join(known)}")
    if statement.writes_by_ttl:
        facts.append(f"written for {' and '.join(statement.writes_by_ttl)}")
    if statement.joules is not None:
        facts.append(f"{statement.joules:,.1f} J measured")
    yield f"Hit rate {'; '.join(facts)}."
    yield provenance(statement.dollars_are, statement.calls_without_usage, simulated=simulated)
    folds = statement.folds
    # Without a fold of its own, a run can still have undone an earlier run's.
    yield from (describe_loss(x) for x in statement.losses if x.kind != "fold" or not folds.count)
    if folds.count or folds.restores:
        yield (
            f"{plural(folds.count, 'fold')} removed about {folds.tokens_removed:,} tokens, with "
            f"{plural(folds.restores, 'restore')}; estimated net saving "
            f"{dollars(folds.net_saving)}."
        )
    if not statement.losses:
        yield "No cache breaks."
    yield from statement.warnings


def provenance(basis: Basis, missing: int, *, simulated: bool = False) -> str:
    money = {
        "billed": "dollars are as billed",
        "estimated": "dollars are estimated from list prices",
        "unknown": "dollars are unknown",
        "unpriced": "there is no price for this model (set `prices` under [models])",
    }[basis]
    gap = f" {plural(missing, 'call')} reported no usage." if missing else ""
    return f"Tokens are {'simulated' if simulated else 'as billed'}; {money}.{gap}"
