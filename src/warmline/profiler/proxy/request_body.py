"""Request bodies as lists of items, so that what conversations repeat is read and held once.

An item is one tool, system part or message.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, starmap
from operator import attrgetter
from weakref import WeakValueDictionary

import msgspec
import zstandard
from msgspec import Raw, Struct

from warmline.cache.difference import shared_length
from warmline.profiler.bodies import check_depth
from warmline.wire.blocks import content
from warmline.wire.dialects.registry import DIALECTS
from warmline.wire.prompt import Block, Prompt

# How much the proxy remembers. The least recent conversations are forgotten first.
MOST_CONVERSATIONS = 10_000
MOST_HELD_BYTES = 500_000_000
# What Python needs to hold a block and its item, beyond their text.
_BYTES_PER_BLOCK = 900
_SHORT_BYTES = 2_000


class Item(Struct, eq=False, weakref=True):
    field: str
    """The list of the body that holds it, such as `messages`."""
    blocks: list[Block]
    stored: bytes
    """Its JSON as the client wrote it, compressed if long. Kept only for repairs to send again."""
    memory: int
    size: int
    markers: tuple[str, ...]
    """Those of its blocks. Kept here, like `size`, since each request asks it of every item."""
    anchor: int | None = None
    """Filled in by the repairs, on first use."""

    @property
    def source(self) -> bytes:
        is_compressed = self.stored.startswith(zstandard.FRAME_HEADER)
        return zstandard.decompress(self.stored) if is_compressed else self.stored


class ItemList(Struct, frozen=True):
    """A field's JSON, its items, and where in that JSON each of them lies."""

    text: memoryview
    items: list[Item]
    starts: list[int]
    ends: list[int]

    def sources(self, items: list[Item]) -> list[Raw]:
        """The JSON of `items`. Those that this list begins with too come as one piece."""
        shared = shared_length(self.items, items)
        later = zip(self.starts[shared:], self.ends[shared:], strict=True)
        spans = dict(zip(self.items[shared:], starmap(slice, later), strict=True))
        leading = [Raw(self.text[self.starts[0] : self.ends[shared - 1]])] if shared else []
        return leading + [
            Raw(self.text[spans[item]] if item in spans else item.source) for item in items[shared:]
        ]


class RequestBody(Struct, frozen=True):
    prompt: Prompt
    fields: dict[str, Raw]
    """The JSON of a field that is among `lists` may be shortened here."""
    lists: dict[str, ItemList]
    """In cache order."""

    @property
    def items(self) -> list[Item]:
        return list(chain.from_iterable(each.items for each in self.lists.values()))


class ItemCache:
    """Holds an item for as long as a remembered request does. Threads may share it."""

    def __init__(self, *, keeps_sources: bool) -> None:
        self._keeps_sources = keeps_sources
        self._items: WeakValueDictionary[int, Item] = WeakValueDictionary()

    def item(self, dialect: str, field: str, index: int, source: bytes) -> Item:
        # 64 bits of a hash whose key is secret and new in each process.
        key = hash((dialect, field, index, source))
        if (item := self._items.get(key)) is None:
            blocks = _blocks(dialect, field, index, source)
            stored = compressed(source) if self._keeps_sources else b""
            memory = len(stored) + sum(len(block.content) + _BYTES_PER_BLOCK for block in blocks)
            size = sum(block.size for block in blocks)
            markers = tuple(block.marker for block in blocks if block.marker is not None)
            item = self._items[key] = Item(field, blocks, stored, memory, size, markers)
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


def blocks_in(items: Iterable[Item]) -> Iterator[Block]:
    return chain.from_iterable(map(attrgetter("blocks"), items))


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
