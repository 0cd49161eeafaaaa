"""`warmline catalog`"""

import os
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from warmline.errors import InputError, WarmlineError
from warmline.text import one_line, plural, printable

if TYPE_CHECKING:
    from warmline.catalog.entries import Entry
    from warmline.catalog.inventory import Inventory
    from warmline.catalog.mcp.server import Server

_JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_DATABASE = click.option("--database", metavar="URL", help="The team's PostgreSQL.")
_EMBEDDINGS = click.option(
    "--embeddings", metavar="MODEL", help="A name on Hugging Face, a folder, auto or off."
)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group("catalog")
def command() -> None:
    """List, search, publish and score the catalog of tools, skills, agents and policies."""


@command.command("list")
@_DATABASE
@_JSON
def list_catalog(database: str | None, as_json: bool) -> None:
    """List what the agent can find here, the team's entries included."""
    _show(_inventory(database, None).entries(), as_json)


@command.command()
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, 1000), default=5, show_default=True)
@_DATABASE
@_EMBEDDINGS
@_JSON
def search(
    query: tuple[str, ...], limit: int, database: str | None, embeddings: str | None, as_json: bool
) -> None:
    """Search as the agent does. The best match comes first."""
    _show(_inventory(database, embeddings).search(" ".join(query), limit), as_json)


@command.command()
@click.option("--prune", is_flag=True, help="Also remove every other entry from the database.")
@_DATABASE
@_EMBEDDINGS
@_JSON
def publish(prune: bool, database: str | None, embeddings: str | None, as_json: bool) -> None:
    """Copy this repository's entries to the team's database.

    MCP tools go as descriptions. Your personal skills, agents and policies stay with you.
    """
    from warmline.catalog.documents import COLLECTION, to_document
    from warmline.search import open_index

    inventory = _inventory(database, embeddings)
    settings, root = inventory.settings, inventory.root
    if not settings.database:
        raise InputError("Name the database: give --database, or set `database` under [catalog].")
    with closing(open_index(settings.database, COLLECTION, settings.embeddings, _warn)) as index:
        entries = [each for each in inventory.entries(with_team=False) if _is_shared(each, root)]
        if not entries:
            raise InputError(f"{root} has no skills, agents, policies or MCP tools to publish.")
        changes = index.sync(map(to_document, entries), _progress, prune)
    if as_json:
        click.echo(msgspec.json.encode(changes))
    else:
        click.echo(f"Added {changes.added}, changed {changes.changed}, removed {changes.removed}.")


@command.command()
@click.argument("name", metavar="SERVER")
def login(name: str) -> None:
    """Sign in to an MCP server that uses OAuth, in your browser."""

    async def sign_in(server: "Server") -> None:
        await server.sign_in(lambda text: click.echo(printable(text), err=True))
        if server.failure:
            raise WarmlineError(server.failure)
        click.echo(printable(f"Signed in to {server.name}: {server.status}."))

    _inventory(None, None).with_server(name, sign_in)


@command.command()
@click.argument("name", metavar="SERVER")
def logout(name: str) -> None:
    """Forget the sign-in to an MCP server, and ask it to revoke the tokens."""
    _inventory(None, None).with_server(name, lambda server: server.sign_out())
    click.echo(printable(f"Signed out of {name}."))


@command.command("eval")
@click.argument("catalog", type=_FILE)
@click.argument("queries_file", metavar="QUERIES", type=_FILE)
@_EMBEDDINGS
@_JSON
def score(catalog: Path, queries_file: Path, embeddings: str | None, as_json: bool) -> None:
    """Score search on labelled queries. Both files are JSON Lines.

    \b
    CATALOG: {"name", "description", "input_schema"?}
    QUERIES: {"query", "relevant": [NAME], "groups"?: [[NAME]], "steps"?: [QUERY]}
    """
    from warmline.search import evaluation, open_index

    tools, queries = evaluation.read_tools(catalog), evaluation.read_queries(queries_file)
    if unknown := evaluation.unknown_names(queries, tools):
        _warn(
            f"{catalog} lacks {plural(len(unknown), 'labelled tool')}, which no search can find: "
            + one_line(", ".join(unknown))
        )
    model = _inventory(None, embeddings).settings.embeddings
    with closing(open_index(None, "eval", model, _warn)) as index:
        index.sync(tools, _progress)
        result = evaluation.evaluate(index, queries)
    if as_json:
        click.echo(msgspec.json.encode(result))
        return
    click.echo(f"Entries            {result.entries:,}")
    click.echo(f"Queries            {result.queries:,}")
    click.echo(f"Embeddings         {printable(result.embeddings or 'off')}")
    click.echo(f"Recall@5           {result.recall_at_5:.1%}")
    if result.recall_at_5_by_step is not None:
        click.echo(f"Recall@5 by step   {result.recall_at_5_by_step:.1%}")


def _inventory(database: str | None, embeddings: str | None) -> "Inventory":
    from warmline.catalog.inventory import Inventory
    from warmline.search.index import check_url

    if database:
        check_url(database)
    return Inventory(Path.cwd(), os.environ, _warn, database, embeddings)


def _is_shared(entry: "Entry", root: Path) -> bool:
    if not entry.file:
        # A server's resources may be the user's own documents.
        return bool(entry.group) and entry.kind != "resource"
    return Path(entry.file).is_relative_to(root) and not Path.home().resolve().is_relative_to(root)


def _show(entries: list["Entry"], as_json: bool) -> None:
    if as_json:
        rows = [
            {
                "name": entry.name,
                "kind": entry.kind,
                "description": entry.description,
                "source": entry.group or entry.file or "built in",
            }
            for entry in entries
        ]
        click.echo(msgspec.json.encode({"entries": rows}))
        return
    if not entries:
        click.echo("Nothing found.", err=True)
    width = max((len(entry.name) for entry in entries), default=0)
    for entry in entries:
        click.echo(
            printable(f"{entry.name:<{width}}  {entry.kind:<6}  {one_line(entry.description)}")
        )


def _progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        click.echo(f"\rEmbedded {done:,} of {total:,}", err=True, nl=done == total)


def _warn(text: str) -> None:
    click.echo(printable(f"warning: {text}"), err=True)
