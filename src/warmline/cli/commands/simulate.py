"""`warmline simulate`"""

from pathlib import Path

import click

from warmline.errors import InputError
from warmline.text import printable


@click.command("simulate")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--read-multiplier",
    type=float,
    metavar="X",
    help="Replay on Anthropic's cache, with a read at X times the input price. Without it, "
    "settings are replayed on each session's own model, and wait policies at 0.1.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(paths: tuple[Path, ...], read_multiplier: float | None, as_json: bool) -> None:
    """Show what Warmline's settings and wait policies would have saved on past sessions.

    PATHS are any agent's transcripts, folders of them, or one timing trace (requests.jsonl).
    Without any, it looks where each agent keeps its sessions.
    """
    import msgspec
    from rich.console import Console

    from warmline.cli.overrides import model_overrides
    from warmline.cli.transcripts import Progress
    from warmline.profiler.audit.pricing import Pricing
    from warmline.profiler.replay.content.report import scrubbed_warning
    from warmline.profiler.replay.content.savings import replay_sessions
    from warmline.profiler.replay.reading import read_corpus
    from warmline.profiler.replay.report import render, simulate

    def warn(message: str) -> None:
        click.echo(f"warmline: {printable(message)}", err=True)

    if read_multiplier is not None and not 0 <= read_multiplier <= 1:
        raise InputError(
            f"--read-multiplier must be from 0 to 1, such as 0.1, not {read_multiplier:g}."
        )
    corpus = read_corpus(paths, warn, Progress())
    savings = None
    if corpus.sessions:
        pricing, progress = Pricing(model_overrides()), Progress("Replaying")
        savings = replay_sessions(
            corpus.sessions, corpus.other_calls, pricing, read_multiplier, warn, progress
        )
        progress(1)
    if savings and (warning := scrubbed_warning(savings.coverage)):
        warn(warning)
    report = simulate(corpus.streams, read_multiplier, savings)
    if as_json:
        click.echo(msgspec.json.encode(report))
    else:
        Console(highlight=False).print(*render(report), sep="\n")
