"""`warmline check`"""

import sys
from pathlib import Path

import click


@click.command("check")
@click.argument("capture", type=click.Path(path_type=Path))
@click.option("--allow", multiple=True, metavar="KIND", help="Let this kind pass. May be repeated.")
@click.option("--min-hit-rate", type=float, metavar="RATE", help="From 0 to 1, such as 0.8.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    capture: Path, allow: tuple[str, ...], min_hit_rate: float | None, as_json: bool
) -> None:
    """Fail if a capture shows a client breaking its cache.

    Exits 1 on a break or a low hit rate, and 2 where there is nothing to check.
    """
    import msgspec

    from warmline.profiler.capture import read_calls
    from warmline.profiler.check import Tally, failures

    tally = Tally.of(read_calls(capture))
    allowed = [kind.strip() for kinds in allow for kind in kinds.split(",")]
    found = failures(tally, allowed, min_hit_rate)
    if as_json:
        click.echo(msgspec.json.encode({"passed": not found, "failures": found} | tally.as_json()))
    else:
        outcome = f"{'Failed' if found else 'Passed'}: {tally.headline()}"
        click.echo("\n\n".join([*found, *tally.remarks(), outcome]))
    sys.exit(1 if found else 0)
