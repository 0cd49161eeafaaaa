"""What the commands that read transcripts share: their paths, filters and progress."""

import functools
import math
import sys
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from warmline.errors import InputError

_NAMES = ("agent", "role", "model", "project", "session", "user", "team", "key")
DIMENSIONS = [*_NAMES, "day", "week", "month"]
_BAR = 30
_QUIET_SECONDS = 2
_DAY = click.DateTime(["%Y-%m-%d"])


def selects_calls(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command `paths`, `columns`, and its filters as one argument, `only`."""

    @functools.wraps(command)
    def run(since: datetime | None, until: datetime | None, **options: Any) -> None:
        from warmline.profiler.audit.rows import Filter

        names: Any = {name: text for name in _NAMES if (text := options.pop(name))}
        if since and until and since > until:
            raise InputError("--since is later than --until.")
        only = Filter(names, since.date() if since else None, until.date() if until else None)
        columns = {}
        if texts := options.pop("columns"):
            from warmline.profiler.transcripts.exports.formats import parse_mapping

            columns = parse_mapping(texts)
        command(only=only, columns=columns, **options)

    decorators = [
        click.argument("paths", nargs=-1, type=click.Path(readable=False, path_type=Path)),
        *(
            click.option(f"--{name}", metavar="TEXT", help=f"Only where the {name} contains this.")
            for name in _NAMES
        ),
        click.option("--since", type=_DAY, metavar="DAY", help="From this local day, YYYY-MM-DD."),
        click.option("--until", type=_DAY, metavar="DAY", help="Up to and including this one."),
        click.option(
            "--column",
            "columns",
            multiple=True,
            metavar="FIELD=COLUMN",
            help="Read a table's column as this field, as in prompt=tokens_in. May be repeated.",
        ),
    ]
    return functools.reduce(lambda inner, wrap: wrap(inner), reversed(decorators), run)


class Progress:
    """Shows the share that is done: as a bar on a terminal, else now and then as a line."""

    def __init__(self, doing: str = "Reading") -> None:
        self._doing = doing
        self._is_terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (0 if self._is_terminal else _QUIET_SECONDS)

    def __call__(self, share: float) -> None:
        if share >= 1:
            if self._is_terminal:
                click.echo("\r\x1b[K", nl=False, err=True)
        elif (now := time.monotonic()) >= self._due:
            self._due = now + (0.1 if self._is_terminal else 2 * _QUIET_SECONDS)
            if self._is_terminal:
                bar = f"{'█' * math.ceil(_BAR * share):░<{_BAR}}"
                click.echo(f"\r\x1b[K{self._doing} {bar} {share:.0%}", nl=False, err=True)
            else:
                click.echo(f"{self._doing}: {share:.0%}", err=True)


def nothing_matches() -> InputError:
    return InputError(
        "No call matches the filters. `warmline audit --by agent` lists what there is."
    )
