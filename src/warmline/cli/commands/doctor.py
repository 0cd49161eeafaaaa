"""`warmline doctor`"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from warmline.text import printable

if TYPE_CHECKING:
    from warmline.agent.setup_report import Check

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
        click.echo("\n".join(_lines(checks)))
        if not probe:
            click.echo("Pass --probe to see whether the route caches.", err=True)
    sys.exit(any(check.status == "failed" for check in checks))


def _lines(checks: list["Check"]) -> Iterator[str]:
    """Group the checks by name, with the worst last, where the eye ends up."""
    names = [check.name for check in checks]
    ordered = sorted(checks, key=lambda c: (list(_MARKS).index(c.status), names.index(c.name)))
    for check in ordered:
        label, detail = f"{_MARKS[check.status]} {check.name:<13}", printable(check.detail)
        yield _fitted(label, detail) if sys.stdout.isatty() else label + detail


def _fitted(label: str, detail: str) -> str:
    """Shorten paths, and wrap between words under the label. A pipe gets whole lines."""
    import shutil
    import textwrap

    for folder, short in ((Path.cwd(), "./"), (Path.home(), "~/")):
        detail = re.sub(rf"(?<!\S){re.escape(str(folder))}/", short, detail)
    return textwrap.fill(
        label + detail,
        max(shutil.get_terminal_size().columns, 40),
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
