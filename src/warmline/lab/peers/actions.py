"""What the scripted model does, in no harness's terms. A driver maps each to a tool call.

`expect` is text that the harness must pass on to the model, as proof that the tool really ran.
"""

from typing import TypeAlias

from msgspec import Struct


class Read(Struct, frozen=True, tag="read"):
    path: str
    expect: str = ""


class Search(Struct, frozen=True, tag="search"):
    pattern: str
    expect: str = ""


class Shell(Struct, frozen=True, tag="shell"):
    command: str
    expect: str = ""


class Edit(Struct, frozen=True, tag="edit"):
    """Replaces one whole line of a file that was read before."""

    path: str
    line: int
    old: str
    new: str


class Wait(Struct, frozen=True, tag="wait"):
    """A command that takes this long, such as a test suite."""

    seconds: int


class Subagent(Struct, frozen=True, tag="subagent"):
    task: str
    actions: "tuple[Action, ...]" = ()
    report: str = "The subagent has finished."


Action: TypeAlias = Read | Search | Shell | Edit | Wait | Subagent


def name_of(action: Action) -> str:
    return str(action.__struct_config__.tag)
