"""The questions that the agent asks its user, and their answers."""

from collections.abc import Awaitable, Callable
from typing import Literal, TypeAlias

from msgspec import Struct

from warmline.text import printable

# In dollars. Below this, a question costs more attention than it could save money.
WORTH_ASKING = 0.05

Choice: TypeAlias = Literal["yes", "always", "save", "no"]


class Question(Struct, frozen=True):
    kind: Literal["approval", "checkpoint", "plan"]
    title: str
    detail: str = ""
    """The exact command or diff; for a checkpoint, both prices."""
    call_id: str | None = None
    subagent: str | None = None
    """The role of the subagent that asks, where one does."""
    rules: tuple[str, ...] = ()
    """What an answer of "always" allows and one of "save" keeps. Empty: only this very call."""
    once: bool = False
    """No answer covers later calls."""
    leaves_sandbox: bool = False

    @property
    def always(self) -> str:
        """What an answer of "always" means, as a clause."""
        if self.rules == ("edit",):
            return "allow all edits"
        return (
            f"allow {printable(', '.join(self.rules))}" if self.rules else "do not ask this again"
        )


class Answer(Struct, frozen=True):
    choice: Choice
    reason: str = ""


Ask: TypeAlias = Callable[[Question], Awaitable[Answer]]
