"""`warmline lab`. A subcommand from another module joins with `command.add_command`."""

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


@click.group("lab")
def command() -> None:
    """Try clients against a scripted provider that bills by the real rules."""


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
    """Serve all three dialects on 127.0.0.1, and print what each request is billed.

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
