"""Names what changed between two requests, for stores that keep them only in parts or hashes."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from warmline.cache.difference import shared_length
from warmline.profiler.transcripts.calls import Cause
from warmline.wire.messages import Json
from warmline.wire.prompt import digest

_MOST_NAMES = 3


class Shape(Struct, frozen=True):
    """A request as digests."""

    tools: Sequence[tuple[str, str]] = ()
    """Each one's name and digest."""
    system: Sequence[str] = ()
    parameters: Json = {}
    messages: Sequence[str] = ()


def digests(blocks: Sequence[Any]) -> list[str]:
    return [digest(msgspec.json.encode(block)) for block in blocks]


def named_digests(tools: Sequence[Json]) -> list[tuple[str, str]]:
    names = [str(tool.get("name") or tool.get("type")) for tool in tools]
    return list(zip(names, digests(tools), strict=True))


def first_change(earlier: Shape | None, later: Shape) -> Cause | None:
    """In the order in which a provider caches the parts."""
    if earlier is None or earlier is later:
        return None
    if earlier.tools != later.tools:
        return _tool_change(dict(earlier.tools), dict(later.tools))
    if earlier.system != later.system:
        block = shared_length(earlier.system, later.system)
        return Cause("system_text", f"system[{block}] changed")
    for name in earlier.parameters | later.parameters:
        if earlier.parameters.get(name) != later.parameters.get(name):
            return Cause("parameter", f"{name} changed")
    kept = shared_length(earlier.messages, later.messages)
    if kept < len(earlier.messages):
        return Cause("history_edit", f"messages[{kept}] of {len(earlier.messages)} changed")
    return None


def _tool_change(before: dict[str, str], after: dict[str, str]) -> Cause:
    if before == after:
        return Cause("tool_order", "the same tools in another order")
    changes = [f"{name} removed" for name in before if name not in after] + [
        f"{name} {'changed' if name in before else 'added'}"
        for name in after
        if before.get(name) != after[name]
    ]
    more = f" and {len(changes) - _MOST_NAMES} more" if len(changes) > _MOST_NAMES else ""
    return Cause("tool_set", f"tools: {', '.join(changes[:_MOST_NAMES])}{more}")
