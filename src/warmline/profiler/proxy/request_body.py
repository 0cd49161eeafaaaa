"""Reads request bodies item by item, so that what conversations repeat is read and held once.

An item is one tool, system part or message.
"""

from collections import Counter
from collections.abc import Collection, Iterable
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
_SHORT_BYTES = 2_000
# Lists of tools, system parts or messages. Each keeps its whole body in memory.
_MOST_RECENT = 8


class Item(Struct, eq=False, weakref=True):
    field: str
    """The list of the body that holds it, such as `messages`."""
    blocks: list[Block]
    stored: bytes
    """Its JSON as the client wrote it, compressed if long. Kept only for repairs to send again."""
    memory: int
    anchor: int | None = None
    """Filled in by the repairs, on first use."""

    @property
    def source(self) -> bytes:
        is_compressed = self.stored.startswith(zstandard.FRAME_HEADER)
        return zstandard.decompress(self.stored) if is_compressed else self.stored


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
        self._recent: dict[Item, list[tuple[Raw, Item]]] = {}

    def read(self, dialect: str, body: bytes, model: str = "") -> RequestBody:
        """Raises `UnreadableError`."""
        reader = _CachingReader(dialect, self)
        return RequestBody(read_prompt(reader, body, model), reader.fields, reader.items)

    def items(self, dialect: str, field: str, sources: list[Raw]) -> list[Item]:
        """Bytes are compared with a recent list that began alike, which is faster than hashing."""
        if not sources:
            return []
        first = self.item(dialect, field, 0, bytes(sources[0]))
        recent = self._recent.pop(first, ())
        items = [
            known if raw == known_raw else self.item(dialect, field, index, bytes(raw))
            for index, (raw, (known_raw, known)) in enumerate(zip(sources, recent, strict=False))
        ]
        for index in range(len(items), len(sources)):
            items.append(self.item(dialect, field, index, bytes(sources[index])))
        self._recent[first] = list(zip(sources, items, strict=True))
        for oldest in list(self._recent)[:-_MOST_RECENT]:
            self._recent.pop(oldest, None)
        return items

    def item(self, dialect: str, field: str, index: int, source: bytes) -> Item:
        # 64 bits of a hash whose key is secret and new in each process.
        key = hash((dialect, field, index, source))
        if (item := self._items.get(key)) is None:
            blocks = _blocks(dialect, field, index, source)
            stored = compressed(source) if self._keeps_sources else b""
            memory = len(stored) + sum(len(block.content) + _BYTES_PER_BLOCK for block in blocks)
            item = self._items[key] = Item(field, blocks, stored, memory)
        return item


class MemoryCount:
    """The bytes that some requests hold, with each shared item counted once."""

    def __init__(self) -> None:
        self.size = 0
        self._holders: Counter[Item] = Counter()

    def add(self, items: Collection[Item]) -> None:
        self.size += sum(item.memory for item in set(items).difference(self._holders))
        self._holders.update(items)

    def remove(self, items: Iterable[Item]) -> None:
        holders = self._holders
        for item in items:
            if count := holders[item] - 1:
                holders[item] = count
            else:
                holders.pop(item)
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
        items = self._cache.items(self._dialect.name, name, sources)
        if not is_text and any(item.blocks and item.blocks[0].path == name for item in items[:1]):
            raise TypeError("a list of items holds a string")
        self.items.update(zip(items, sources, strict=True))
        return [block for item in items for block in item.blocks]


def is_string(value: Raw) -> bool:
    """A system prompt may be one string in place of a list."""
    return memoryview(value)[0] == ord('"')


def compressed(source: bytes) -> bytes:
    if len(source) < _SHORT_BYTES:
        return source
    # A copy, since the compressor's result keeps the room that the worst case needs.
    return bytes(memoryview(zstandard.compress(source, 1)))


def _blocks(dialect: str, field: str, index: int, source: bytes) -> list[Block]:
    section, read_item = next(each[1:] for each in DIALECTS[dialect].layout if each[0] == field)
    check_depth(source, 2)
    value = msgspec.json.decode(source)
    if isinstance(value, str) and not index:
        return list(content(value, field, section, "system" if section == "system" else "user"))
    return list(read_item(value, f"{field}[{index}]", section))
