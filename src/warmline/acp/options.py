"""The pickers that an editor shows for a session: its mode, model and effort."""

from collections.abc import Iterable
from typing import Any

from acp import schema

from warmline.agent.agent import Agent
from warmline.errors import InputError

MODES = [
    schema.SessionMode(id="build", name="Build", description="May change files"),
    schema.SessionMode(id="plan", name="Plan", description="Investigates, and changes nothing"),
]
_SERVERS_OWN_EFFORT = "default"


def config_options(agent: Agent) -> list[Any]:
    status = agent.status()
    modes = [
        schema.SessionConfigSelectOption(
            value=mode.id, name=mode.name, description=mode.description
        )
        for mode in MODES
    ]
    options = [
        _picker("mode", "mode", status.mode, modes),
        _picker("model", "model", status.route.model, _named(agent.model_choices(()))),
    ]
    if status.efforts:
        efforts = status.efforts if status.effort else (_SERVERS_OWN_EFFORT, *status.efforts)
        effort = status.effort or _SERVERS_OWN_EFFORT
        options.append(_picker("effort", "thought_level", effort, _named(efforts)))
    return options


def set_option(agent: Agent, option: str, value: str) -> None:
    """A switch that breaks the cache is shown with its price, as any break is."""
    match option, value:
        case "mode", "build" | "plan":
            agent.set_mode("plan" if value == "plan" else "build")
        case "mode", _:
            raise InputError(f"There is no mode {value!r}. Use build or plan.")
        case "model", _:
            agent.set_model(value)
        case "effort", _:
            if value != _SERVERS_OWN_EFFORT:
                agent.set_effort(value)
        case _:
            raise InputError(f"There is no option {option!r}. Use mode, model or effort.")


def _picker(
    name: str, category: str, current: str, choices: list[schema.SessionConfigSelectOption]
) -> schema.SessionConfigOptionSelect:
    return schema.SessionConfigOptionSelect(
        id=name, name=name.capitalize(), category=category, current_value=current, options=choices
    )


def _named(values: Iterable[str]) -> list[schema.SessionConfigSelectOption]:
    return [schema.SessionConfigSelectOption(value=value, name=value) for value in values]
