"""Everything that an encoder needs to produce a request body."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from warmline.wire.messages import ToolSpec as ToolSpec
from warmline.wire.messages import Turn

DialectName: TypeAlias = Literal["anthropic", "responses", "chat"]


class Head(Struct, frozen=True):
    """The two tiers that open every request of a session."""

    tools: tuple[ToolSpec, ...]
    system: str
    project: str
    """The repository's instruction files; empty where it has none."""

    @property
    def tiers(self) -> list[str]:
        return [text for text in (self.system, self.project) if text]


class Capabilities(Struct, frozen=True, omit_defaults=True):
    """The facts about a route that shape its requests. A session freezes them at its start."""

    markers: Literal["none", "cache_control", "breakpoint"] = "none"
    cache_key_field: str | None = None
    system_notes: bool = False
    """Later system messages stay where they are put, and the model heeds them."""
    appends_effort: bool = False
    appends_tools: bool = False
    """A tool can be defined in the middle of the history, and the cache is kept."""
    adaptive_thinking: bool = False
    binds_reasoning: bool = False
    """Reasoning is valid only after the very prefix that produced it."""
    drops_unbound_reasoning: bool = False
    requires_reasoning: Literal["reasoning_content", "thought_signature"] | None = None
    """What the route demands on past replies, even on those that another model wrote."""
    betas: tuple[str, ...] = ()


class Markers(Struct, frozen=True):
    """Where cache markers go. A lifetime of None is the provider's default."""

    turns: frozenset[int] = frozenset()
    ttl: str | None = None
    head_ttl: str | None = None


class Request(Struct, frozen=True):
    model: str
    capabilities: Capabilities
    head: Head
    turns: Sequence[Turn]
    markers: Markers = Markers()
    cache_key: str = ""
    effort: str | None = None
    max_output: int | None = None
    keepalive: bool = False
    """Touch the cache and generate nothing."""
