"""The settings that can be tuned, under the names and with the values that their agents use.

Found in Claude Code 2.1.358, pi 1.10.0 and omp 18.2.3. `make test-peers` proves each on the wire.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec import Struct

from warmline.config.other_agents import UserFolders
from warmline.config.places import Home
from warmline.errors import InputError

Value: TypeAlias = str | bool
Governs: TypeAlias = Literal["lifetime", "superseded_reads", "empty_results"]

WARMLINE = "warmline"
EVERY_ROLE = "all"
_BY_LIFETIME: dict[str, Value] = {"5m": "5m", "1h": "1h"}
_BY_RETENTION: dict[str, Value] = {"5m": "short", "1h": "long"}
_BY_PRUNING: dict[str, Value] = {"pruned": True, "kept": False}
_WARMLINE_NAME = re.compile(r"roles\.([\w-]+)\.ttl", re.ASCII)


class Setting(Struct, frozen=True):
    name: str
    """A variable, or the dotted path of a key in the agent's settings file."""
    agent: str
    role: str
    values: dict[str, Value]
    """By what each does on the wire. The first is what the agent does anyway, given an API key."""
    governs: Governs = "lifetime"

    @property
    def is_variable(self) -> bool:
        return self.name.isupper()

    @property
    def keys(self) -> list[str]:
        return self.name.split(".")

    def effect_of(self, value: object) -> str | None:
        return next((effect for effect, known in self.values.items() if known == value), None)


class Change(Struct, frozen=True):
    setting: Setting
    value: Value

    def __str__(self) -> str:
        return f"{self.setting.name}={spelled(self.value)}"


# Where several govern one thing, the agent obeys the first that is set.
PEER_SETTINGS = (
    Setting("env.CLAUDE_CODE_PROMPT_CACHE_TTL", "claude-code", "main", _BY_LIFETIME),
    Setting("CLAUDE_CODE_PROMPT_CACHE_TTL", "claude-code", "main", _BY_LIFETIME),
    Setting("promptCacheTtl", "claude-code", "main", _BY_LIFETIME),
    Setting("env.CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL", "claude-code", "subagent", _BY_LIFETIME),
    Setting("CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL", "claude-code", "subagent", _BY_LIFETIME),
    Setting("subagentPromptCacheTtl", "claude-code", "subagent", _BY_LIFETIME),
    Setting("PI_CACHE_RETENTION", "pi", EVERY_ROLE, _BY_RETENTION),
    Setting("providers.cacheRetention", "omp", EVERY_ROLE, _BY_RETENTION),
    Setting("compaction.supersedeReads", "omp", EVERY_ROLE, _BY_PRUNING, "superseded_reads"),
    Setting("compaction.dropUseless", "omp", EVERY_ROLE, _BY_PRUNING, "empty_results"),
)


def lifetime_settings(agent: str, role: str) -> list[Setting]:
    """Those that govern a transcript's role, strongest first."""
    if agent == WARMLINE:
        name = f"roles.{role}.ttl"
        return [setting_named(name)] if _WARMLINE_NAME.fullmatch(name) else []
    kind = role.partition(":")[0]
    # Claude Code's telemetry calls a subagent an agent.
    roles = ("subagent" if kind == "agent" else kind, EVERY_ROLE)
    return [
        setting
        for setting in PEER_SETTINGS
        if setting.agent == agent and setting.role in roles and setting.governs == "lifetime"
    ]


def setting_named(name: str) -> Setting:
    if match := _WARMLINE_NAME.fullmatch(name):
        lifetimes = ("5m", "1h", "30m", "12h", "auto")
        return Setting(name, WARMLINE, match[1], {ttl: ttl for ttl in lifetimes})
    for setting in PEER_SETTINGS:
        if setting.name == name:
            return setting
    known = "".join(f"\n  {each.name} ({each.agent})" for each in PEER_SETTINGS)
    raise InputError(f"There is no setting {name!r}. These can be set:\n  roles.ROLE.ttl{known}")


def parse_change(text: str) -> Change:
    name, _, wanted = map(str.strip, text.partition("="))
    setting = setting_named(name)
    values = {spelled(value): value for value in setting.values.values()}
    if wanted.lower() not in values:
        raise InputError(f"Write {name}=VALUE, where the value is one of {', '.join(values)}.")
    return Change(setting, values[wanted.lower()])


def spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def file_of(setting: Setting, environ: Mapping[str, str]) -> Path:
    """The user's own file, which holds for every project."""
    user = UserFolders(environ)
    home = user.home

    def folder(variable: str, default: Path) -> Path:
        return Path(environ.get(variable) or default).expanduser()

    if setting.is_variable:
        match Path(environ.get("SHELL", "")).name:
            case "bash":
                return home / ".bashrc"
            case "zsh":
                return folder("ZDOTDIR", home) / ".zshrc"
            case "fish":
                return folder("XDG_CONFIG_HOME", home / ".config") / "fish/config.fish"
        return home / ".profile"
    if setting.agent == "claude-code":
        return user.claude_settings
    if setting.agent == "omp":
        return user.omp_settings
    return Home.find(environ).settings_file
