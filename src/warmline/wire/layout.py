"""Reads request bodies into prompts, leaving out whatever the provider ignores."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from warmline.wire.messages import Json
from warmline.wire.prompt import IMAGE_SIZE, Block, BlockType, Prompt, Section, digest

_MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
_CONTROLS = ("cache_control", "prompt_cache_options")
_BLOCK_TYPES: dict[str, BlockType] = {
    "text": "text",
    "input_text": "text",
    "output_text": "text",
    "image": "image",
    "input_image": "image",
    "image_url": "image",
    "thinking": "reasoning",
    "redacted_thinking": "reasoning",
    "reasoning": "reasoning",
    "tool_use": "tool_call",
    "function_call": "tool_call",
    "custom_tool_call": "tool_call",
    "tool_result": "tool_result",
    "function_call_output": "tool_result",
    "custom_tool_call_output": "tool_result",
}
_PARAMETERS = (
    "inference_geo",
    "output_config",
    "parallel_tool_calls",
    "prompt_cache_key",
    "reasoning",
    "reasoning_effort",
    "response_format",
    "service_tier",
    "speed",
    "text",
    "thinking",
    "tool_choice",
)

_BASE64 = re.compile(rb'(?:"data":"|;base64,)([A-Za-z0-9+/=]+)"')

_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_items = msgspec.json.Decoder(list[Raw] | str | None).decode
_decode = msgspec.json.decode

_ItemReader = Callable[[Json, str, Section], Iterator[Block]]


class PromptReader:
    """Reads one conversation's bodies in turn. An item that has not changed is not read again.

    Raises `msgspec.DecodeError` for a body that is not a JSON object.
    """

    def __init__(self, dialect: str) -> None:
        self._dialect = dialect
        self._known: dict[str, list[tuple[Raw, list[Block]]]] = {}

    def read(self, body: bytes) -> Prompt:
        fields = _decode_fields(body)
        blocks: list[Block] = []
        for name, section, read_item in _LAYOUTS[self._dialect]:
            if name in fields:
                blocks += self._read_field(name, fields[name], section, read_item)
        model = _decode(fields["model"]) if "model" in fields else ""
        parameters = {name: _decode(fields[name]) for name in _PARAMETERS if name in fields}
        if isinstance(thinking := parameters.get("thinking"), dict):
            thinking.pop("block_binding", None)
        controls = {name: _decode(fields[name]) or {} for name in _CONTROLS if name in fields}
        options = controls.get("prompt_cache_options", {})
        implicit = None if options.get("mode") == "explicit" else options.get("ttl", "")
        if ttl := options.get("ttl"):
            blocks = [replace(b, marker=ttl) if b.marker == "" else b for b in blocks]
        if blocks and (automatic := _take_marker(controls)) is not None:
            blocks[-1] = replace(blocks[-1], marker=automatic)
        return Prompt(self._dialect, model, parameters, _with_opening_system(blocks), implicit)

    def _read_field(
        self, name: str, field: Raw, section: Section, read_item: _ItemReader
    ) -> list[Block]:
        items = _decode_items(field) or []
        if isinstance(items, str):
            role = "system" if section == "system" else "user"
            return list(_content_blocks(items, name, section, role))
        known = self._known.get(name, [])
        read = self._known[name] = [
            (item, known[index][1])
            if index < len(known) and known[index][0] == item
            else (item, list(read_item(_decode(item), f"{name}[{index}]", section)))
            for index, item in enumerate(items)
        ]
        return [block for _, blocks in read for block in blocks]


def _with_opening_system(blocks: list[Block]) -> list[Block]:
    """In the OpenAI dialects the system prompt is the opening messages."""
    for index, block in enumerate(blocks):
        if block.section == "messages":
            if block.role not in ("system", "developer"):
                break
            blocks[index] = replace(block, section="system")
    return blocks


def _block(value: Json, path: str, section: Section, role: str, kind: BlockType) -> Block:
    marker = _take_marker(value)
    for key in ("content", "output") if kind == "tool_result" else ():
        if isinstance(parts := value.get(key), list):
            inner = [found for part in parts if (found := _take_marker(part)) is not None]
            marker = inner[-1] if inner else marker
            if len(parts) == 1 and _BLOCK_TYPES.get(parts[0].get("type")) == "text":
                value[key] = parts[0]["text"]
    content = value["text"].encode() if kind == "text" else msgspec.json.encode(value)
    identity = digest(role.encode(), kind.encode(), content)
    images = _BASE64.findall(content) if kind in ("image", "tool_result") else []
    size = len(content) + sum(IMAGE_SIZE - len(image) for image in images)
    return Block(section, path, role, kind, content, identity, size, marker)


def _take_marker(value: Json) -> str | None:
    markers = [value.pop(key, None) for key in _MARKER_KEYS]
    return next((marker.get("ttl") or "" for marker in markers if marker), None)


def _typed_block(value: Json, path: str, section: Section, role: str) -> Block:
    return _block(value, path, section, role, _BLOCK_TYPES.get(value.get("type", ""), "other"))


def _content_blocks(content: Any, path: str, section: Section, role: str) -> Iterator[Block]:
    if isinstance(content, str):
        if content:
            yield _block({"text": content}, path, section, role, "text")
        return
    for index, part in enumerate(content or ()):
        yield _typed_block(part, f"{path}[{index}]", section, role)


def _tool(tool: Json, path: str, section: Section) -> Iterator[Block]:
    if not tool.get("defer_loading"):
        yield _block(tool, path, section, "tool", "tool")


def _system_part(part: Json, path: str, section: Section) -> Iterator[Block]:
    yield _typed_block(part, path, section, "system")


def _anthropic_message(message: Json, path: str, section: Section) -> Iterator[Block]:
    role = message["role"]
    if config := message.get("output_config"):
        yield _block(config, f"{path}.output_config", section, role, "other")
    yield from _content_blocks(message.get("content"), f"{path}.content", section, role)


def _responses_item(item: Json, path: str, section: Section) -> Iterator[Block]:
    if item.get("type", "message") == "message":
        yield from _content_blocks(item.get("content"), f"{path}.content", section, item["role"])
    else:
        by_model = _BLOCK_TYPES.get(item["type"]) in ("reasoning", "tool_call")
        yield _typed_block(item, path, section, "assistant" if by_model else "user")


def _chat_message(message: Json, path: str, section: Section) -> Iterator[Block]:
    role = message["role"]
    if role == "tool":
        yield _block(message, path, section, role, "tool_result")
        return
    for field in ("reasoning_content", "reasoning", "reasoning_details"):
        if message.get(field):
            yield _block({field: message[field]}, f"{path}.{field}", section, role, "reasoning")
    yield from _content_blocks(message.get("content"), f"{path}.content", section, role)
    for index, call in enumerate(message.get("tool_calls") or ()):
        yield _block(call, f"{path}.tool_calls[{index}]", section, role, "tool_call")


# Each dialect's fields, in the order in which the provider caches them.
_LAYOUTS: dict[str, list[tuple[str, Section, _ItemReader]]] = {
    "anthropic": [
        ("tools", "tools", _tool),
        ("system", "system", _system_part),
        ("messages", "messages", _anthropic_message),
    ],
    "responses": [
        ("tools", "tools", _tool),
        ("instructions", "system", _system_part),
        ("input", "messages", _responses_item),
    ],
    "chat": [("tools", "tools", _tool), ("messages", "messages", _chat_message)],
}
