"""What a slash command is, and what it is given."""

import pkgutil
from collections.abc import Awaitable, Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct

from warmline.agent.agent import Agent
from warmline.agent.session_manager import SessionManager
from warmline.catalog.entries import SKILL_PREFIX
from warmline.terminal.screen import Screen
from warmline.terminal.view import View
from warmline.wire.messages import Image, Text


class CommandContext(Struct, frozen=True):
    sessions: SessionManager
    screen: Screen
    view: View
    compose: Callable[[str], list[Text | Image]]
    """Typed text as a message, with all that it mentions attached."""
    converse: Callable[[list[Text | Image]], Awaitable[None]]
    """Send a message to the model, and wait for its turn to end."""

    @property
    def agent(self) -> Agent:
        return self.sessions.agent

    async def confirm(self, warning: str | None) -> bool:
        """True if there is no warning, or the user accepts it."""
        return warning is None or await self.screen.choose(warning, ["Go ahead", "Cancel"]) == 0

    def summaries(self) -> dict[str, str]:
        """Each command's help line, by name. The user's own follow the built-in ones."""
        own = {name: each.summary for name, each in all_commands().items()}
        users = sorted(self.agent.commands().items())
        return own | {(SKILL_PREFIX if name in own else "") + name: text for name, text in users}


Handler: TypeAlias = Callable[[CommandContext, str], Awaitable[None]]
"""Called with the text that follows the command's name."""


class Command(Struct, frozen=True):
    name: str
    summary: str
    run: Handler
    takes_text: bool
    while_working: bool
    """Runs at once during a turn. Any other command waits for the turn to end."""
    echoed: bool
    """False for a command that shows its own message."""


def command(
    name: str,
    summary: str,
    *,
    takes_text: bool = False,
    while_working: bool = False,
    echoed: bool = True,
) -> Callable[[Handler], Command]:
    return lambda run: Command(name, summary, run, takes_text, while_working, echoed)


@cache
def all_commands() -> dict[str, Command]:
    """The commands of every module in this package, sorted by name."""
    modules = [
        import_module(f"{__package__}.{module.name}")
        for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    ]
    found = [
        each for module in modules for each in vars(module).values() if isinstance(each, Command)
    ]
    return {each.name: each for each in sorted(found, key=lambda each: each.name)}
