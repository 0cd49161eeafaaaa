"""JSON, edited in place: writing it out again would respell its numbers, escapes and layout."""

import json
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from warmline.profiler.tune.settings import Value

_PUNCTUATION = re.compile(r"[\s,:]*")
_decode_at = json.JSONDecoder().raw_decode


class _Member(Struct, frozen=True):
    key: str
    start: int
    value_start: int
    end: int


def parse(text: str) -> Any:
    return json.loads(text.strip() or "{}")


def put(text: str, keys: Sequence[str], value: Value, newline: str) -> str:
    text = text if text.strip() else f"{{}}{newline}"
    opening = text.index("{")
    for depth, key in enumerate(keys):
        members, closing = _members(text, opening)
        member = _last(members, key)
        inner = _nested(keys[depth + 1 :], value)
        if member is None:
            break
        if text[member.value_start] != "{" or inner == value:
            return text[: member.value_start] + json.dumps(inner) + text[member.end :]
        opening = member.value_start
    added = f"{json.dumps(key)}: {json.dumps(inner)}"
    if not members:
        added = added if depth else f"{newline}  {added}{newline}"
        return text[: opening + 1] + added + text[closing:]
    gap = text[opening + 1 : members[0].start]
    return f"{text[: members[-1].end]},{gap}{added}{text[members[-1].end :]}"


def remove(text: str, keys: Sequence[str]) -> str:
    opening = text.index("{")
    for depth, key in enumerate(keys, start=1):
        members, closing = _members(text, opening)
        member = _last(members, key)
        assert member
        if depth < len(keys):
            opening = member.value_start
    assert member
    place = members.index(member)
    if place:
        return text[: members[place - 1].end] + text[member.end :]
    if members[1:]:
        return text[: member.start] + text[members[1].start :]
    return text[: opening + 1] + text[closing:]


def _nested(keys: Sequence[str], value: Value) -> object:
    return {keys[0]: _nested(keys[1:], value)} if keys else value


def _last(members: list[_Member], key: str) -> _Member | None:
    """Where a key is repeated, the last one counts."""
    return next((member for member in reversed(members) if member.key == key), None)


def _members(text: str, opening: int) -> tuple[list[_Member], int]:
    """Of the object that opens there, and the place of its closing brace."""
    members = []
    end = opening + 1
    while text[start := _skip(text, end)] != "}":
        key, end = _decode_at(text, start)
        value_start = _skip(text, end)
        end = _decode_at(text, value_start)[1]
        members.append(_Member(key, start, value_start, end))
    return members, start


def _skip(text: str, start: int) -> int:
    match = _PUNCTUATION.match(text, start)
    assert match
    return match.end()
