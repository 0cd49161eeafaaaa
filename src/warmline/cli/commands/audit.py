"""`warmline audit`"""

import gc
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from warmline.cli.transcripts import nothing_matches, selects_calls
from warmline.config.places import Home
from warmline.errors import InputError
from warmline.text import printable

if TYPE_CHECKING:
    from warmline.profiler.audit.rows import Dimension, Filter

_BAR = 30
_BY = click.Choice(["agent", "role", "model", "project", "day", "session"])
_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command("audit")
@selects_calls
@click.option("--by", type=_BY, help="Show a table with a line for each.")
@click.option("--html", type=_FILE, help="Also write a page that opens offline.")
@click.option("--with-prompts", is_flag=True, help="On the page, quote each first prompt.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def command(
    paths: tuple[Path, ...],
    only: "Filter",
    by: "Dimension | None",
    html: Path | None,
    with_prompts: bool,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Show where any agent's tokens went, what was wasted, and what to change.

    PATHS are transcripts, captures, usage tables or folders of them. Without any, it looks
    where each agent keeps its sessions.
    """
    if as_json and as_csv:
        raise InputError("Choose one of --json and --csv.")
    if with_prompts and not html:
        raise InputError("--with-prompts needs --html FILE.")
    if html and not html.parent.is_dir():
        raise InputError(f"There is no folder {html.parent} to write {html.name} in.")
    # Millions of records are made and none is in a cycle, so spare the collector, at exit too.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)
    click.get_current_context().call_on_close(gc.freeze)
    from warmline.cli.overrides import model_overrides, warn
    from warmline.profiler.audit import screen, spreadsheet
    from warmline.profiler.audit.report import build_report
    from warmline.profiler.audit.scan import scan

    index = Home.find().state / "audit.index"
    found = scan(paths, index, model_overrides(), warn=warn, progress=_show_progress)
    if not (rows := [row for row in found.rows if only.admits(row.key)]):
        raise nothing_matches()
    report = build_report(found, rows)
    if html:
        from warmline.profiler.audit.page import render_page

        if html.resolve() in found.files:
            raise InputError(f"{html} is one of the transcripts. Give the page another name.")
        html.write_bytes(render_page(report, found, rows, only, with_prompts=with_prompts))
        click.echo(printable(f"Wrote {html}"), err=True)
    columns, height = shutil.get_terminal_size()
    width = min(max(columns, 60), 110)
    if as_json:
        click.echo(msgspec.json.encode(report))
    elif as_csv:
        click.echo(spreadsheet.as_csv(rows, by), nl=False)
    elif by:
        click.echo(screen.breakdown(report, by, width))
    else:
        click.echo(screen.overview(report, width, height))


def _show_progress(done: int, total: int) -> None:
    """The bar erases itself when it is full."""
    if sys.stderr.isatty():
        filled = _BAR * done // max(total, 1)
        bar = f"Reading {'█' * filled:░<{_BAR}} {done / 1e6:,.0f} of {total / 1e6:,.0f} MB"
        click.echo(f"\r\x1b[K{bar if done < total else ''}", nl=False, err=True)
