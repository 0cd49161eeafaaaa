"""/rewind and /diff, which work from the snapshots taken around each turn."""

from warmline.agent.rewind.plan import by_reason
from warmline.errors import InputError
from warmline.terminal import painting
from warmline.terminal.commands.base import CommandContext, command

_FILES_TOO = "Files go back too. To keep them, use `/rewind conversation`."
_FILES_STAY = "Only the conversation goes back. Files stay as they are."
_AT_RISK = (
    "Cancel",
    "Keep these files, and rewind the rest",
    "Rewind these too",
    "Rewind the conversation, and leave all files",
)


@command(
    "rewind", "Go back to an earlier turn; add `conversation` to keep the files", takes_text=True
)
async def rewind(context: CommandContext, what: str) -> None:
    if not "conversation".startswith(what):
        raise InputError("Use /rewind, or `/rewind conversation` to leave the files as they are.")
    sessions, screen, view = context.sessions, context.screen, context.view
    points = sessions.rewind_points()[::-1]
    if not points:
        raise InputError("There is no turn to go back to.")
    scope = painting.plain(_FILES_STAY if what else _FILES_TOO, "dim")
    prompts = [point.prompt for point in points]
    choice = await screen.choose("Go back to before which message?", prompts, scope)
    if choice is None:
        return
    point = points[choice]
    files = None if what else await sessions.files_to_rewind(point)
    if files and files.at_risk:
        warning = painting.plain("\n".join(by_reason(files.at_risk)), "yellow")
        match await screen.choose("Rewinding could lose work.", _AT_RISK, warning):
            case None | 0:
                return
            case 1:
                files = files.sparing()
            case 3:
                files = None
    original = context.agent.id
    restored = await sessions.rewind(point, files)
    summary = restored.summary if restored else "left the files"
    view.say(f"Rewound, and {summary}. The later turns are kept in session {original}.")
    if restored and restored.kept_in:
        view.say(f"The files that it replaced are in {restored.kept_in}")
    for line in restored.warnings if restored else ():
        view.say(line, "yellow")
    screen.set_input(point.prompt)


@command("diff", "Show what has changed in this session")
async def show_diff(context: CommandContext, _: str) -> None:
    if changes := await context.sessions.diff():
        context.view.print(painting.patch(changes))
    else:
        context.view.say("Nothing has changed in the files that git sees.")
