"""/rewind and /diff, which work from the snapshots taken around each turn."""

from warmline.errors import InputError
from warmline.terminal import painting
from warmline.terminal.commands.base import CommandContext, command
from warmline.text import plural

_FILES_TOO = "Files go back too. To keep them, use `/rewind conversation`."
_FILES_STAY = "Only the conversation goes back. Files stay as they are."
_EDITED = ("Cancel", "Rewind the conversation, and leave all files", "Overwrite my edits")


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
    if files and files.also_edited:
        warning = painting.plain(f"You also edited: {', '.join(files.also_edited)}", "yellow")
        match await screen.choose("Rewinding would undo your own edits.", _EDITED, warning):
            case None | 0:
                return
            case 1:
                files = None
    original = context.agent.id
    await sessions.rewind(point, files)
    restored = f"restored {plural(len(files.paths), 'file')}" if files else "left the files"
    view.say(f"Rewound, and {restored}. The later turns are kept in session {original}.")
    if files and files.beyond_reach:
        view.say(f"Not restored, as git ignores them: {', '.join(files.beyond_reach)}", "yellow")
    screen.set_input(point.prompt)


@command("diff", "Show what has changed in this session")
async def show_diff(context: CommandContext, _: str) -> None:
    if changes := await context.sessions.diff():
        context.view.print(painting.patch(changes))
    else:
        context.view.say("Nothing has changed in the files that git sees.")
