"""The flags that choose how the agent runs. Each is a field of `Options`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])

_SHARED_FLAGS = [
    click.option(
        "--model", "-m", metavar="PROVIDER/NAME", help="Such as anthropic/claude-sonnet-5-5."
    ),
    click.option(
        "--base-url", metavar="URL", help="The server, as the vendor's SDK would take it."
    ),
    click.option(
        "--effort", metavar="LEVEL", help="How hard the model thinks: low, medium, high..."
    ),
    click.option(
        "--context",
        type=click.Choice(["jit", "listing", "map", "semantic", "shell"]),
        help="How a new session sees the repository.",
    ),
    click.option("--yes", "-y", "approve_all", is_flag=True, help="Approve what would be asked."),
    click.option(
        "--max-steps",
        type=click.IntRange(min=1),
        metavar="N",
        help="Limit on model calls, subagents' included.",
    ),
]
_SESSION_FLAGS = [
    click.option(
        "--max-dollars", type=click.FloatRange(min=0), metavar="X", help="Limit on spending."
    ),
    click.option(
        "--continue", "-c", "continue_latest", is_flag=True, help="Go on with the latest session."
    ),
    click.option("--mode", type=click.Choice(["build", "plan"]), help="Plan mode changes nothing."),
    click.option("--accept-edits", is_flag=True, help="Edit the workspace without asking."),
    click.option("--accept-sandboxed", is_flag=True, help="Run sandboxed commands without asking."),
    click.option(
        "--fold", type=click.Choice(["off", "cold", "auto"]), help="When to fold old steps."
    ),
    click.option("--role", metavar="NAME", help="Use the settings under [roles.NAME]."),
    click.option(
        "--add-dir", "folders", multiple=True, metavar="DIR", help="Let the tools use this too."
    ),
]


def shared_flags(command: _Command) -> _Command:
    """Add the flags that both an agent and a fleet take."""
    for flag in reversed(_SHARED_FLAGS):
        command = flag(command)
    return command


def agent_flags(command: _Command) -> _Command:
    for flag in reversed(_SESSION_FLAGS):
        command = flag(command)
    return shared_flags(command)
