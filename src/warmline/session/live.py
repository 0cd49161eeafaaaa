"""Events that front ends show and the log does not keep."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from msgspec import Struct

from warmline.session.events import LoggedEvent
from warmline.wire.messages import Delta


class Notice(Struct, frozen=True, tag="notice", tag_field="type"):
    """Something that the user should know."""

    text: str
    level: Literal["info", "warning"] = "warning"


class Retrying(Notice, frozen=True, kw_only=True, tag="notice"):
    """A request failed, and is sent again after a wait. What had streamed of its reply is void."""

    reason: str
    seconds: float
    until: float
    """When the wait ends, in seconds since the epoch."""
    attempt: int


class ToolOutput(Struct, frozen=True, tag="tool_output", tag_field="type"):
    """The end of what a call's command has printed so far. Each replaces the one before."""

    call_id: str
    text: str


class SubagentEvent(Struct, frozen=True, tag="subagent", tag_field="type"):
    session: str
    role: str
    event: "AnyEvent"


AnyEvent: TypeAlias = LoggedEvent | Delta | Notice | ToolOutput | SubagentEvent
Listener: TypeAlias = Callable[[AnyEvent], None]
