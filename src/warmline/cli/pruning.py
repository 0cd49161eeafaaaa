"""`warmline sessions prune`: shows the disk space in use, asks, and removes."""

import asyncio
import os
import sys
import time
from collections.abc import Collection
from pathlib import Path

import click
import msgspec

from warmline.agent.pruning import KINDS, Selection, remove, select, size_of, sizes_by_kind
from warmline.config.places import Home
from warmline.errors import InputError
from warmline.session.store import project_folder
from warmline.text import file_size, plural, printable

_HOW = (
    "Nothing was removed. To remove what has not been used for a week, for example:\n"
    "  warmline sessions prune snapshots output --older-than 7"
)


def run_prune(
    kinds: Collection[str], days: int, *, yes: bool, everywhere: bool, as_json: bool
) -> None:
    home = Home.find()
    here = [project_folder(home, Path.cwd())]
    projects = sorted(home.state.glob("projects/*")) if everywhere else here
    sizes, total = sizes_by_kind(projects), size_of([home.state])
    if not as_json:
        click.echo("State of every repository:" if everywhere else "State of this repository:")
        for kind, size in sizes.items():
            click.echo(f"  {kind:<10}{file_size(size):>9}  {KINDS[kind]}")
        click.echo(printable(f"All of {home.state} takes {file_size(total)}."))
    selection = asyncio.run(select(projects, kinds, time.time() - days * 86_400, os.environ))
    removed = _remove_if_agreed(selection, days, yes=yes) if kinds else {}
    if as_json:
        report = {"folder": str(home.state), "total": total, "sizes": sizes, "removed": removed}
        click.echo(msgspec.json.encode(report))
    elif not kinds:
        click.echo(_HOW)
    else:
        click.echo(
            f"Removed {file_size(sum(removed.values()))}." if removed else "Nothing was removed."
        )


def _remove_if_agreed(selection: Selection, days: int, *, yes: bool) -> dict[str, int]:
    """The bytes that were removed, by kind."""
    for project in selection.in_use:
        text = f"A session is open in {project.name}, so its snapshots and output stay."
        click.echo(text, err=True)
    sizes = {kind: size_of(paths) for kind, paths in selection.paths.items() if paths}
    if not sizes:
        if days:
            age = plural(days, "day")
            click.echo(f"None of that is older than {age}. See --older-than.", err=True)
        return {}
    what = ", ".join(
        f"{plural(len(selection.paths[kind]), 'session log')} ({file_size(size)})"
        if kind == "sessions"
        else f"{file_size(size)} of {kind}"
        for kind, size in sizes.items()
    )
    if not yes and not sys.stdin.isatty():
        raise InputError(f"This would remove {what}. Pass --yes to do so.")
    if not yes and not click.confirm(f"Remove {what} for good?", err=True):
        return {}
    remove(selection)
    return sizes
