"""`warmline lab`: the scorecard of harnesses, and the scripted provider by itself."""

import json
import signal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from warmline.cache.rules import providers
from warmline.text import one_line

if TYPE_CHECKING:
    from warmline.lab.script import Exchange


_FOLDER = click.Path(file_okay=False, path_type=Path)
_peers_dir = click.option(
    "--peers-dir",
    type=_FOLDER,
    help="Where peers are installed. By default, with Warmline's state.",
)


@click.group("lab", invoke_without_command=True, subcommand_metavar="[COMMAND]")
@click.option("--peer", "names", multiple=True, metavar="NAME", help="Only this one, and Warmline.")
@click.option("--scenario", "scenarios", multiple=True, metavar="NAME", help="Only this one.")
@_peers_dir
@click.option("--keep", type=_FOLDER, help="Leave each run's home, output and capture here.")
@click.option("--json", "as_json", is_flag=True, help="Print the cells as JSON.")
@click.pass_context
def command(
    context: click.Context,
    names: tuple[str, ...],
    scenarios: tuple[str, ...],
    peers_dir: Path | None,
    keep: Path | None,
    as_json: bool,
) -> None:
    """Run one scripted task through Warmline and other harnesses, and print a scorecard.

    The harnesses are real. The model is scripted, and billed by the providers' rules.
    """
    if context.invoked_subcommand is None:
        from warmline.cli import peers

        peers.run(names, scenarios, peers_dir, keep, as_json=as_json)
    elif any(context.params.values()):
        raise click.UsageError(f"Put options after `{context.invoked_subcommand}`.")


@command.command()
@click.argument("names", nargs=-1, metavar="[PEER]...")
@_peers_dir
def install(names: tuple[str, ...], peers_dir: Path | None) -> None:
    """Install pinned releases of the peers, or of all, with npm and uv."""
    from warmline.cli import peers

    peers.install(names, peers_dir)


@command.command()
@click.argument(
    "script", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any free one.")
@click.option(
    "--provider",
    type=click.Choice(list(providers())),
    help="Whose cache rules apply. By default, those of the dialect's author.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def serve(script: Path | None, port: int, provider: str | None, as_json: bool) -> None:
    """Serve every dialect on 127.0.0.1, and print what each request is billed.

    SCRIPT is a JSON file of replies, such as {"steps": [{"text": "Hello"}]}. Without one, every
    reply is "OK".
    """
    from warmline.lab.provider import LabProvider
    from warmline.lab.script import Answer, Script
    from warmline.lab.script_file import read_script

    steps: Script = read_script(script) if script else lambda _: Answer("OK")
    report = partial(_print_exchange, as_json=as_json)
    with LabProvider(steps, provider=provider, port=port, on_exchange=report) as lab:
        if as_json:
            click.echo(json.dumps({"type": "listening", "url": lab.url}))
        click.echo(
            "The model is scripted and the usage is simulated. Any key will do. Ctrl-C stops.\n"
            f"  ANTHROPIC_BASE_URL={lab.base_url('anthropic')}\n"
            f"  OPENAI_BASE_URL={lab.base_url('chat')}",
            err=True,
        )
        while True:
            signal.pause()


def _print_exchange(exchange: "Exchange", *, as_json: bool) -> None:
    counts = exchange.usage.counts() if exchange.usage else None
    if as_json:
        line = {
            "type": "request",
            "dialect": exchange.dialect,
            "model": exchange.prompt.model,
            "status": exchange.status,
            "rejection": exchange.rejection,
            "usage": counts,
        }
        click.echo(json.dumps(line))
        return
    billed = ", ".join(f"{name} {count:,}" for name, count in (counts or {}).items())
    outcome = exchange.rejection or billed
    click.echo(
        one_line(f"{exchange.status} {exchange.dialect} {exchange.prompt.model} {outcome}", 400)
    )
