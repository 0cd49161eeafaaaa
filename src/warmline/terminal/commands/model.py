"""/model and /effort."""

from warmline.errors import InputError
from warmline.terminal.commands.base import CommandContext, command
from warmline.terminal.models import ask_for_credential, pick_model


@command("model", "Pick a model, or find one by a word such as opus", takes_text=True)
async def switch_model(context: CommandContext, query: str) -> None:
    agent, screen = context.agent, context.screen
    current = agent.status().route.model
    if (model := await pick_model(screen, agent.endpoints, current, query)) != current:
        await ask_for_credential(screen, agent.endpoints.of(model))
        if await context.confirm(agent.model_warning(model)):
            agent.set_model(model)
    context.view.say(f"The model is {agent.status().route.model}.")


@command("effort", "Pick how hard the model thinks, or name the level", takes_text=True)
async def switch_effort(context: CommandContext, effort: str) -> None:
    agent = context.agent
    effort = effort or await _pick_effort(context)
    if effort and await context.confirm(agent.effort_warning(effort)):
        agent.set_effort(effort)
    context.view.say(f"Effort is {agent.status().effort or 'the default'}.")


async def _pick_effort(context: CommandContext) -> str:
    status = context.agent.status()
    if not status.efforts:
        raise InputError(f"{status.route.model} has no effort to set.")
    options = [f"{each} (in use)" if each == status.effort else each for each in status.efforts]
    choice = await context.screen.choose("Which effort?", options)
    return "" if choice is None else status.efforts[choice]
