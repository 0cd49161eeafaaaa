"""The table style of `warmline simulate`."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from warmline.text import printable


def figure_table(title: str, first: str, figures: Sequence[str]) -> Table:
    table = Table(
        first, title=title, title_justify="left", box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0)
    )
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def bullets(sentences: Iterable[str]) -> Table:
    """They may name a user's sessions and models, so none is read as markup."""
    grid = Table.grid(padding=(0, 1))
    for sentence in sentences:
        grid.add_row("-", Text(printable(sentence), overflow="fold"))
    return grid


def token_cost(tokens: float) -> str:
    return f"{tokens / 1e6:,.1f}M" if tokens >= 1e7 else f"{tokens:,.0f}"
