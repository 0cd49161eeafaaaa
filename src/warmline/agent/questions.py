"""What the agent may need to ask a person."""

from collections.abc import Awaitable, Callable
from typing import Literal, TypeAlias

from msgspec import Struct

# In dollars. Below this, a question costs more attention than it could save money.
WORTH_ASKING = 0.05


class Question(Struct, frozen=True):
    kind: Literal["approval", "checkpoint", "plan"]
    title: str
    detail: str = ""
    """The exact command or diff; for a checkpoint, both prices."""
    call_id: str | None = None
    subagent: str | None = None
    """The role of the subagent that asks, where one does."""


class Answer(Struct, frozen=True):
    choice: Literal["yes", "always", "no"]
    reason: str = ""


Ask: TypeAlias = Callable[[Question], Awaitable[Answer]]
