"""Reads request bodies item by item, so that what conversations repeat is read and held once.

An item is one tool, system part or message.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from weakref import WeakValueDictionary

import msgspec
import zstandard
from msgspec import Raw, Struct

from warmline.profiler.bodies import check_depth, read_prompt
from warmline.wire.blocks import content
from warmline.wire.dialects.dialect import ItemReader
from warmline.wire.dialects.registry import DIALECTS
from warmline.wire.layout import PromptReader, decode_fields, decode_items
from warmline.wire.prompt import Block, Prompt, Section

# How much the proxy remembers. The least recent conversations are forgotten first.
MOST_CONVERSATIONS = 10_000
MOST_HELD_BYTES = 500_000_000
# What Python needs to hold a block and its item, beyond their text.
_BYTES_PER_BLOCK = 900


class Item(Struct, eq=False, weakref=True):
    field: str
    """The list of the body that holds it, such as `messages`."""
    blocks: list[Block]
    compressed: bytes
    """Its JSON as the client wrote it. Kept only for repairs, which may send it again."""
    anchor: int | None = None
    """Filled in by the repairs, on first use."""

    @property
    def source(self) -> bytes:
        return zstandard.decompress(self.compressed)

    @property
    def memory(self) -> int:
        return len(self.compressed) + sum(len(b.content) + _BYTES_PER_BLOCK for b in self.blocks)


class RequestBody(Struct, frozen=True):
    prompt: Prompt
    fields: dict[str, Raw]
    items: dict[Item, Raw]
    """In cache order."""


class ItemCache:
    """Holds an item for as long as a remembered request does. Threads may share it."""

    def __init__(self, *, keeps_sources: bool) -> None:
        self._keeps_sources = keeps_sources
        self._items: WeakValueDictionary[int, Item] = WeakValueDictionary()

    def read(self, dialect: str, body: bytes, model: str = "") -> RequestBody:
        """Raises `UnreadableError`."""
        reader = _CachingReader(dialect, self)
        return RequestBody(read_prompt(reader, body, model), reader.fields, reader.items)

    def item(self, dialect: str, field: str, index: int, source: bytes) -> Item:
        # 64 bits of a hash whose key is secret and new in each process.
        key = hash((dialect, field, index, source))
        if (item := self._items.get(key)) is None:
            compressed = zstandard.compress(source, 1) if self._keeps_sources else b""
            # A copy, since the compressor's result keeps the room that the worst case needs.
            exact = bytes(memoryview(compressed))
            item = self._items[key] = Item(field, _blocks(dialect, field, index, source), exact)
        return item


class MemoryCount:
    """The bytes that a set of requests holds, with each shared item counted once."""

    def __init__(self) -> None:
        self.size = 0
        self._holders: Counter[Item] = Counter()

    def add(self, items: Sequence[Item]) -> None:
        self.size += sum(item.memory for item in set(items).difference(self._holders))
        self._holders.update(items)

    def remove(self, items: Iterable[Item]) -> None:
        for item in items:
            self._holders[item] -= 1
            if not self._holders[item]:
                del self._holders[item]
                self.size -= item.memory


class _CachingReader(PromptReader):
    def __init__(self, dialect: str, cache: ItemCache) -> None:
        super().__init__(dialect, check_depth)
        self._cache = cache
        self.fields: dict[str, Raw] = {}
        self.items: dict[Item, Raw] = {}

    def read(self, body: bytes) -> Prompt:
        self.fields = decode_fields(body)
        return self.read_fields(self.fields)

    def read_field(
        self, name: str, field: Raw, section: Section, read_item: ItemReader
    ) -> list[Block]:
        is_text = is_string(field)
        sources = [field] if is_text else decode_items(field) or []
        assert isinstance(sources, list)
        dialect, find = self._dialect.name, self._cache.item
        items = [find(dialect, name, index, bytes(raw)) for index, raw in enumerate(sources)]
        if not is_text and any(item.blocks and item.blocks[0].path == name for item in items[:1]):
            raise TypeError("a list of items holds a string")
        self.items.update(zip(items, sources, strict=True))
        return [block for item in items for block in item.blocks]


def is_string(value: Raw) -> bool:
    """A system prompt may be one string in place of a list."""
    return memoryview(value)[0] == ord('"')


def _blocks(dialect: str, field: str, index: int, source: bytes) -> list[Block]:
    section, read_item = next(each[1:] for each in DIALECTS[dialect].layout if each[0] == field)
    check_depth(source, 2)
    value = msgspec.json.decode(source)
    if isinstance(value, str) and not index:
        return list(content(value, field, section, "system" if section == "system" else "user"))
    return list(read_item(value, f"{field}[{index}]", section))
