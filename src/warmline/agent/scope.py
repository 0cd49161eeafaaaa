"""An agent's role, nesting depth and the limits inherited from its parent."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Literal

from msgspec import Struct

from warmline.agent.costs.budget import Budget
from warmline.agent.costs.steps import StepLimit
from warmline.agent.prompts import prompt
from warmline.cache.rules import Rules
from warmline.config.settings import Role
from warmline.tools.base import Action

_BUILT_IN_BRIEFINGS = ("explore", "worker")


class Siblings:
    """Subagents that begin with one prefix. Sent together, each would pay to write it."""

    def __init__(self) -> None:
        self.has_leader = False
        self.readable = asyncio.Event()


class AgentScope(Struct, frozen=True):
    role: str
    kind: Literal["interactive", "headless", "subagent"]
    depth: int = 0
    read_only: bool = False
    """Inherited: a subagent may do no more than its parent."""
    budget: Budget | None = None
    total_steps: StepLimit | None = None
    siblings: Siblings | None = None
    duties: str = ""
    """The text of the agent definition that the role comes from."""
    tool_checks: tuple[Callable[[Action], None], ...] = ()
    """Each raises for a call that a definition, its own or an ancestor's, does not allow."""

    def briefing(self, role: Role) -> str:
        """The text of the role note, or "" for an ordinary session."""
        built_in = prompt(self.role) if self.role in _BUILT_IN_BRIEFINGS else ""
        duties = role.prompt or self.duties or built_in
        limits = (
            "You are read-only: changes are refused." if role.read_only or self.read_only else ""
        )
        if self.kind != "subagent" and not (duties or limits):
            return ""
        title = "a subagent, with the role" if self.kind == "subagent" else "working in the role"
        return " ".join(filter(None, [f"You are {title} {self.role}.", duties, limits]))

    @asynccontextmanager
    async def after_first_sibling(self, rules: Rules) -> AsyncIterator[Callable[[], None] | None]:
        """Hold a request until the first sibling's entry can be read. Yields its `on_start`."""
        siblings = self.siblings
        if siblings is None or siblings.has_leader:
            if siblings:
                await siblings.readable.wait()
            yield None
            return
        siblings.has_leader = True
        try:
            yield siblings.readable.set if rules.readable_while_streaming else None
        finally:
            siblings.readable.set()
