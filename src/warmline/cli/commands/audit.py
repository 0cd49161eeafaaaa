"""`warmline audit`"""

import gc
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click
import msgspec

from warmline.cli.transcripts import DIMENSIONS, Progress, nothing_matches, selects_calls
from warmline.config.places import Home
from warmline.errors import InputError
from warmline.text import printable

if TYPE_CHECKING:
    from warmline.profiler.audit.rows import Dimension, Filter

_BY = click.Choice([*DIMENSIONS, "content", "unexplained"])
_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command("audit")
@selects_calls
@click.option("--by", type=_BY, help="Show a table with a line for each.")
@click.option("--html", type=_FILE, help="Also write a page that opens offline.")
@click.option("--with-prompts", is_flag=True, help="On the page, quote each first prompt.")
@click.option("--with-paths", is_flag=True, help="Name the dearest files.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def command(
    paths: tuple[Path, ...],
    only: "Filter",
    columns: dict[str, str],
    by: 'Dimension | Literal["content", "unexplained"] | None',
    html: Path | None,
    with_prompts: bool,
    with_paths: bool,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Show where any agent's tokens went, what was wasted, and what to change.

    PATHS are transcripts, captures, usage exports or folders of them. Without any, it looks
    where each agent keeps its sessions.
    """
    if as_json and as_csv:
        raise InputError("Choose one of --json and --csv.")
    if as_csv and by == "unexplained":
        raise InputError("--by unexplained has no CSV. Use --json.")
    if with_prompts and not html:
        raise InputError("--with-prompts needs --html FILE.")
    if html and not html.parent.is_dir():
        raise InputError(f"There is no folder {html.parent} to write {html.name} in.")
    # Millions of records are made and none is in a cycle, so spare the collector, at exit too.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)
    click.get_current_context().call_on_close(gc.freeze)
    from warmline.cli.overrides import model_overrides, warn
    from warmline.profiler.audit import figures, screen, spreadsheet
    from warmline.profiler.audit.report import build_report
    from warmline.profiler.audit.scan import scan

    index = Home.find().state / "audit.index"
    found = scan(paths, index, model_overrides(), columns, warn=warn, progress=Progress())
    if not (rows := found.rows(only)):
        raise nothing_matches()
    report = build_report(found, rows, with_paths=with_paths)
    if html:
        from warmline.profiler.audit.page import render_page

        if html.resolve() in found.files:
            raise InputError(f"{html} is one of the transcripts. Give the page another name.")
        html.write_bytes(render_page(report, found, rows, only, with_prompts=with_prompts))
        click.echo(printable(f"Wrote {html}"), err=True)
    size = shutil.get_terminal_size()
    width = min(max(size.columns, 60), 110)
    if as_json:
        click.echo(msgspec.json.encode(report))
    elif as_csv:
        assert by != "unexplained"
        for caveat in filter(None, (*report.caveats, figures.skipped(report))):
            click.echo(printable(caveat), err=True)
        text = (
            spreadsheet.content_as_csv(report.content)
            if by == "content"
            else spreadsheet.as_csv(rows, by)
        )
        click.echo(text, nl=False)
    elif by == "content":
        click.echo(screen.content(report, width))
    elif by == "unexplained":
        click.echo(screen.unexplained(report, width))
    elif by:
        click.echo(screen.breakdown(report, by, width))
    else:
        click.echo(screen.overview(report, width, size.lines))
