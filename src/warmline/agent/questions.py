"""What the agent may need to ask a person."""

from collections.abc import Awaitable, Callable
from typing import Literal, TypeAlias

from msgspec import Struct


class Question(Struct, frozen=True):
    kind: Literal["approval", "checkpoint"]
    title: str
    detail: str = ""
    """The exact command or diff; for a checkpoint, both prices."""
    call_id: str | None = None


class Answer(Struct, frozen=True):
    choice: Literal["yes", "always", "no"]
    reason: str = ""


Ask: TypeAlias = Callable[[Question], Awaitable[Answer]]
