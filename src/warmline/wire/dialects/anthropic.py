"""Anthropic's Messages API."""

import re
from collections.abc import Iterator

import msgspec

from warmline.wire import blocks
from warmline.wire.dialects.dialect import Codec, Dialect, has_messages, unstreamed
from warmline.wire.failures import error_type, stream_failure
from warmline.wire.messages import (
    AssistantTurn,
    Delta,
    Image,
    Json,
    NoteText,
    Reasoning,
    ReplyPart,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserTurn,
)
from warmline.wire.parser import ReplyParser, parsed_call
from warmline.wire.prompt import Block, Section
from warmline.wire.request import Capabilities, Request
from warmline.wire.usage import Usage, billed_dollars

_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_INLINE_TOOLS_BETA = "inline-tools-2026-09-15"
# The API requires a limit, and every current Claude model accepts this one.
_DEFAULT_MAX_OUTPUT = 32_000
_SIGNS = (
    rb'"(?:input_schema|tool_use_id|anthropic_version)"\s*:'
    rb'|"type"\s*:\s*"(?:tool_use|thinking|image)"'
)
_PLACEHOLDER = ToolSpec("placeholder", "Never call this.", {"type": "object", "properties": {}})
_PROMPT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def headers(capabilities: Capabilities, key: str | None) -> dict[str, str]:
    sent = {"anthropic-version": "2023-06-01"}
    if key:
        sent["x-api-key"] = key
    betas = capabilities.betas + ((_BINDING_BETA,) if capabilities.drops_unbound_reasoning else ())
    if capabilities.appends_tools:
        betas += (_INLINE_TOOLS_BETA,)
    if betas:
        sent["anthropic-beta"] = ",".join(betas)
    return sent


def cache_control(ttl: str | None) -> Json:
    return {"type": "ephemeral", "ttl": ttl} if ttl else {"type": "ephemeral"}


def encode(request: Request) -> Json:
    capabilities = request.capabilities
    system: list[Json] = [{"type": "text", "text": tier} for tier in request.head.tiers]
    if capabilities.markers != "none":
        for block in system:
            block["cache_control"] = cache_control(request.markers.head_ttl)
    body: Json = {
        "model": request.model,
        "max_tokens": 0 if request.keepalive else request.max_output or _DEFAULT_MAX_OUTPUT,
        "tools": [_tool(tool) for tool in request.head.tools],
        "system": system,
        "messages": list(_messages(request)),
    }
    if capabilities.drops_unbound_reasoning:
        binding = {"prefix_mismatch_behavior": "drop_block"}
        body["thinking"] = {"type": "adaptive", "block_binding": binding}
    elif capabilities.adaptive_thinking:
        body["thinking"] = {"type": "adaptive"}
    if capabilities.shows_reasoning and "thinking" in body:
        body["thinking"]["display"] = "summarized"
    if capabilities.tool_placeholder and capabilities.appends_tools:
        body["tools"].append(_tool(_PLACEHOLDER) | {"defer_loading": True})
    if capabilities.body_version:
        del body["model"]
        body["anthropic_version"] = capabilities.body_version
    if request.effort:
        body["output_config"] = {"effort": request.effort}
    if not request.keepalive:
        body["stream"] = True
    return body


def _tool(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


def _tool_addition(tool: ToolSpec) -> Json:
    return {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": _tool(tool)}}


def _messages(request: Request) -> Iterator[Json]:
    for index, turn in enumerate(request.turns):
        if isinstance(turn, AssistantTurn):
            # The API refuses a text block that holds only white space, as older logs may.
            parts = [part for part in turn.parts if not isinstance(part, Text) or part.text.strip()]
            yield {"role": "assistant", "content": [_block(part) for part in parts]}
        else:
            yield from _user_messages(turn, request, marked=index in request.markers.turns)


def _user_messages(turn: UserTurn, request: Request, *, marked: bool) -> Iterator[Json]:
    content, notes = turn.split(request.capabilities.system_notes)
    user = [_block(result) for result in turn.results] + [_block(part) for part in content]
    system = [_tool_addition(tool) for tool in turn.tools] + [_block(note) for note in notes]
    if marked:
        (system or user)[-1]["cache_control"] = cache_control(request.markers.ttl)
    yield {"role": "user", "content": user}
    if turn.effort:
        yield {"role": "system", "content": system, "output_config": {"effort": turn.effort}}
    elif system:
        yield {"role": "system", "content": system}


def _block(part: ReplyPart | NoteText | Image | ToolResult) -> Json:
    match part:
        case Text() | NoteText():
            return {"type": "text", "text": part.text}
        case ToolCall():
            arguments = msgspec.Raw(part.arguments)
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
        case ToolResult():
            content = [_block(each) for each in part.parts]
            block: Json = {"type": "tool_result", "tool_use_id": part.call_id, "content": content}
            return block | {"is_error": True} if part.is_error else block
        case Reasoning():
            return part.native
        case Image():
            source = {"type": "base64", "media_type": part.media_type, "data": part.data}
            return {"type": "image", "source": source}


def read_usage(raw: Json) -> Usage:
    split = raw.get("cache_creation") or {}
    writes = {ttl: split.get(f"ephemeral_{ttl}_input_tokens") for ttl in ("5m", "1h")}
    usage = Usage(
        uncached=int(raw.get("input_tokens") or 0),
        cache_write=int(raw.get("cache_creation_input_tokens") or 0),
        cache_read=int(raw.get("cache_read_input_tokens") or 0),
        output=int(raw.get("output_tokens") or 0),
        cache_reported=raw.get("cache_read_input_tokens") is not None,
        writes_by_ttl={ttl: int(count) for ttl, count in writes.items() if count},
        dollars=billed_dollars(raw),
    )
    # Server-side compaction is billed, but left out of the top-level counts.
    for iteration in raw.get("iterations") or ():
        if iteration.get("type") == "compaction":
            usage += read_usage(iteration)
    return usage


def _prompt_tokens(raw: Json) -> int:
    return sum(int(raw.get(name) or 0) for name in _PROMPT_COUNTS)


class Parser(ReplyParser):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[Json] = []
        self._positions: dict[int, int] = {}
        """Of the latest block with each index. Some gateways number every block 0."""
        self._arguments: dict[int, str] = {}
        self._raw_usage: Json = {}
        self._stated_reason = ""

    def _read_event(self, event: Json) -> Iterator[Delta]:
        match event.get("type"):
            case "message_start":
                self._merge_usage(event["message"])
            case "content_block_start":
                block = self._start_block(event["index"], event["content_block"])
                self.is_working = block["type"] in ("thinking", "tool_use")
                if block["type"] == "tool_use":
                    yield Delta("tool_call", str(block.get("name") or ""))
            case "content_block_delta":
                yield from self._extend(event["index"], event["delta"])
            case "message_delta":
                self._merge_usage(event)
                self._stated_reason = event["delta"].get("stop_reason") or self._stated_reason
            case "message_stop":
                self._stop_reason = self._stated_reason
            case "error":
                raise stream_failure(event["error"])

    def _read_done(self) -> None:
        """A gateway that translates from Chat Completions may end as that does."""
        if self._stated_reason:
            self._stop_reason = self._stated_reason

    def _start_block(self, index: int, block: Json) -> Json:
        self._positions[index] = len(self._blocks)
        self._blocks.append(block)
        return block

    def _extend(self, index: int, delta: Json) -> Iterator[Delta]:
        if index not in self._positions and delta["type"] == "text_delta":
            self._start_block(index, {"type": "text"})
        position = self._positions[index]
        block = self._blocks[position]
        match delta["type"]:
            case "text_delta":
                block["text"] = (block.get("text") or "") + delta["text"]
                yield Delta("text", delta["text"])
            case "thinking_delta":
                block["thinking"] = (block.get("thinking") or "") + delta["thinking"]
                yield Delta("reasoning", delta["thinking"])
            case "signature_delta":
                block["signature"] = (block.get("signature") or "") + delta["signature"]
            case "input_json_delta":
                written = self._arguments.get(position, "")
                self._arguments[position] = written + delta["partial_json"]

    def _read_whole(self, body: Json) -> None:
        if body.get("error"):
            raise stream_failure(body["error"])
        self._blocks = list(body["content"])
        self._merge_usage(body)
        self._stop_reason = body.get("stop_reason") or ""

    def _merge_usage(self, holder: Json) -> None:
        # Counts are cumulative, and each event carries only some of them.
        reported = holder.get("usage") or {}
        merged = self._raw_usage | {k: v for k, v in reported.items() if v is not None}
        # A prompt does not shrink. Gateways fill in zeros for counts that they gave at the start.
        if _prompt_tokens(merged) < _prompt_tokens(self._raw_usage):
            merged = self._raw_usage | {k: v for k, v in reported.items() if v}
        if not any((merged.get("cache_creation") or {}).values()):
            merged["cache_creation"] = self._raw_usage.get("cache_creation")
        self._raw_usage = merged

    def _parts(self) -> Iterator[ReplyPart]:
        for position, block in enumerate(self._blocks):
            match block["type"]:
                case "text":
                    yield Text(block.get("text") or "")
                case "thinking" | "redacted_thinking":
                    yield Reasoning(block)
                case "tool_use":
                    arguments = self._arguments.get(position) or block.get("input") or {}
                    yield parsed_call(block.get("id"), block.get("name"), arguments)

    def _usage(self) -> Usage | None:
        return read_usage(self._raw_usage) if self._raw_usage else None


def _recognises(fields: Json, body: bytes) -> bool:
    is_claude = str(fields.get("model")).startswith("claude")
    return has_messages(fields) and bool("system" in fields or is_claude or re.search(_SIGNS, body))


def _message_blocks(message: Json, path: str, section: Section) -> Iterator[Block]:
    role = message["role"]
    if config := message.get("output_config"):
        yield blocks.make_block(config, f"{path}.output_config", section, role, "other")
    yield from blocks.content(message.get("content"), f"{path}.content", section, role)


def _error_body(status: int, message: str) -> Json:
    return {"type": "error", "error": {"type": error_type(status), "message": message}}


def _keepalive(body: Json) -> Json | None:
    # The API refuses each of these without output, and to drop one would change the cache's key.
    needs_output = (
        (body.get("thinking") or {}).get("type") == "enabled"
        or (body.get("output_config") or {}).get("format")
        or (body.get("tool_choice") or {}).get("type") in ("any", "tool")
    )
    return None if needs_output else unstreamed(body) | {"max_tokens": 0}


DIALECT = Dialect(
    name="anthropic",
    usual_provider="anthropic",
    # Vertex names the model in the path. OpenAI's Assistants API has a /threads/ID/messages.
    path_pattern=r"/models/(?P<model>[^/]+):(?:streamR|r)awPredict$|^(?!.*/threads/).*/messages/*$",
    recognises=_recognises,
    layout=(
        ("tools", "tools", blocks.tool),
        ("system", "system", blocks.system_part),
        ("messages", "messages", _message_blocks),
    ),
    has_attribution=True,
    error_body=_error_body,
    keepalive=_keepalive,
    lifetime_holders=lambda body: list(blocks.markers_in(body)),
    marked_part=blocks.with_cache_control,
    codec=Codec("/v1/messages", headers, encode, Parser),
)
