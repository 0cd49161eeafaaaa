"""What the dialects share in turning a tool, a system part or a message into blocks.

Session logs and captures hold the digests made here, so what goes into one must never change.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from warmline.patterns import lazy_pattern
from warmline.wire.messages import Json
from warmline.wire.prompt import IMAGE_SIZE, Block, BlockType, Section, digest

# Converse marks the block before it with a block of its own. `layout` joins the two.
CACHE_POINT = "cachePoint"

_MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
# Where blocks are found. A tool's schema or arguments may hold a `cache_control` of their own.
_BLOCK_HOLDERS = ("tools", "system", "messages", "input", "content", "output")
# By `type` or, in Gemini and Converse, by the part's only key.
_BLOCK_TYPES: dict[str, BlockType] = {
    "text": "text",
    "input_text": "text",
    "output_text": "text",
    "image": "image",
    "input_image": "image",
    "image_url": "image",
    "inlineData": "image",
    "inline_data": "image",
    "thinking": "reasoning",
    "redacted_thinking": "reasoning",
    "reasoning": "reasoning",
    "reasoningContent": "reasoning",
    "tool_use": "tool_call",
    "function_call": "tool_call",
    "custom_tool_call": "tool_call",
    "functionCall": "tool_call",
    "toolUse": "tool_call",
    "tool_result": "tool_result",
    "function_call_output": "tool_result",
    "custom_tool_call_output": "tool_result",
    "functionResponse": "tool_result",
    "function_response": "tool_result",
    "toolResult": "tool_result",
}
# The model is shown the JSON under these keys as it was written. The rest is an envelope, which
# the server parses into fields.
_VERBATIM = frozenset({"args", "arguments", "definition", "input", "json", "response", "tools"})
_BASE64 = lazy_pattern(rb'(?:"data":"|"bytes":"|;base64,)([A-Za-z0-9+/=]+)"')


def tool(definition: Json, path: str, section: Section) -> Iterator[Block]:
    if definition.get("defer_loading"):
        return
    # Codex groups its tools in namespaces, and Gemini's functions all stand in one tool.
    for key in ("tools", "functionDeclarations", "function_declarations"):
        if isinstance(members := definition.get(key), list):
            if rest := {name: value for name, value in definition.items() if name != key}:
                yield make_block(rest, path, section, "tool", "tool")
            for index, member in enumerate(members):
                yield from tool(member, f"{path}.{key}[{index}]", section)
            return
    if CACHE_POINT in definition:
        yield _cache_point(definition, path, section)
    else:
        yield make_block(definition, path, section, "tool", "tool")


def system_part(part: Json, path: str, section: Section) -> Iterator[Block]:
    yield typed_block(part, path, section, "system")


def content(parts: Any, path: str, section: Section, role: str) -> Iterator[Block]:
    if isinstance(parts, str):
        if parts:
            yield make_block({"text": parts}, path, section, role, "text")
        return
    for index, part in enumerate(parts or ()):
        yield typed_block(part, f"{path}[{index}]", section, role)


def keyed_system_part(part: Json, path: str, section: Section) -> Iterator[Block]:
    yield keyed_block(part, path, section, "system")


def markers_in(holder: Any) -> Iterator[Json]:
    """Every cache marker in a body or a part of one."""
    if not isinstance(holder, dict):
        return
    yield from (holder[key] for key in _MARKER_KEYS if holder.get(key))
    for key in _BLOCK_HOLDERS:
        if isinstance(members := holder.get(key), list):
            for member in members:
                yield from markers_in(member)


def with_cache_control(part: Json, ttl: str) -> list[Json]:
    return [part | {"cache_control": {"type": "ephemeral"} | ({"ttl": ttl} if ttl else {})}]


def remove_markers(holder: Any) -> None:
    """Remove every cache marker from a part of a body, in place."""
    if isinstance(holder, dict):
        take_marker(holder)
        for key in _BLOCK_HOLDERS:
            if isinstance(members := holder.get(key), list):
                members[:] = [m for m in members if not (isinstance(m, dict) and CACHE_POINT in m)]
                for member in members:
                    remove_markers(member)


def take_marker(value: Json) -> str | None:
    markers = [value.pop(key, None) for key in _MARKER_KEYS]
    return next((marker.get("ttl") or "" for marker in markers if marker), None)


def typed_block(value: Json, path: str, section: Section, role: str) -> Block:
    return make_block(value, path, section, role, _BLOCK_TYPES.get(value.get("type", ""), "other"))


def keyed_block(part: Json, path: str, section: Section, role: str) -> Block:
    if CACHE_POINT in part:
        return _cache_point(part, path, section)
    take_marker(part)  # Anthropic's spelling of a marker means nothing in these dialects.
    kinds = (_BLOCK_TYPES[key] for key in part if key in _BLOCK_TYPES and part[key] is not None)
    return make_block(part, path, section, role, next(kinds, "other"))


def _cache_point(part: Json, path: str, section: Section) -> Block:
    return Block(section, path, CACHE_POINT, "other", b"", "", 0, part[CACHE_POINT].get("ttl", ""))


def make_block(value: Json, path: str, section: Section, role: str, kind: BlockType) -> Block:
    marker = take_marker(value)
    if kind == "tool_result":
        inner = _simplify_result(value)
        marker = marker if inner is None else inner
    if kind == "text":
        data = value["text"].encode()
    else:
        # A copy, since blocks are kept for long and the encoder leaves up to a third unused.
        data = bytes(memoryview(msgspec.json.encode(value if kind == "tool" else _envelope(value))))
    identity = digest(role.encode(), kind.encode(), data)
    images = _BASE64.findall(data) if kind in ("image", "tool_result") else []
    size = len(data) + sum(IMAGE_SIZE - len(image) for image in images)
    return Block(section, path, role, kind, data, identity, size, marker)


def _simplify_result(result: Json) -> str | None:
    """Gives a result its one spelling, and returns the last marker that stood inside it."""
    markers: list[str | None] = []
    if not result.get("is_error"):
        result.pop("is_error", None)
    for key in ("content", "output"):
        if isinstance(parts := result.get(key), list):
            markers += map(take_marker, parts)
            if len(parts) == 1 and _BLOCK_TYPES.get(parts[0].get("type")) == "text":
                result[key] = parts[0]["text"]
    return next((marker for marker in reversed(markers) if marker is not None), None)


def _envelope(value: Any) -> Any:
    """Sorted, and without the nulls that SDKs write for absent fields."""
    if isinstance(value, dict):
        return {
            key: member if key in _VERBATIM else _envelope(member)
            for key, member in sorted(value.items())
            if member is not None
        }
    return [_envelope(member) for member in value] if isinstance(value, list) else value
