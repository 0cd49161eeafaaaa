"""/recover."""

from warmline.terminal.commands.base import CommandContext, command


@command("recover", "Go on without whatever the provider refuses", takes_text=True)
async def recover(context: CommandContext, prompt: str) -> None:
    context.agent.allow_recovery()
    await context.converse(context.compose(prompt) if prompt else [])
