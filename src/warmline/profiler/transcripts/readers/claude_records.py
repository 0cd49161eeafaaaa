"""The parts of Claude Code's records that its reader needs."""

from typing import Any

from msgspec import Raw, Struct

from warmline.profiler.transcripts.readers.blocks import (
    Content,
)
from warmline.profiler.transcripts.source import Count
from warmline.wire.messages import Json
from warmline.wire.usage import Usage


class _Lifetimes(Struct, gc=False):
    ephemeral_5m_input_tokens: Count = None
    ephemeral_1h_input_tokens: Count = None


class Counts(Struct, gc=False):
    input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_read_input_tokens: Count = None
    output_tokens: Count = None
    cache_creation: _Lifetimes | None = None
    service_tier: str | None = None
    speed: str | None = None
    iterations: list[Raw] | None = None
    """Each is a `Counts`. Most calls have one, which only repeats the top level."""
    type: str | None = None
    model: str | None = None

    def usage(self) -> Usage:
        by_ttl = {}
        if split := self.cache_creation:
            if split.ephemeral_5m_input_tokens:
                by_ttl["5m"] = split.ephemeral_5m_input_tokens
            if split.ephemeral_1h_input_tokens:
                by_ttl["1h"] = split.ephemeral_1h_input_tokens
        return Usage(
            self.input_tokens or 0,
            self.cache_creation_input_tokens or sum(by_ttl.values()),
            self.cache_read_input_tokens or 0,
            self.output_tokens or 0,
            self.cache_read_input_tokens is not None,
            by_ttl,
        )


class _MissReason(Struct, gc=False):
    type: str | None = None


class _Diagnostics(Struct, gc=False):
    cache_miss_reason: _MissReason | None = None


class Message(Struct, gc=False):
    model: str | None = None
    id: str | None = None
    content: Content = None
    stop_reason: str | None = None
    usage: Counts | None = None
    diagnostics: _Diagnostics | None = None


class _Progress(Struct, rename="camel"):
    type: str | None = None
    agent_id: str | None = None
    hook_name: Any = None
    message: "Record | str | None" = None


class Attachment(Struct, rename="camel"):
    type: str | None = None
    source: Any = None
    hook_name: Any = None
    sent: Message | None = None
    came: Message | None = None
    system_prompt: list[Any] | str | None = None
    tools: Any = None


class Head(Struct):
    system: list[Any] | str | None = None
    tools: list[Json] | None = None


class _Compaction(Struct, rename="camel"):
    trigger: str | None = None


class Record(Struct, rename="camel", gc=False):
    """Fields stand in the order in which they are written, since that decodes fastest."""

    parent_uuid: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    message: Message | str | None = None
    request_id: str | None = None
    type: str | None = None
    uuid: str | None = None
    timestamp: str | float | None = None
    cwd: str | None = None
    session_id: str | None = None
    version: Any = None
    permission_mode: Any = None
    is_compact_summary: bool | None = None
    subtype: str | None = None
    is_meta: bool | None = None
    request_ref: str | None = None
    prompt_cache_requested: Any = None
    effort: Any = None
    data: _Progress | str | None = None
    attachment: Attachment | None = None
    compact_metadata: _Compaction | None = None
    # Of `api-request` and `api-request-shape` records.
    id: Any = None
    shape_hash: str | None = None
    shape: Head | None = None
    params: Json | None = None
    base: str | None = None
    keep: int = 0
    tail: list[str] | None = None


class Sidecar(Struct, rename="camel"):
    agent_type: str | None = None
