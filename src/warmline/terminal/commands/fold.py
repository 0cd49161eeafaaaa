"""/fold and /unfold."""

from warmline.agent import fold_commands
from warmline.terminal.commands.base import CommandContext, command


@command("fold", fold_commands.FOLD_SUMMARY, takes_text=True)
async def fold(context: CommandContext, text: str) -> None:
    if said := await fold_commands.fold(context.agent, text, context.confirm):
        context.view.say(said)


@command("unfold", fold_commands.UNFOLD_SUMMARY)
async def unfold(context: CommandContext, _: str) -> None:
    context.view.say(await fold_commands.unfold(context.agent, context.confirm))
