"""The result of a turn: how it ended, its text and its cost."""

from typing import Literal, TypeAlias

from msgspec import Struct

from warmline.agent.costs.ledger import Statement

Ending: TypeAlias = Literal["done", "refused", "cut_off", "failed", "interrupted"]
ENDINGS: dict[str, Ending] = {"refusal": "refused", "length": "cut_off", "overflow": "cut_off"}
"""By why the last reply stopped. Any other reason is `done`."""


class Result(Struct, frozen=True, tag="result", tag_field="type"):
    session: str
    text: str
    """The model's last words."""
    usage: dict[str, int]
    """All that was billed since the session was opened, subagents and keep-alives included."""
    ending: Ending
    ledger: Statement
    error: str | None = None
