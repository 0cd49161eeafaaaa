"""How to install, start and script one harness. Each is a TOML file in `drivers/`.

Every string in a driver is a template. `$name` is a value, and `$name_json` is its JSON string.
"""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any, Literal

import msgspec
from msgspec import Struct

from warmline.errors import InputError
from warmline.lab.peers.scenarios import OptionName
from warmline.wire.messages import Json


class Package(Struct, frozen=True, forbid_unknown_fields=True):
    registry: Literal["npm", "pypi"]
    name: str
    version: str


class Setup(Struct, frozen=True, forbid_unknown_fields=True):
    """What a process is started with. An option's setup is laid over the usual one."""

    arguments: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    files: dict[str, str] = {}
    """By path in the scratch home."""
    values: dict[str, str] = {}
    prompt: str | None = None
    """A command, such as /compact, that gets a process of its own before the turn."""

    def __or__(self, other: "Setup") -> "Setup":
        return Setup(
            self.arguments + other.arguments,
            self.environment | other.environment,
            self.files | other.files,
            self.values | other.values,
        )


class ToolCall(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    arguments: Json | str
    """A string is the input of a custom tool."""
    namespace: str | None = None


class Driver(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    model: str
    """As PROVIDER/NAME. The harness is billed by this model's rules."""
    program: str
    usual: Setup
    tools: dict[str, list[ToolCall | str]]
    """By action, the replies that carry it out: calls or, for a harness without tools, text.

    Only a harness with timers has `wait`. `finish` and `report` end a turn and a subagent's task,
    where that takes a call.
    """
    package: Package | None = None
    """None for Warmline itself."""
    runtime: Literal["node", "bun"] | None = None
    prompt_arguments: tuple[str, ...] = ("$prompt",)
    options: dict[OptionName, Setup] = {}
    captures: dict[str, str] = {}
    """Values to take from the request: the last match of each pattern's one group."""
    session_file: str | None = None
    """For a harness that resumes by id: a pattern in the home, whose match is named `$session`."""
    summary_cue: str | None = None
    """A few words by which to know the harness's request for a summary."""
    summary: str = "The three fee tables were read. Nothing was changed."
    cannot: dict[str, str] = {}
    """Why not, by scenario, where the reason is not just a missing option or tool."""
    remarks: dict[str, str] = {}
    """What a reader of the scorecard must know about a cell, by scenario."""


@cache
def drivers() -> Mapping[str, Driver]:
    found = {}
    for file in sorted((files(__package__) / "drivers").iterdir(), key=lambda file: file.name):
        name = file.name.removesuffix(".toml")
        found[name] = msgspec.convert(tomllib.loads(file.read_text()) | {"name": name}, Driver)
    return found


def driver_named(name: str) -> Driver:
    if name not in drivers():
        raise InputError(f"There is no peer {name!r}. The peers are {', '.join(drivers())}.")
    return drivers()[name]


def fill(template: Any, values: Mapping[str, object]) -> Any:
    """Fill in every string of a JSON value."""
    match template:
        case str():
            quoted = {f"{k}_json": msgspec.json.encode(v).decode() for k, v in values.items()}
            return Template(template).substitute(values, **quoted)
        case dict():
            return {key: fill(value, values) for key, value in template.items()}
        case list() | tuple():
            return [fill(item, values) for item in template]
    return template
