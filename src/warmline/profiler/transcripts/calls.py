"""The call record that every reader yields."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.waits import WaitKind
from warmline.profiler.transcripts.content import Added
from warmline.wire.usage import Usage

Basis: TypeAlias = Literal["recorded", "provider", "inferred", "unexplained"]
Purpose: TypeAlias = Literal["step", "summary", "keepalive", "side"]
Precursor: TypeAlias = Literal[
    "skill", "turn_after_skill", "resume", "mode", "tools_loaded", "shrink", "user_turn"
]
"""Something that happened just before a step, and that may or may not disturb the cache."""

_STANDARD_TIERS = ("", "standard", "default", "auto", "normal", "on_demand")
_AWAITED_BY_TOOL: dict[str, WaitKind] = {
    **dict.fromkeys(("agent", "task", "subagent", "wait_agent", "invoke_agent"), "subagent"),
    **dict.fromkeys(("askuserquestion", "exitplanmode", "question", "ask_user"), "user"),
    **dict.fromkeys(("job", "bashoutput", "taskoutput"), "job"),
}


class Cause(Struct, frozen=True, gc=False):
    """Why a prompt was not read from the cache, and how that is known."""

    kind: str
    evidence: str
    """Names blocks, tools and settings. Never quotes a prompt."""
    basis: Basis = "recorded"


class Thread(Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    """A run of calls in which each can reuse the cache of the one before."""

    agent: str
    project: str
    session: str
    role: str = "main"
    branch: str = ""
    """Tells the threads of one session apart, such as its subagents."""
    user: str = ""
    team: str = ""
    key: str = ""
    """The name or id of an API key."""
    remote: str = ""
    """The URL of the project's repository, where the store has it."""
    folder: str = ""
    """Where it ran, if that is a clone or worktree and `project` has the repository's name."""

    @property
    def owner(self) -> tuple[str, str, str]:
        return self.user, self.team, self.key

    def in_project(self, names: Mapping[str, str]) -> "Thread":
        project = names.get(self.project)
        return replace(self, project=project, folder=self.project) if project else self

    def owned_by(self, user: str, team: str, key: str) -> "Thread":
        return replace(self, user=self.user or user, team=self.team or team, key=self.key or key)


class Sum(Struct, frozen=True, gc=False):
    """For a row of an export that sums the calls of a period."""

    requests: int | None
    long_context: bool


class Passes(Struct, frozen=True, gc=False):
    """For a call whose usage sums several passes over the prompt."""

    first: Usage
    last: Usage


class BilledCall(Struct, gc=False):
    """One billed request. Only its reader changes it, as later lines complete it."""

    id: str
    """Equal for the copies of a call, in whichever file they are."""
    at: float
    """Seconds since the epoch: the request's start, or the nearest thing that the store has."""
    thread: Thread
    model: str
    """PROVIDER/NAME"""
    usage: Usage
    purpose: Purpose = "step"
    """Only steps carry a thread forward. A `side` call has nothing to do with its cache."""
    awaited: WaitKind | None = None
    """What the agent was waiting for since the last step."""
    change: Cause | None = None
    """What the store says is different from the last step. It need not have cost anything."""
    lost: int | None = None
    """Tokens lost to `change`, where the store saw both requests and has judged for itself."""
    follows: str | None = None
    """In a tree, the id of the step before; "" at a root. None means the thread's latest."""
    continues: bool = False
    """The step before it is in another file, as when a capture was rotated."""
    ttl: str | None = None
    """The lifetime asked for, where the store says."""
    passes: Passes | None = None
    tier: str | None = None
    """Such as fast, priority, flex or batch. None is the standard one."""
    summed: Sum | None = None
    request_id: str | None = None
    """Another id by which an export may know it."""
    added: Added | None = None
    """What has entered the conversation since the last step, where the store holds content."""
    precursor: Precursor | None = None
    writes_reported: bool = True
    """False where an export has no column for writes, which are then among the uncached."""
    partial: bool = False
    """The final output count was never written, so `usage.output` is a lower bound."""
    inherited: bool = False
    """Copied from a parent and paid for there. It is kept as the predecessor of what follows."""


@lru_cache(maxsize=64)
def tier_named(name: str | None) -> str | None:
    name = (name or "").lower()
    return None if name in _STANDARD_TIERS else name


@lru_cache(maxsize=1024)
def awaited_tool(name: str | None) -> WaitKind:
    return _AWAITED_BY_TOOL.get((name or "").lower(), "tool")
