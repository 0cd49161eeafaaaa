"""What the catalog holds, and how each entry is shown to the model."""

import re
from pathlib import Path, PurePath
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from warmline.text import one_line
from warmline.wire.messages import Json
from warmline.wire.prompt import digest
from warmline.wire.request import ToolSpec

Kind: TypeAlias = Literal["tool", "skill", "agent", "policy", "resource"]

TEAM = "the team"
# Typed before a skill's name, where one of the front end's own commands has taken that.
SKILL_PREFIX = "skill:"

# The longest tool name that every provider takes.
_LONGEST_NAME = 64
# Some servers put a whole manual in a description.
_LONGEST_DESCRIPTION = 2_000
# Below the bound on a tool's result, which would cut out the middle.
LONGEST_BODY = 28_000
_UNSHOWN = ("command", "agent", "unused")


class CommandOptions(Struct, frozen=True):
    """How the user invokes a skill as `/name arguments`."""

    offered: bool = True
    typed: str = ""
    """The name with any folders, such as `git:commit`. Only a one-file command has one."""
    hint: str = ""
    parameters: tuple[str, ...] = ()
    """Names for the arguments, in order."""
    allowed_tools: tuple[str, ...] = ()
    """Claude Code's rules for calls that need no approval, in the turn that the user starts."""
    codex_syntax: bool = False


class AgentOptions(Struct, frozen=True):
    """What an agent definition limits or chooses, in its own file's words."""

    tools: tuple[str, ...] | None = None
    """None for all."""
    denied_tools: tuple[str, ...] = ()
    model: str = ""


class Entry(Struct, frozen=True):
    name: str
    kind: Kind
    description: str
    group: str = ""
    """A tool's MCP server, or `TEAM` for what the team's database gave."""
    schema: Json | None = None
    """The JSON Schema of a tool's arguments. None for what can only be read."""
    body: str = ""
    file: str = ""
    """Where a skill, agent or policy was read from."""
    paths: tuple[str, ...] = ()
    """The globs of the files that a policy governs."""
    always: bool = False
    """A policy that holds everywhere."""
    read_only: bool = False
    """A tool or an agent that says that it changes nothing."""
    remote_name: str = ""
    """What its server calls a tool, or a resource's URI."""
    manual: bool = False
    """A skill that only the user may invoke. The model is not told of it."""
    command: CommandOptions = CommandOptions()
    agent: AgentOptions = AgentOptions()
    unused: tuple[str, ...] = ()
    """The keys of its file that Warmline has no use for."""

    @property
    def version(self) -> str:
        """Changes with what the model is shown, and stays the same across releases."""
        fields = msgspec.structs.asdict(self)
        return digest(msgspec.json.encode({k: v for k, v in fields.items() if k not in _UNSHOWN}))

    @property
    def command_name(self) -> str:
        return self.command.typed or self.name

    def is_personal(self, root: Path) -> bool:
        """Read from a file of the user's own, and not from the repository at `root`."""
        return bool(self.file) and not Path(self.file).is_relative_to(root)

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description[:_LONGEST_DESCRIPTION], self.schema or {})

    def key(self, form: Literal["summary", "card", "body"]) -> str:
        """What the log records when this entry is admitted in that form."""
        return f"{form} {self.name} {self.version}"

    def summary(self, width: int) -> str:
        return f"{self.name} ({self.kind}): {one_line(self.description, width)}"

    def card(self) -> str:
        """What `discover` shows: enough to call a tool, or to decide whether to load a text."""
        if self.schema is not None:
            return self.spec.text
        how = "Give it a task with use" if self.kind == "agent" else "Load it with use"
        if self.command.hint:
            how += f', giving it {{"arguments": "{self.command.hint}"}}'
        return f"{self.summary(_LONGEST_DESCRIPTION)}\n{how}."

    def text(self, filled_in: str | None = None) -> str:
        """The body, or the same with its arguments `filled_in`, cut to size."""
        body = self.body if filled_in is None else filled_in
        if len(body) > LONGEST_BODY:
            rest = f"Read {self.file} for the rest." if self.file else "The rest is left out."
            body = f"{body[:LONGEST_BODY]}\n[Cut here. {rest}]"
        if self.kind == "skill" and self.file and not self.command.typed:
            return f"{body}\n\n[The skill's own files are in {PurePath(self.file).parent}.]"
        return body


def built_in(spec: ToolSpec) -> Entry:
    return Entry(spec.name, "tool", spec.description, schema=spec.parameters)


def plain_name(name: str) -> str:
    """Make a name safe for a permission rule and a note. Long names stay distinct."""
    plain = re.sub(r"[^\w-]", "_", name.strip())
    if len(plain) > _LONGEST_NAME:
        return f"{plain[: _LONGEST_NAME - 7]}_{digest(plain.encode())[:6]}"
    return plain
