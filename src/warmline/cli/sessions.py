"""The work of `warmline sessions`, kept apart so that `warmline --help` does not load it."""

import os
import sys
import time
from pathlib import Path

import click
import msgspec

from warmline.agent.costs.ledger import Ledger, logged_ledger
from warmline.config.load import load_settings
from warmline.config.places import Home, repository_root
from warmline.config.settings import Settings
from warmline.session.events import Break, Withdrawn
from warmline.session.listing import session_row, session_rows
from warmline.session.log import read_log
from warmline.session.store import find_log, fork_log, list_logs, subagent_logs
from warmline.session.transcript import as_markdown
from warmline.terminal.ledger import format_ledger
from warmline.text import plural, printable

# More would scroll the latest out of sight. Only the logs that are shown are read.
_MOST_ON_SCREEN = 40


def print_list(*, everywhere: bool, limit: int | None, as_json: bool) -> None:
    if limit is None and sys.stdout.isatty() and not as_json:
        limit = _MOST_ON_SCREEN
    logs = list_logs(Home.find(), None if everywhere else Path.cwd())
    paths = logs[: limit or None]
    rows = list(
        session_rows(paths, lambda text: click.echo(printable(f"warning: {text}"), err=True))
    )
    if as_json:
        click.echo(msgspec.json.encode({"sessions": rows}))
        return
    lines = []
    for row in rows:
        project = f"{Path(row.workspace).name}  " if everywhere else ""
        lines.append(f"{row.id}  {row.when}  {plural(row.steps, 'step'):>10}  {project}{row.title}")
    if lines:
        click.echo(printable("\n".join(lines)))
    else:
        click.echo("No sessions yet." if everywhere else "No sessions here. Try --all.", err=True)
    if older := len(logs) - len(paths):
        click.echo(f"{plural(older, 'older session')} not shown. --limit 0 lists all.", err=True)


def show(session_id: str, *, as_json: bool) -> None:
    home = Home.find()
    path = find_log(home, session_id)
    settings = load_settings(home, repository_root(Path.cwd()), os.environ, lambda _: None)
    statement = _ledger(path, settings).statement()
    if as_json:
        totals = {"usage": statement.total.usage, "ledger": statement}
        click.echo(msgspec.json.encode(msgspec.structs.asdict(session_row(path)) | totals))
    else:
        click.echo(printable(as_markdown(read_log(path)[1], whole=False)))
        click.echo(f"\n{format_ledger(statement)}")


def fork(session_id: str, *, withdraw: bool, as_json: bool) -> None:
    path = find_log(Home.find(), session_id)
    log = fork_log(path, *read_log(path), time.time())
    if withdraw:
        log.append(
            Break("history_edit", "the latest input was withdrawn", True, 0, 0, at=time.time())
        )
        log.append(Withdrawn("Left out: the provider refused it.", at=time.time()))
    log.close()
    ids = {"id": log.header.id, "parent": log.header.parent}
    click.echo(msgspec.json.encode(ids) if as_json else log.header.id)


def export(session_id: str, *, as_json: bool) -> None:
    header, logged = read_log(find_log(Home.find(), session_id))
    if as_json:
        click.echo(msgspec.json.Encoder().encode_lines([header, *logged]), nl=False)
    else:
        click.echo(printable(f"# Session {header.id}\n\n{as_markdown(logged, whole=True)}"))


def _ledger(path: Path, settings: Settings) -> Ledger:
    ledger = logged_ledger(*read_log(path), settings.models)
    ledger.subagents += [_ledger(child, settings) for child in subagent_logs(path)]
    return ledger
