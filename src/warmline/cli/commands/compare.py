"""`warmline compare`"""

import shutil
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from warmline.cli.transcripts import DIMENSIONS, Progress, nothing_matches, selects_calls
from warmline.errors import InputError

if TYPE_CHECKING:
    from warmline.profiler.audit.rows import Dimension, Filter


@click.command("compare")
@click.option(
    "--at",
    required=True,
    metavar="DATE",
    help="When the change was made, as 2026-12-01 or 2026-12-01T14:30, in local time.",
)
@selects_calls
@click.option("--by", type=click.Choice(DIMENSIONS), help="Compare each of these apart.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    at: str,
    paths: tuple[Path, ...],
    only: "Filter",
    columns: dict[str, str],
    by: "Dimension | None",
    as_json: bool,
) -> None:
    """Measure what was really paid before and after a change.

    PATHS are as for `warmline audit`.
    """
    from warmline.cli.overrides import model_overrides, warn
    from warmline.profiler.audit.calls import explain_paths
    from warmline.profiler.audit.comparison import compare
    from warmline.profiler.audit.comparison_screen import format_comparisons
    from warmline.profiler.audit.rows import Key

    try:
        moment = datetime.fromisoformat(at).astimezone()
    except (ValueError, OverflowError):
        raise InputError(f"--at is {at!r}. Write it as 2026-12-01 or 2026-12-01T14:30.") from None
    calls = explain_paths(paths, model_overrides(), warn, columns, Progress())
    if not (calls := [each for each in calls if only.admits(Key.of(each.finding.call))]):
        raise nothing_matches()
    comparisons = compare(calls, moment.timestamp(), by)
    if as_json:
        click.echo(msgspec.json.encode({"at": moment, "groups": comparisons}))
    else:
        unit = "session" if any(each.finding.call.thread.session for each in calls) else "day"
        width = shutil.get_terminal_size().columns
        click.echo(format_comparisons(comparisons, moment, width, unit))
