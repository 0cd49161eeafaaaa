"""`warmline diff`"""

import sys
import time

import click


@click.command("diff")
@click.argument("first", metavar="A.json")
@click.argument("second", metavar="B.json")
@click.option("--dialect", help="The API, such as anthropic or chat. Detected if unset.")
@click.option("--provider", help="Whose cache rules apply, such as llamacpp. Guessed if unset.")
@click.option("--model", help="The model, for the APIs that name it in the URL.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    first: str,
    second: str,
    dialect: str | None,
    provider: str | None,
    model: str | None,
    as_json: bool,
) -> None:
    """Show where request B stops extending request A.

    Each is a file that holds a request body, or CAPTURE#N for a recorded request. Exits 1 on a
    break.
    """
    import msgspec
    from msgspec.structs import replace

    from warmline.cli.overrides import model_overrides
    from warmline.profiler.diff import compare, load, read_pair
    from warmline.profiler.targets import Targets

    targets = Targets(provider, model_overrides())
    pair = read_pair(load(first), load(second), dialect)
    earlier, later = (replace(prompt, model=prompt.model or model or "") for prompt in pair)
    comparison = compare(earlier, later, targets, time.time())
    click.echo(msgspec.json.encode(comparison.as_json()) if as_json else comparison.as_text())
    sys.exit(1 if comparison.verdict.broke else 0)
