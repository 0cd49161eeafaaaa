"""`warmline fleet`"""

from pathlib import Path
from typing import Any

import click

from warmline.cli.flags import shared_flags

_COUNT = click.IntRange(min=1)


@click.command("fleet")
@click.argument("tasks_file", metavar="TASKS.jsonl", type=Path)
@shared_flags
@click.option("--workers", type=_COUNT, default=4, metavar="N", help="Tasks at once. Default: 4.")
@click.option(
    "--max-dollars",
    type=click.FloatRange(min=0),
    metavar="X",
    help="Limit on the whole fleet's spending, earlier runs included.",
)
@click.option(
    "--briefing",
    "briefing_file",
    type=Path,
    metavar="FILE",
    help="A prompt that is explored once. Every task forks the result.",
)
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="NAME:KEY=VALUE,...",
    help="Run each task under each policy, such as `default` and long:ttl=1h. The keys are ttl, "
    "keepalive, checkpoint, fold, model, effort and context.",
)
@click.option("--name", metavar="NAME", help="Tells fleets apart. Default: the task file's name.")
@click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster: HOST:PORT, or auto.")
@click.option("--cache-keys", type=_COUNT, metavar="N", help="Spread the tasks over so many.")
@click.option("--warm/--no-warm", default=True, help="--no-warm is a control: all start at once.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(as_json: bool, **flags: Any) -> None:
    """Run one agent for each line of a file, each ending as a git branch.

    A line is {"id": "fix-tax", "prompt": "...", "accept": "make test"}; the last field is optional.
    Tasks start from HEAD, in worktrees of their own. Run the same command again to resume.
    """
    from warmline.cli.fleet_run import run_fleet
    from warmline.fleet.coordinator.plan import Choices

    run_fleet(Choices(**flags), as_json=as_json)
