"""`warmline [PROMPT]`, which is what runs when no subcommand is named."""

import sys
from typing import Any

import click

from warmline.cli.flags import agent_flags


@click.command("warmline")
@click.argument("words", nargs=-1, metavar="[PROMPT]")
@agent_flags
@click.option(
    "--resume",
    "-r",
    is_flag=False,
    flag_value="",
    metavar="[ID]",
    help="Go on with a session; pick one if no ID.",
)
@click.pass_context
def command(
    context: click.Context, /, words: tuple[str, ...], resume: str | None, **choices: Any
) -> None:
    """Work with the agent in this terminal. In a pipe, it behaves as `warmline run`."""
    prompt = " ".join(words).strip() or None
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        from warmline.cli.commands import run

        if resume == "":
            context.fail("Outside a terminal, --resume needs an ID.")

        context.invoke(run.command, prompt=prompt, resume=resume, **choices)
        return
    import asyncio

    from warmline.agent.options import Options
    from warmline.terminal.app import run_terminal

    try:
        asyncio.run(
            run_terminal(Options(resume=resume or None, **choices), prompt, pick=resume == "")
        )
    except asyncio.CancelledError:
        sys.exit(130)
