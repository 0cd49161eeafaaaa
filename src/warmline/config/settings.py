"""The shape of `config.toml`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, convert, field

from warmline.cache.folding import FoldSetting
from warmline.config.catalog import CatalogSettings, McpServer
from warmline.errors import InputError
from warmline.wire.messages import Json

FORMAT = 1
# The roles that say how an agent is run. Every other role takes its defaults from one of these.
KINDS = ("interactive", "headless", "subagent")
ENDPOINT_SETTINGS = ("base_url", "key_variable", "key_command", "headers")

_Positive = Annotated[int, Meta(gt=0)]
_Dollars = Annotated[float, Meta(ge=0)]

RuleKind = Literal["allow", "ask", "deny"]
ContextName = Literal["jit", "listing", "map", "semantic", "shell"]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Role(Section, frozen=True):
    ttl: Annotated[str, Meta(pattern=r"^(auto|[1-9]\d*[smh])$")] = "auto"
    keepalive: Literal["auto", "off"] = "auto"
    checkpoint: Literal["off", "ask", "auto"] = "off"
    fold: FoldSetting = "off"
    prompt: str = ""
    """Instructions for the role. They reach the model as a note."""
    read_only: bool = False


class Limits(Section, frozen=True):
    steps: _Positive = 250
    """Model calls in one turn, for the agent and for each subagent."""
    total_steps: _Positive | None = None
    """Model calls in one turn, for all of them together. Replaces `steps`."""
    dollars: _Dollars | None = None
    """What one run may spend, with its subagents, keep-alives and summaries."""
    retries: Annotated[int, Meta(ge=0)] | None = None
    """Of one request. Unset, four, and as many as `overload_seconds` has room for."""
    overload_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 600
    """How long one request may wait for an overloaded server or a rate limit."""
    keepalive_dollars: _Dollars = 2.0
    """What the keep-alives of one wait may spend."""
    agent_depth: Annotated[int, Meta(ge=0)] = 2
    parallel_agents: _Positive = 4


class PermissionRules(Section, frozen=True):
    """Rules such as `edit`, `read(.env)` or `shell(git status*)`."""

    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    accept_edits: bool = False
    """Edits in the workspace need no approval, unless a rule asks for one."""
    accept_sandboxed: bool = False
    """Likewise for commands that run in the sandbox."""


class SandboxSettings(Section, frozen=True):
    enabled: bool = True
    network: bool = True
    writable: tuple[str, ...] = ()


class TerminalSettings(Section, frozen=True):
    notify: Literal["auto", "bell", "off"] = "auto"
    """`auto` adds a desktop notification to the bell, in terminals that have them."""
    long_turn: Annotated[float, Meta(ge=0)] = 20
    """The seconds after which the end of a turn is worth a notification."""
    wake: bool = True
    """A job that ends starts a turn, if the agent is idle."""


class TlsSettings(Section, frozen=True):
    """Paths of PEM files, for requests to the provider."""

    ca_file: str | None = None
    """Authorities to trust, beside the system's."""
    certificate: str | None = None
    key: str | None = None
    """The client's own certificate, and its key if that is in another file."""


Moment = Literal[
    "session_start",
    "message",
    "before_tool",
    "after_tool",
    "turn_end",
    "subagent_end",
    "session_end",
]


# Defaults are left out when encoding, so that a new field does not end the consent to a hook.
class Hook(Section, frozen=True, omit_defaults=True):
    on: Moment
    command: str
    tools: tuple[str, ...] = ("*",)
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 30
    background: bool = False
    """Nothing waits for it, and its answer is ignored."""
    event: str = ""
    """Claude Code's name for the moment, for a hook that speaks its protocol."""
    matcher: str = ""
    only: tuple[str, ...] = ()
    """Permission rules, of which a call must match one."""


class Settings(Section, frozen=True):
    format: int = FORMAT
    model: str | None = None
    base_url: str | None = None
    key_variable: str | None = None
    """The environment variable that holds the key, where it is not the provider's usual one."""
    key_command: tuple[str, ...] = ()
    """Prints the credential. Run again when that is old or refused."""
    headers: dict[str, str] = field(default_factory=dict)
    tls: TlsSettings = TlsSettings()
    effort: str | None = None
    context: ContextName = "jit"
    """How the model sees the repository."""
    folders: tuple[str, ...] = ()
    """Folders outside the workspace that the tools may read and change."""
    imports: tuple[str, ...] = ()
    """Files outside the repository that its instructions may import."""
    other_agents: bool = True
    """Read the instructions, commands, rules, hooks and servers of Claude Code and Codex."""
    auto_commit: bool = False
    hooks: tuple[Hook, ...] = ()
    limits: Limits = Limits()
    permissions: PermissionRules = PermissionRules()
    sandbox: SandboxSettings = SandboxSettings()
    terminal: TerminalSettings = TerminalSettings()
    catalog: CatalogSettings = CatalogSettings()
    mcp: dict[str, McpServer] = field(default_factory=dict)
    roles: dict[str, Json] = field(default_factory=dict)
    models: dict[str, Json] = field(default_factory=dict)
    """Overrides of the rules table, by model name."""

    @property
    def endpoint_provider(self) -> str | None:
        """Whom the `ENDPOINT_SETTINGS` are meant for; None if for any provider."""
        return self.model.partition("/")[0] if self.model else None

    def check_role(self, name: str) -> None:
        if name not in self.roles:
            roles = ", ".join(self.roles)
            raise InputError(f"There is no role {name!r}. Add it under [roles], or use {roles}.")

    def role(self, name: str, kind: str) -> Role:
        """A role, with what it leaves unset taken from `interactive`, `headless` or `subagent`."""
        table = self.roles[kind] | self.roles.get(name, {})
        # Whoever turned checkpoints off has asked for the whole history to be kept.
        folds = name == "interactive" and table.get("checkpoint") != "off"
        return convert({"fold": "cold" if folds else "off"} | table, Role)
