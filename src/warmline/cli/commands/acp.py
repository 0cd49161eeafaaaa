"""`warmline acp`"""

from contextlib import suppress
from typing import Any

import click

from warmline.cli.flags import agent_flags


@click.command("acp")
@click.argument("action", required=False, type=click.Choice(["login"]), metavar="[login]")
@agent_flags
@click.pass_context
def command(context: click.Context, /, action: str | None, **choices: Any) -> None:
    """Serve an editor, by the Agent Client Protocol on standard input and output.

    To have its user log in, an editor runs the same command with `login` added.
    """
    if action:
        from warmline.cli.commands import login

        context.invoke(login.command)
        return
    import asyncio

    from warmline.acp.server import serve
    from warmline.agent.options import Options

    if choices["continue_latest"]:
        raise click.UsageError("The editor chooses the session, so --continue does not apply.")
    with suppress(asyncio.CancelledError):
        asyncio.run(serve(Options(**choices)))
