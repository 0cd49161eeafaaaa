"""The pickers that an editor shows for a session: its mode, model and effort."""

from collections.abc import Iterable
from typing import Any

from acp import schema

from warmline.agent.agent import Agent
from warmline.errors import InputError

MODES = [
    schema.SessionMode(id=mode_id, name=name, description=description)
    for mode_id, name, description in (
        ("build", "Build", "May change files, and asks first"),
        ("plan", "Plan", "Investigates, and changes nothing"),
        ("accept-edits", "Accept edits", "Edits the workspace without asking"),
        ("accept-sandboxed", "Accept sandboxed commands", "Runs them without asking"),
        ("accept-both", "Accept both", "Edits, and runs sandboxed commands, without asking"),
    )
]
# An editor shows one mode at a time. Each of these accepts edits or not, and commands or not.
_BUILD_MODES = {
    "build": (False, False),
    "accept-edits": (True, False),
    "accept-sandboxed": (False, True),
    "accept-both": (True, True),
}
_SERVERS_OWN_EFFORT = "default"


def current_mode(agent: Agent) -> str:
    if agent.status().mode == "plan":
        return "plan"
    accepted = (agent.access.accepts("accept_edits"), agent.access.accepts("accept_sandboxed"))
    return next(mode for mode, accepts in _BUILD_MODES.items() if accepts == accepted)


def config_options(agent: Agent) -> list[Any]:
    status = agent.status()
    modes = [
        schema.SessionConfigSelectOption(
            value=mode.id, name=mode.name, description=mode.description
        )
        for mode in MODES
    ]
    options = [
        _picker("mode", "mode", current_mode(agent), modes),
        _picker("model", "model", status.route.model, _named(agent.model_choices())),
    ]
    if status.efforts:
        efforts = status.efforts if status.effort else (_SERVERS_OWN_EFFORT, *status.efforts)
        effort = status.effort or _SERVERS_OWN_EFFORT
        options.append(_picker("effort", "thought_level", effort, _named(efforts)))
    return options


def set_option(agent: Agent, option: str, value: str) -> None:
    """A switch that breaks the cache is shown with its price, as any break is."""
    match option, value:
        case "mode", "plan":
            agent.set_mode("plan")
        case "mode", _ if value in _BUILD_MODES:
            agent.set_mode("build")
            edits, commands = _BUILD_MODES[value]
            agent.access.set_accepting("accept_edits", edits)
            agent.access.set_accepting("accept_sandboxed", commands)
        case "mode", _:
            names = ", ".join(mode.id for mode in MODES)
            raise InputError(f"There is no mode {value!r}. Use one of {names}.")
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
