"""Reads request bodies without parsing the history that a recent one already held.

Comparing bytes is many times faster than parsing them, and nearly all of a request is a repeat.
"""

import os
import re
from contextlib import suppress

from msgspec import Raw, Struct

from warmline.profiler.bodies import UnreadableError, check_depth, read_prompt
from warmline.profiler.proxy.request_body import (
    ItemCache,
    ItemList,
    RequestBody,
    blocks_in,
    is_string,
)
from warmline.wire.dialects.dialect import ItemReader
from warmline.wire.layout import PromptReader, decode_fields, decode_items
from warmline.wire.prompt import Block, Prompt, Section

# Each recent history keeps its whole body in memory.
_MOST_RECENT = 32
_MOST_RECENT_BYTES = 12_000_000
# Stands for the repeated items while the rest of a body is parsed. No client can guess it.
_PLACEHOLDER = b'"%s"' % os.urandom(16).hex().encode()
_SEPARATOR = re.compile(rb"[\s,]*")


class _Recent(Struct, frozen=True, eq=False):
    dialect: str
    field: str
    history: ItemList
    body_size: int


class _Repeat(Struct, frozen=True):
    """The list that opens at `start` in a body begins with `count` items of `recent`."""

    recent: _Recent
    start: int
    count: int

    @property
    def size(self) -> int:
        return self.recent.history.ends[self.count - 1]


class BodyReader:
    """Threads may share one, but two streams of bodies, as sent and as mended, are best apart."""

    def __init__(self, cache: ItemCache) -> None:
        self._cache = cache
        self._recent: list[_Recent] = []
        """Latest first. Replaced, and never changed in place."""

    def read(self, dialect: str, body: bytes, model: str = "") -> RequestBody:
        """Raises `UnreadableError`."""
        if repeat := self._longest_repeat(dialect, body):
            # The match may lie in another value, and an error must describe the body as it is.
            with suppress(UnreadableError):
                return self._read(dialect, body, model, repeat)
        return self._read(dialect, body, model, None)

    def _read(self, dialect: str, body: bytes, model: str, repeat: _Repeat | None) -> RequestBody:
        reader = _ListReader(dialect, self._cache, repeat)
        prompt = read_prompt(reader, body, model)
        if field := reader.history_field:
            latest = _Recent(dialect, field, reader.lists[field], len(body))
            self._remember(latest, repeat)
        return RequestBody(prompt, reader.fields, reader.lists)

    def _longest_repeat(self, dialect: str, body: bytes) -> _Repeat | None:
        recents = [each for each in self._recent if each.dialect == dialect]
        starts = {field: _list_start(body, field) for field in {each.field for each in recents}}
        repeats = []
        for recent in recents:
            start = starts[recent.field]
            if start and (count := _repeated_items(recent.history, body, start)):
                repeats.append(_Repeat(recent, start, count))
                if 2 * repeats[-1].size > len(body):
                    break
        return max(repeats, key=lambda repeat: repeat.size, default=None)

    def _remember(self, latest: _Recent, repeat: _Repeat | None) -> None:
        is_next = repeat and 2 * repeat.count > len(repeat.recent.history.items)
        replaced = repeat.recent if repeat and is_next else None
        recents = [latest, *(each for each in self._recent if each is not replaced)][:_MOST_RECENT]
        while len(recents) > 1 and sum(each.body_size for each in recents) > _MOST_RECENT_BYTES:
            recents.pop()
        self._recent = recents


class _ListReader(PromptReader):
    """Reads one body."""

    def __init__(self, dialect: str, cache: ItemCache, repeat: _Repeat | None) -> None:
        super().__init__(dialect, check_depth)
        self._cache = cache
        self._repeat = repeat
        self.fields: dict[str, Raw] = {}
        self.lists: dict[str, ItemList] = {}
        self.history_field = ""

    def read(self, body: bytes) -> Prompt:
        self._body, repeat = memoryview(body), self._repeat
        if repeat:
            before, after = self._body[: repeat.start + 1], self._body[repeat.start + repeat.size :]
            body = b"".join([before, _PLACEHOLDER, after])
        self.fields = decode_fields(body)
        if repeat:
            shortened = memoryview(self.fields.get(repeat.recent.field, b""))
            if shortened[1 : 1 + len(_PLACEHOLDER)] != _PLACEHOLDER:
                raise TypeError("the repeated items are not in the history")
        return self.read_fields(self.fields)

    def read_field(
        self, name: str, field: Raw, section: Section, read_item: ItemReader
    ) -> list[Block]:
        if is_string(field):
            item = self._cache.item(self._dialect.name, name, 0, bytes(field))
            self.lists[name] = ItemList(memoryview(field), [item], [0], [len(field)])
            return list(item.blocks)
        self.lists[name] = found = self._read_list(name, field)
        if any(item.blocks and item.blocks[0].path == name for item in found.items[:1]):
            raise TypeError("a list of items holds a string")
        if section == "messages" and found.items:
            self.history_field = name
        return list(blocks_in(found.items))

    def _read_list(self, name: str, field: Raw) -> ItemList:
        sources, repeat = decode_items(field) or [], self._repeat
        assert isinstance(sources, list)
        found = ItemList(memoryview(field), [], [], [])
        if repeat and name == repeat.recent.field:
            known, count = repeat.recent.history, repeat.count
            size = len(field) - len(_PLACEHOLDER) - 1 + repeat.size
            text = self._body[repeat.start : repeat.start + size]
            found = ItemList(text, known.items[:count], known.starts[:count], known.ends[:count])
            del sources[0]
        end = found.ends[-1] if found.ends else 1
        for index, source in enumerate(sources, len(found.items)):
            separator = _SEPARATOR.match(found.text, end)
            assert separator
            found.starts.append(separator.end())
            found.ends.append(end := separator.end() + len(source))
            found.items.append(self._cache.item(self._dialect.name, name, index, bytes(source)))
        return found


def _list_start(body: bytes, field: str) -> int | None:
    match = re.search(rb'"%s"\s*:\s*\[' % field.encode(), body)
    return match.end() - 1 if match else None


def _repeated_items(known: ItemList, body: bytes, start: int) -> int:
    """How many items of `known` stand at `start`. A bisection that skips the bytes found equal."""
    low, high, equal_bytes = 0, len(known.ends), 0
    while low < high:
        middle = (low + high) // 2 if low else 0
        if body.startswith(known.text[equal_bytes : known.ends[middle]], start + equal_bytes):
            low, equal_bytes = middle + 1, known.ends[middle]
        else:
            high = middle
    return low
