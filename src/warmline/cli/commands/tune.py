"""`warmline tune`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from warmline.cli.transcripts import selects_calls
from warmline.errors import InputError

if TYPE_CHECKING:
    from warmline.profiler.audit.rows import Filter


@click.command("tune")
@selects_calls
@click.option(
    "--set",
    "chosen",
    multiple=True,
    metavar="NAME=VALUE",
    help="Take this change in place of the recommended ones. May be repeated.",
)
@click.option("--verify", is_flag=True, help="Run the real client in the lab, with and without.")
@click.option("--apply", is_flag=True, help="Show the diff, ask, and write it.")
@click.option("--undo", is_flag=True, help="Take back the last --apply.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option(
    "--peers-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the lab's peers are installed. By default, with Warmline's state.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    paths: tuple[Path, ...],
    only: "Filter",
    columns: dict[str, str],
    chosen: tuple[str, ...],
    verify: bool,
    apply: bool,
    undo: bool,
    yes: bool,
    peers_dir: Path | None,
    as_json: bool,
) -> None:
    """Recommend a cache lifetime for each role; verify, apply and undo it.

    It replays the waits in your transcripts: those in PATHS, or else wherever each agent keeps
    them. Nothing is changed without --apply or --undo.
    """
    from warmline.cli.tuning import Tuning

    selects = bool(paths or columns or only.names or only.since or only.until)
    if undo and (selects or chosen or verify or apply):
        raise InputError("--undo goes only with --yes and --json.")
    if chosen and selects:
        raise InputError("--set reads no transcripts, so it takes no paths or filters.")
    with Tuning(as_json=as_json, asks=not yes) as tuning:
        if undo:
            tuning.undo()
            return
        changes = tuning.choose(chosen) if chosen else tuning.recommend(paths, only, columns)
        if verify:
            tuning.verify(changes, peers_dir)
        tuning.offer(changes, apply=apply)
