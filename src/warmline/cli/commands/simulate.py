"""`warmline simulate`"""

from pathlib import Path

import click

from warmline.errors import InputError
from warmline.text import printable


@click.command("simulate")
@click.argument("trace", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--read-multiplier",
    type=float,
    default=0.1,
    show_default=True,
    metavar="X",
    help="The price of a cache read, as a multiple of the input price.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(trace: Path, read_multiplier: float, as_json: bool) -> None:
    """Replay wait policies on the timing of past sessions.

    TRACE is a timing trace (requests.jsonl), a session log of Warmline's or another agent's,
    or a folder that holds either.
    """
    import msgspec
    from rich.console import Console

    from warmline.profiler.replay.reading import read_streams
    from warmline.profiler.replay.report import render, simulate

    def warn(message: str) -> None:
        click.echo(f"warmline: {printable(message)}", err=True)

    if not 0 <= read_multiplier <= 1:
        raise InputError(
            f"--read-multiplier must be from 0 to 1, such as 0.1, not {read_multiplier:g}."
        )
    report = simulate(read_streams(trace, warn), read_multiplier)
    if as_json:
        click.echo(msgspec.json.encode(report))
    else:
        Console(highlight=False).print(*render(report), sep="\n")
