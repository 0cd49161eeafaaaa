"""The call record that every reader yields."""

from functools import lru_cache
from typing import Literal, TypeAlias

from msgspec import Struct

from warmline.cache.waits import WaitKind
from warmline.wire.usage import Usage

Basis: TypeAlias = Literal["recorded", "provider", "inferred", "unexplained"]
Purpose: TypeAlias = Literal["step", "summary", "keepalive", "side"]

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


class Thread(Struct, frozen=True, gc=False, cache_hash=True):
    """A run of calls in which each can reuse the cache of the one before."""

    agent: str
    project: str
    session: str
    role: str = "main"
    branch: str = ""
    """Tells the threads of one session apart, such as its subagents."""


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
    ttl: str | None = None
    """The lifetime asked for, where the store says."""
    passes: Passes | None = None
    fast: bool = False
    partial: bool = False
    """The final output count was never written, so `usage.output` is a lower bound."""
    inherited: bool = False
    """Copied from a parent and paid for there. It is kept as the predecessor of what follows."""


@lru_cache(maxsize=1024)
def awaited_tool(name: str | None) -> WaitKind:
    return _AWAITED_BY_TOOL.get((name or "").lower(), "tool")
