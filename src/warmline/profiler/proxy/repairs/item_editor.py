"""Makes changed copies of a request's items, with a note or a marker added, in any dialect."""

from typing import Any

import msgspec
from msgspec import Struct

from warmline.cache.rules import Rules
from warmline.profiler.proxy.repairs.parts import SYSTEM_ROLES, Items, markers_of
from warmline.profiler.proxy.request_body import Item, ItemCache
from warmline.wire.blocks import CACHE_POINT, remove_markers
from warmline.wire.dialects.dialect import Dialect
from warmline.wire.messages import Json

# Edited items are only ever sent, so their blocks' paths need not say where they stand.
_ANY_INDEX = 1


class ItemEditor(Struct, frozen=True):
    dialect: Dialect
    rules: Rules
    cache: ItemCache

    @property
    def writes_system_notes(self) -> bool:
        """Otherwise a note is user text, which every server leaves where it is put."""
        return self.rules.system_notes and self.dialect.free_system_messages

    def with_note(self, turn: Items, note: str) -> Items:
        field, part = turn[0].field, self.dialect.text_part(note)
        if self.writes_system_notes:
            return (*turn, self._item(field, {"role": "system", "content": note}))
        # Joined to a user message where there is one, as some servers demand that roles alternate.
        for index in reversed(range(len(turn))):
            message = msgspec.json.decode(turn[index].source)
            if message.get("role", "user") == "user" and (parts := self._parts(message)):
                message[self.dialect.parts_field] = [*parts, part]
                return (*turn[:index], self._item(field, message), *turn[index + 1 :])
        return (*turn, self._item(field, {"role": "user", self.dialect.parts_field: [part]}))

    def with_marker(self, items: Items, ttl: str) -> Items:
        """Mark the end of the last item that can take a marker, if there is one."""
        mark = self.dialect.marked_part
        index = next((i for i in reversed(range(len(items))) if _can_mark(items, i)), None)
        if mark is None or index is None or items[index].blocks[-1].marker is not None:
            return items
        value = msgspec.json.decode(items[index].source)
        if isinstance(value, str):
            marked = mark(self.dialect.text_part(value), ttl)
        elif parts := self._parts(value):
            marked = [value | {self.dialect.parts_field: [*parts[:-1], *mark(parts[-1], ttl)]}]
        else:
            marked = mark(value, ttl)
        new = (self._item(items[index].field, each) for each in marked)
        return (*items[:index], *new, *items[index + 1 :])

    def marked_like(self, kept: Items, own: Items) -> Items:
        """`kept`, to be sent in place of `own`, with no more markers than the client placed."""
        wanted = markers_of(own)
        if markers_of(kept) == wanted:
            return kept
        bare = tuple(filter(None, map(self._unmarked, kept)))
        return self.with_marker(bare, wanted[-1]) if wanted else bare

    def _unmarked(self, item: Item) -> Item | None:
        if not markers_of([item]):
            return item
        value = msgspec.json.decode(item.source)
        remove_markers(value)
        return None if CACHE_POINT in value else self._item(item.field, value)

    def _parts(self, message: Json) -> list[Json]:
        parts: Any = message.get(self.dialect.parts_field) or []
        return [self.dialect.text_part(parts)] if isinstance(parts, str) else parts

    def _item(self, field: str, value: Json) -> Item:
        return self.cache.item(self.dialect.name, field, _ANY_INDEX, msgspec.json.encode(value))


def _can_mark(items: Items, index: int) -> bool:
    """Not reasoning or blank text, nor a system message in the history, which may be temporary."""
    if not items[index].blocks:
        return False
    last = items[index].blocks[-1]
    in_history = any(b.role in ("user", "assistant", "tool") for b in items[0].blocks)
    if in_history and last.role in SYSTEM_ROLES:
        return False
    return last.role == CACHE_POINT or (last.type != "reasoning" and bool(last.content.strip()))
