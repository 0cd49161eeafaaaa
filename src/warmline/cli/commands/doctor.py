"""`warmline doctor`"""

import sys

import click

from warmline.text import printable

_MARKS = {"ok": "✓", "warning": "!", "failed": "✗"}


@click.command("doctor")
@click.option(
    "--model", "-m", metavar="PROVIDER/NAME", help="Check this model, not the configured one."
)
@click.option("--base-url", metavar="URL", help="The server, as the vendor's SDK would take it.")
@click.option(
    "--probe", is_flag=True, help="Send two small requests, to see whether the route caches."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(model: str | None, base_url: str | None, probe: bool, as_json: bool) -> None:
    """Check the settings and programs, and list what is picked up from other agents."""
    import asyncio

    import msgspec

    from warmline.agent.doctor import examine
    from warmline.agent.options import Options

    checks = asyncio.run(examine(Options(model=model, base_url=base_url), probe=probe))
    if as_json:
        click.echo(msgspec.json.encode({"checks": checks}))
    else:
        for check in checks:
            click.echo(printable(f"{_MARKS[check.status]} {check.name:<13}{check.detail}"))
        if not probe:
            click.echo("Pass --probe to see whether the route caches.", err=True)
    sys.exit(any(check.status == "failed" for check in checks))
