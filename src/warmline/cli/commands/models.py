"""`warmline models`"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from warmline.errors import WarmlineError
from warmline.text import printable, short_count

if TYPE_CHECKING:
    from warmline.agent.known_models import ModelRow

_HEADINGS = ("Model", "Window", "Input", "Read", "Write", "Output", "")
_LEGEND = (
    "List prices, in dollars per million tokens; Read and Write are the cache's. `-` is unpriced.\n"
    "A model is ready when its provider has a credential: see `warmline login`."
)


@click.command("models")
@click.argument("words", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="List every model in the price list.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(words: tuple[str, ...], everything: bool, as_json: bool) -> None:
    """List the usual models with their prices, or all those whose names have WORDS."""
    import msgspec

    from warmline.agent.known_models import model_rows, search_models, usual_models
    from warmline.cli.overrides import warn
    from warmline.transport.credentials.user import UserSetup
    from warmline.transport.providers.registry import Endpoints

    endpoints = Endpoints(UserSetup.load(Path.cwd(), os.environ, warn))
    query = " ".join(words)
    models = search_models(endpoints, query) if query or everything else usual_models(endpoints)
    if not models:
        raise WarmlineError(f"No model matches {query!r}. Any PROVIDER/NAME can still be used.")
    rows = sorted(model_rows(endpoints, models), key=lambda row: not row.ready)
    click.echo(msgspec.json.encode({"models": rows}) if as_json else f"{_table(rows)}\n\n{_LEGEND}")


def _table(rows: "list[ModelRow]") -> str:
    lines = [_HEADINGS, *map(_cells, rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in lines
    )


def _cells(row: "ModelRow") -> tuple[str, ...]:
    prices = (row.input, row.cache_read, row.cache_write, row.output)
    return (
        printable(row.model),
        short_count(row.context_window),
        *("-" if price is None else f"{price:.4g}" for price in prices),
        "ready" if row.ready else "",
    )
