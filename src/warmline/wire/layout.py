"""Reads request bodies into prompts, leaving out whatever the provider ignores."""

from collections.abc import Callable
from itertools import chain, compress, count, repeat
from operator import attrgetter, ne
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from warmline.wire import blocks as read
from warmline.wire.dialects.dialect import ItemReader
from warmline.wire.dialects.registry import DIALECTS
from warmline.wire.parameters import cache_parameters
from warmline.wire.prompt import ATTRIBUTION, Block, Prompt, Section

_NESTED = ("generationConfig", "systemInstruction", "system_instruction", "toolConfig")
_CONTROLS = ("cache_control", "prompt_cache_options")
_HELD_HISTORY = ("previous_response_id", "conversation")

decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_nested = msgspec.json.Decoder(dict[str, Raw] | None).decode
decode_items = msgspec.json.Decoder(list[Raw] | str | None).decode
_decode = msgspec.json.decode


class PromptReader:
    """Reads one conversation's bodies in turn. An item that has not changed is not read again.

    Raises `msgspec.DecodeError` for a body that is not a JSON object, and `AttributeError`,
    `LookupError` or `TypeError` for one that is not in the dialect. `vet` sees each piece of JSON
    before it is first decoded, with its depth in the body, and may raise to refuse it.
    """

    def __init__(self, dialect: str, vet: Callable[[Raw, int], None] = lambda *_: None) -> None:
        self._dialect = DIALECTS[dialect]
        self._vet = vet
        self._known: dict[str, tuple[list[Raw], list[list[Block]]]] = {}

    def read(self, body: bytes) -> Prompt:
        return self.read_fields(decode_fields(body))

    def read_fields(self, top_level: dict[str, Raw]) -> Prompt:
        fields = _flattened(top_level)
        blocks: list[Block] = []
        for name, section, read_item in self._dialect.layout:
            if name in fields:
                blocks += self.read_field(name, fields.pop(name), section, read_item)
        for setting in fields.values():
            self._vet(setting, 1)
        blocks = _with_cache_points(blocks)
        controls = {name: _decode(fields[name]) or {} for name in _CONTROLS if name in fields}
        options = controls.get("prompt_cache_options", {})
        if ttl := options.get("ttl"):
            blocks = [replace(b, marker=ttl) if b.marker == "" else b for b in blocks]
        if blocks and (automatic := read.take_marker(controls)) is not None:
            blocks[-1] = replace(blocks[-1], marker=automatic)
        attribution = _take_attribution(blocks) if self._dialect.has_attribution else None
        model = fields.get("model") or fields.get("modelId")
        return Prompt(
            dialect=self._dialect.name,
            model=_decode(model, type=str) if model else "",
            parameters=cache_parameters({n.rpartition(".")[2]: raw for n, raw in fields.items()}),
            blocks=_with_opening_head(blocks),
            implicit_marker=None if options.get("mode") == "explicit" else options.get("ttl", ""),
            attribution=attribution,
            held_history=_held_history(fields),
        )

    def read_field(
        self, name: str, field: Raw, section: Section, read_item: ItemReader
    ) -> list[Block]:
        items = decode_items(field) or []
        if isinstance(items, str):
            role = "system" if section == "system" else "user"
            return list(read.content(items, name, section, role))
        known, known_blocks = self._known.get(name, ([], []))
        blocks = known_blocks[: len(items)] + [[]] * (len(items) - len(known))
        # No loop in Python goes over the unchanged items, which are nearly all of a long history.
        for index in compress(count(), map(ne, items, chain(known, repeat(None)))):
            blocks[index] = list(read_item(self._vetted(items[index]), f"{name}[{index}]", section))
        self._known[name] = items, blocks
        return list(chain.from_iterable(blocks))

    def _vetted(self, item: Raw) -> Any:
        self._vet(item, 2)
        return _decode(item)


def _flattened(top_level: dict[str, Raw]) -> dict[str, Raw]:
    fields = dict(top_level)
    for name in _NESTED:
        if name in fields:
            members = _decode_nested(fields.pop(name)) or {}
            fields |= {f"{name}.{key}": member for key, member in members.items()}
    return fields


def _with_cache_points(blocks: list[Block]) -> list[Block]:
    """Turns each block that is only a marker into a marker on the block before it."""
    if read.CACHE_POINT not in map(attrgetter("role"), blocks):
        return blocks
    marked: list[Block] = []
    for block in blocks:
        if block.role != read.CACHE_POINT:
            marked.append(block)
        elif marked:
            marked[-1] = replace(marked[-1], marker=block.marker)
    return marked


def _take_attribution(blocks: list[Block]) -> Block | None:
    for index, block in enumerate(blocks):
        if block.section != "tools":
            is_line = block.content.startswith(ATTRIBUTION) and b"\n" not in block.content.strip()
            return blocks.pop(index) if block.section == "system" and is_line else None
    return None


def _with_opening_head(blocks: list[Block]) -> list[Block]:
    """In the OpenAI dialects the system prompt is the opening messages, and so may the tools be."""
    for index, block in enumerate(blocks):
        if block.section == "messages":
            if block.type != "tool" and block.role not in ("system", "developer"):
                break
            blocks[index] = replace(block, section="tools" if block.type == "tool" else "system")
    return blocks


def _held_history(fields: dict[str, Raw]) -> str | None:
    if "thread" in fields and (_decode(fields["thread"]) or {}).get("type") == "continue":
        return "thread"
    return next((name for name in _HELD_HISTORY if name in fields and _decode(fields[name])), None)
