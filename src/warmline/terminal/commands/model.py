"""/model and /effort."""

from warmline.errors import InputError
from warmline.terminal.commands.base import CommandContext, command
from warmline.terminal.models import pick_model


@command("model", "Pick a model, or switch to PROVIDER/NAME", takes_text=True)
async def switch_model(context: CommandContext, model: str) -> None:
    agent = context.agent
    model = model or await pick_model(context.screen, agent)
    if model != agent.status().route.model and await context.confirm(agent.model_warning(model)):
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
