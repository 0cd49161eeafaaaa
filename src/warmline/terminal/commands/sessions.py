"""/clear, /fork and /resume, which move to another session."""

from itertools import islice
from pathlib import Path

from warmline.config.places import Home
from warmline.errors import InputError
from warmline.session.listing import session_rows
from warmline.session.store import list_logs
from warmline.terminal import reports
from warmline.terminal.commands.base import CommandContext, command
from warmline.terminal.painting import plain
from warmline.terminal.screen import Screen

_MOST_SESSIONS = 30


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


async def pick_session(screen: Screen, home: Home, workspace: Path) -> str | None:
    found = session_rows(
        list_logs(home, workspace), lambda text: screen.print(plain(text, "yellow"))
    )
    rows = list(islice((row for row in found if row.title), _MOST_SESSIONS))
    if not rows:
        raise InputError("There are no sessions in this repository yet.")
    choice = await screen.choose(
        "Resume which session?", [f"{row.when} · {row.id} · {row.title}" for row in rows]
    )
    return None if choice is None else rows[choice].id
