"""/cost, /cache and /context, which report, and /compact and /checkpoint, which summarise."""

from warmline.terminal import reports
from warmline.terminal.commands.base import CommandContext, command
from warmline.terminal.ledger import format_ledger


@command("cost", "Show the ledger", while_working=True)
async def show_cost(context: CommandContext, _: str) -> None:
    context.view.say(format_ledger(context.agent.statement()), "")


@command("cache", "Show the cache's state, and explain each miss", while_working=True)
async def show_cache(context: CommandContext, _: str) -> None:
    context.view.say(reports.cache_report(context.agent), "")


@command("context", "Show what fills the window", while_working=True)
async def show_context(context: CommandContext, _: str) -> None:
    context.view.say(reports.context_report(context.agent), "")


@command("compact", "Replace the history with a summary now")
async def compact(context: CommandContext, _: str) -> None:
    context.view.say(await context.sessions.compact(context.confirm))


@command("checkpoint", "Write a checkpoint now, for a cheap return after a break")
async def checkpoint(context: CommandContext, _: str) -> None:
    if await context.sessions.checkpoint():
        context.view.say("Wrote a checkpoint, to offer if you come back to a cold cache.")
