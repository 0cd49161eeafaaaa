"""/fold and /unfold."""

from typing import cast, get_args

from warmline.cache.folding import FoldSetting
from warmline.errors import InputError
from warmline.terminal.commands.base import CommandContext, command

_MEANINGS = {
    "off": "only when you type /fold",
    "cold": "when the cache has expired and the fold is large",
    "auto": "whenever that pays",
}


@command("fold", "Fold old steps now, or choose when: off, cold or auto", takes_text=True)
async def fold(context: CommandContext, text: str) -> None:
    if not (setting := text.strip().lower()):
        if await context.confirm(context.agent.fold_warning()) and not await context.agent.fold():
            context.view.say("Nothing to fold yet: the last few steps always stay whole.")
    elif setting in get_args(FoldSetting):
        context.agent.set_fold(cast(FoldSetting, setting))
        context.view.say(f"This session folds {_MEANINGS[setting]}.")
    else:
        raise InputError("Type /fold alone to fold now, or with off, cold or auto.")


@command("unfold", "Bring the folded steps back, and stop folding")
async def unfold(context: CommandContext, _: str) -> None:
    if await context.confirm(context.agent.unfold_warning()):
        await context.agent.unfold()
        context.view.say("Folding is now off in this session. /fold cold turns it on again.")
