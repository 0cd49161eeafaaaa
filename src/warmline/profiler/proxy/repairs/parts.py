"""A request taken apart into tools, system prompt and turns, and put together again."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby
from operator import attrgetter
from typing import TypeAlias

import msgspec
from msgspec import Raw, Struct

from warmline.cache.classify import call_ids, sorted_json, split_reminders
from warmline.cache.simulator import BYTES_PER_TOKEN
from warmline.profiler.proxy.request_body import Item, RequestBody, is_string
from warmline.wire.blocks import CACHE_POINT
from warmline.wire.dialects.registry import DIALECTS
from warmline.wire.layout import decode_fields
from warmline.wire.prompt import Block, Section

Items: TypeAlias = tuple[Item, ...]
SYSTEM_ROLES = ("system", "developer")


class Parts(Struct, frozen=True):
    tools: Items
    system: Items
    turns: tuple[Items, ...]
    """Each is one message, with the messages next to it that hold only reminders. So a turn keeps
    its index however the reminders move."""

    @classmethod
    def of(cls, body: RequestBody) -> "Parts":
        sections = {name: section for name, section, _ in DIALECTS[body.prompt.dialect].layout}
        lists: dict[Section, list[Item]] = {"tools": [], "system": [], "messages": []}
        for name, found in body.lists.items():
            lists[sections[name]] += found.items
        messages = lists["messages"]
        while messages and (section := _opening_section(messages[0])) != "messages":
            lists[section].append(messages.pop(0))
        return cls(tuple(lists["tools"]), tuple(lists["system"]), _turns(messages))

    def items(self) -> list[Item]:
        return [*self.tools, *self.system, *chain.from_iterable(self.turns)]

    def turn_keys(self, scope: int) -> list[int]:
        """For each turn, a hash of the history up to it that no mendable edit changes."""
        anchors = filter(None, map(attrgetter("anchor"), chain.from_iterable(self.turns)))
        return list(accumulate(anchors, lambda key, each: hash((key, each)), initial=scope))[1:]

    def encode(self, body: RequestBody) -> bytes:
        """`body` with these parts. Whatever they share with it keeps its very bytes."""
        lists: dict[str, list[Item]] = {name: [] for name, own in body.lists.items() if own.items}
        for name, run in groupby(self.items(), attrgetter("field")):
            lists.setdefault(name, []).extend(run)
        fields: dict[str, object] = dict(body.fields)
        for name, items in lists.items():
            own = body.lists.get(name)
            members = own.sources(items) if own else [Raw(item.source) for item in items]
            is_text = len(members) == 1 and is_string(members[0])
            outer, _, inner = name.partition(".")
            value = members[0] if is_text else members
            if inner:
                fields[outer] = decode_fields(body.fields.get(outer, b"{}")) | {inner: value}
            elif members:
                fields[outer] = value
            else:
                del fields[outer]
        return msgspec.json.encode(fields)


def anchor(item: Item) -> int:
    """A hash of a message without reminders, results' text and key order. 0 if nothing is left."""
    if item.anchor is None:
        traits = tuple(filter(None, map(_trait, blocks_of([item]))))
        item.anchor = hash(traits) if traits else 0
    return item.anchor


def blocks_of(items: Iterable[Item]) -> Iterator[Block]:
    return (block for item in items for block in item.blocks if block.role != CACHE_POINT)


def same_blocks(first: Sequence[Item], second: Sequence[Item]) -> bool:
    """Whether the provider takes the two for the same."""
    if first == second:
        return True
    old, new = ([block.digest for block in blocks_of(side)] for side in (first, second))
    return old == new


def markers_of(items: Iterable[Item]) -> list[str]:
    return [ttl for item in items if item.markers for ttl in item.markers]


def tokens_in(items: Iterable[Item]) -> int:
    return sum(map(attrgetter("size"), items)) // BYTES_PER_TOKEN


def is_reply(turn: Items) -> bool:
    return any(block.role == "assistant" for block in blocks_of(turn))


def _turns(messages: list[Item]) -> tuple[Items, ...]:
    turns: list[Items] = []
    leading: Items = ()
    for item in messages:
        if item.anchor or anchor(item):
            turns.append((item,))
        elif turns:
            turns[-1] += (item,)
        else:
            leading += (item,)
    return ((*leading, *turns[0]), *turns[1:]) if turns else tuple(filter(None, [leading]))


def _opening_section(item: Item) -> Section:
    """In the OpenAI dialects the system prompt is the opening messages, and so may the tools be."""
    if item.blocks and item.blocks[0].type == "tool":
        return "tools"
    return "system" if all(block.role in SYSTEM_ROLES for block in item.blocks) else "messages"


def _trait(block: Block) -> object:
    if block.type == "tool_result":
        return ("result", *call_ids(block))
    if block.type == "tool_call":
        return sorted_json(block.content)
    if block.type == "text" and block.role != "assistant":
        return None if block.role in SYSTEM_ROLES else split_reminders(block.content)[0]
    return block.digest
