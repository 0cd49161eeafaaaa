"""The audit as CSV: a row for each combination of names, or for each class of content."""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence

from warmline.profiler.audit.contents import Share
from warmline.profiler.audit.costs import Cost
from warmline.profiler.audit.report import DIMENSIONS, line
from warmline.profiler.audit.rows import Dimension, Row
from warmline.text import printable

_COUNTS = ("calls", "uncached", "cache_write", "cache_read", "output")


def as_csv(rows: Sequence[Row], by: Dimension | None) -> str:
    dimensions = (by,) if by else DIMENSIONS[:6]
    # These came later, and stand last so that no other column has moved.
    people = () if by else ("user", "team", "key")
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(getattr(row.key, name) for name in (*dimensions, *people))].append(row)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    parts = [f"dollars_{part}" for part in Cost.__struct_fields__]
    writer.writerow([*dimensions, *_COUNTS, "dollars", "wasted", *parts, "joules", *people])
    for names, group in sorted(groups.items()):
        summed = line("", group)
        costs = [None if summed.dollars is None else cost for cost in summed.cost.values()]
        amounts = (summed.dollars, summed.wasted, *costs, summed.joules)
        writer.writerow(
            [
                *map(_as_text, names[: len(dimensions)]),
                *(getattr(summed, name) for name in _COUNTS),
                *map(_as_amount, amounts),
                *map(_as_text, names[len(dimensions) :]),
            ]
        )
    return text.getvalue()


def content_as_csv(content: Mapping[str, Share]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["content", "tokens", "dollars"])
    for kind, share in content.items():
        writer.writerow([_as_text(kind), share.tokens, _as_amount(share.dollars)])
    return text.getvalue()


def _as_amount(amount: float | None) -> str:
    return "" if amount is None else f"{amount:z.6f}"


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
