"""What /fold and /unfold do, in any front end. Each returns what to say, which may be nothing."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias, cast, get_args

from warmline.agent.agent import Agent
from warmline.cache.folding import FoldSetting
from warmline.errors import InputError

FOLD_SUMMARY = "Fold old steps now, or choose when: off, cold or auto"
UNFOLD_SUMMARY = "Bring the folded steps back, and stop folding"

_Agreed: TypeAlias = Callable[[str], Awaitable[bool]]
_MEANINGS = {
    "off": "only when you type /fold",
    "cold": "when the cache has expired and the fold is large",
    "auto": "whenever that pays",
}


async def fold(agent: Agent, typed: str, agreed: _Agreed) -> str:
    if (setting := typed.strip().lower()) in get_args(FoldSetting):
        agent.set_fold(cast(FoldSetting, setting))
        return f"This session folds {_MEANINGS[setting]}."
    if setting:
        raise InputError("Type /fold alone to fold now, or with off, cold or auto.")
    if (warning := agent.fold_warning()) and not await agreed(warning):
        return "Keeping the full history."
    # A fold announces itself, as a break.
    folded = await agent.fold()
    return "" if folded else "Nothing to fold yet: the last few steps always stay whole."


async def unfold(agent: Agent, agreed: _Agreed) -> str:
    if (warning := agent.unfold_warning()) and not await agreed(warning):
        return "Keeping the fold."
    await agent.unfold()
    return "Folding is now off in this session. /fold cold turns it on again."
