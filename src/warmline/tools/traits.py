"""What the executor, the permission rules and the front ends know of each built-in tool.

A new tool needs its module, a row here and an entry in `builtin.py`.
"""

from typing import Literal

from msgspec import Struct

from warmline.cache.waits import WaitKind


class Traits(Struct, frozen=True):
    """The defaults are the cautious ones, and apply to every tool that has no row."""

    subject: str | None = None
    """The argument that says what a call is about."""
    kind: Literal["read", "edit", "search", "execute", "other"] = "other"
    """How an editor shows a call. A permission rule for one "edit" tool covers all of them."""
    read_only: bool = False
    concurrent: bool = False
    """Neighbouring calls run together."""
    takes_command: bool = False
    """The subject is a command line."""
    wait: WaitKind = "tool"
    """What the cache waits for while a call runs."""


TRAITS = {
    # Subagents that change the same file are caught when the second change is checked.
    "agent": Traits("task", concurrent=True, wait="subagent"),
    "discover": Traits("query", "search", read_only=True, concurrent=True),
    "edit": Traits("path", "edit"),
    "glob": Traits("pattern", "search", read_only=True, concurrent=True),
    "grep": Traits("pattern", "search", read_only=True, concurrent=True),
    "job": Traits("id", wait="job"),
    "read": Traits("path", "read", read_only=True, concurrent=True),
    "shell": Traits("command", "execute", takes_command=True),
    "terminal": Traits("text", takes_command=True),
    "use": Traits("name"),
    "web_fetch": Traits("url"),
    "web_search": Traits("query"),
    "write": Traits("path", "edit"),
}


def traits_of(tool: str) -> Traits:
    return TRAITS.get(tool) or Traits()
