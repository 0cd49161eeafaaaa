"""Everything that an encoder needs to produce a request body."""

from collections.abc import Sequence
from typing import Literal, Self, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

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
    output_limit: int | None = None
    """What to ask for where the API requires a limit, and the user has set no `max_output`."""
    shows_reasoning: bool = False
    """Ask for summaries of the reasoning, for a person to watch."""
    vision: bool = True
    text_only_errors: bool = False
    """A failed result may hold no image."""
    strict_turns: bool = False
    """As at Mistral: no user message straight after a tool's, and call ids of nine characters."""
    needs_properties: bool = False
    """An object in a tool's schema must list its properties."""
    tool_placeholder: bool = False
    """Declare a deferred tool from the start, in case the first appended one breaks the cache."""
    body_version: str | None = None
    """As on Vertex: the body states this version of the API, and the URL names the model."""
    tools_as_item: bool = False
    """As on ChatGPT plans: the head's tools are the first item of the input."""
    refuses_output_limit: bool = False
    refuses_stream_options: bool = False
    """Chat Completions is not asked for usage, so the server may report none."""

    def without_betas(self) -> Self:
        return replace(
            self, betas=(), appends_effort=False, appends_tools=False, drops_unbound_reasoning=False
        )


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
