"""`warmline acp`"""

from contextlib import suppress
from typing import Any

import click

from warmline.cli.flags import agent_flags


@click.command("acp")
@agent_flags
def command(**choices: Any) -> None:
    """Serve an editor, by the Agent Client Protocol on standard input and output."""
    import asyncio

    from warmline.acp.server import serve
    from warmline.agent.options import Options

    if choices["continue_latest"]:
        raise click.UsageError("The editor chooses the session, so --continue does not apply.")
    with suppress(asyncio.CancelledError):
        asyncio.run(serve(Options(**choices)))
