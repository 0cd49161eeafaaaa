"""/clear, /fork and /resume, which move to another session."""

from warmline.terminal import reports
from warmline.terminal.commands.base import CommandContext, command
from warmline.terminal.setup import pick_session


@command("clear", "Start a new session")
async def clear(context: CommandContext, _: str) -> None:
    await context.sessions.clear()
    context.view.say("Started a new session.")


@command("fork", "Go on in a copy of this session")
async def fork(context: CommandContext, _: str) -> None:
    original = context.agent.id
    await context.sessions.fork()
    context.view.say(f"Now in session {context.agent.id}. The original is {original}.")


@command("resume", "Go on with an earlier session", takes_text=True)
async def resume(context: CommandContext, session: str) -> None:
    home, workspace = context.sessions.home, context.agent.status().workspace
    if chosen := session or await pick_session(context.screen, home, workspace):
        await context.sessions.resume(chosen)
        recap(context)


def recap(context: CommandContext) -> None:
    context.view.recap(context.agent.events)
    context.view.say(reports.resumed(context.agent))
