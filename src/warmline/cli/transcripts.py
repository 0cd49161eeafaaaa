"""What the commands that read transcripts share: their paths and filters."""

import functools
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from warmline.errors import InputError

_NAMES = ("agent", "role", "model", "project", "session")
_DAY = click.DateTime(["%Y-%m-%d"])


def selects_calls(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command `paths`, and its filters as one argument, `only`."""

    @functools.wraps(command)
    def run(since: datetime | None, until: datetime | None, **options: Any) -> None:
        from warmline.profiler.audit.rows import Filter

        names: Any = {name: text for name in _NAMES if (text := options.pop(name))}
        if since and until and since > until:
            raise InputError("--since is later than --until.")
        only = Filter(names, since.date() if since else None, until.date() if until else None)
        command(only=only, **options)

    decorators = [
        click.argument("paths", nargs=-1, type=click.Path(readable=False, path_type=Path)),
        *(
            click.option(f"--{name}", metavar="TEXT", help=f"Only where the {name} contains this.")
            for name in _NAMES
        ),
        click.option("--since", type=_DAY, metavar="DAY", help="From this local day, YYYY-MM-DD."),
        click.option("--until", type=_DAY, metavar="DAY", help="Up to and including this one."),
    ]
    return functools.reduce(lambda inner, wrap: wrap(inner), reversed(decorators), run)


def nothing_matches() -> InputError:
    return InputError(
        "No call matches the filters. `warmline audit --by agent` lists what there is."
    )
