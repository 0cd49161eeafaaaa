"""`warmline sessions`"""

import click

_JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_ALL = click.option("--all", "everywhere", is_flag=True, help="Those of every repository.")
_LIMIT = click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help="Only the latest N. 0 is all, the default except in a terminal.",
)


@click.group("sessions", invoke_without_command=True)
@_ALL
@_LIMIT
@_JSON
@click.pass_context
def command(context: click.Context, everywhere: bool, limit: int | None, as_json: bool) -> None:
    """List, show, fork, export and prune sessions. An ID may be shortened."""
    if context.invoked_subcommand is None:
        context.invoke(list_sessions, everywhere=everywhere, limit=limit, as_json=as_json)


@command.command("list")
@_ALL
@_LIMIT
@_JSON
def list_sessions(everywhere: bool, limit: int | None, as_json: bool) -> None:
    """List this repository's sessions, the latest first."""
    from warmline.cli import sessions

    sessions.print_list(everywhere=everywhere, limit=limit, as_json=as_json)


@command.command()
@click.argument("session_id", metavar="ID")
@_JSON
def show(session_id: str, as_json: bool) -> None:
    """Show a session in brief, with its ledger."""
    from warmline.cli import sessions

    sessions.show(session_id, as_json=as_json)


@command.command()
@click.argument("session_id", metavar="ID")
@click.option(
    "--withdraw", is_flag=True, help="Leave out all that followed the model's last reply."
)
@_JSON
def fork(session_id: str, withdraw: bool, as_json: bool) -> None:
    """Copy a session and print the copy's id. Both go on from the same cached prefix."""
    from warmline.cli import sessions

    sessions.fork(session_id, withdraw=withdraw, as_json=as_json)


@command.command()
@click.argument("session_id", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print the log itself, one event a line.")
def export(session_id: str, as_json: bool) -> None:
    """Print a whole session as Markdown."""
    from warmline.cli import sessions

    sessions.export(session_id, as_json=as_json)


@command.command()
@click.argument(
    "kinds", nargs=-1, type=click.Choice(["sessions", "snapshots", "output", "rewound"])
)
@click.option(
    "--older-than",
    "days",
    type=click.IntRange(0, 100_000),
    default=30,
    show_default=True,
    metavar="DAYS",
    help="Only what was last used this long ago. 0 is everything.",
)
@click.option("--yes", is_flag=True, help="Remove it without asking.")
@_ALL
@_JSON
def prune(kinds: tuple[str, ...], days: int, yes: bool, everywhere: bool, as_json: bool) -> None:
    """Show the space that state takes. Name kinds of it to remove them."""
    from warmline.cli.pruning import run_prune

    run_prune(kinds, days, yes=yes, everywhere=everywhere, as_json=as_json)
