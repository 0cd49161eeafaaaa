"""The `tool_order` and `system_text` repairs: whether a changed head may be sent as it was."""

from typing import Any

import msgspec

from warmline.profiler.proxy.repairs.changes import describe_change
from warmline.profiler.proxy.repairs.parts import Items, blocks_of
from warmline.wire.blocks import CACHE_POINT, remove_markers
from warmline.wire.prompt import ATTRIBUTION

_UNORDERED = ("tools", "functionDeclarations", "function_declarations", "required")


def are_same_tools(first: Items, second: Items) -> bool:
    """Whether they differ at most in the order of tools and of keys. Deferred tools count too."""
    return _canonical_tools(first) == _canonical_tools(second)


def system_change(old: Items, new: Items) -> str | None:
    """What a note must say for `old` to be sent in place of `new`. None if no note is safe."""
    if not old or any(block.type != "text" for block in blocks_of((*old, *new))):
        return None
    return describe_change(_system_text(old), _system_text(new))


def split_billing_line(system: Items) -> tuple[Items, Items]:
    """Claude Code's billing line, where it is an item of its own, and the rest."""
    first = next(blocks_of(system[:1]), None)
    is_line = first and first.content.startswith(ATTRIBUTION) and b"\n" not in first.content.strip()
    return (system[:1], system[1:]) if is_line and len(system) > 1 else ((), system)


def _system_text(system: Items) -> str:
    text = b"\n".join(block.content for block in blocks_of(system))
    # The billing line says nothing to the model, so a change to it needs no note.
    return (text.partition(b"\n")[2] if text.startswith(ATTRIBUTION) else text).decode()


def _canonical_tools(tools: Items) -> list[bytes]:
    values = [msgspec.json.decode(item.source) for item in tools]
    for value in values:
        remove_markers(value)
    return sorted(_canonical(value) for value in values if CACHE_POINT not in value)


def _canonical(value: Any) -> bytes:
    return msgspec.json.encode(_with_sorted_lists(value), order="sorted")


def _with_sorted_lists(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_sorted_lists, value))
    if not isinstance(value, dict):
        return value
    return {
        key: [msgspec.Raw(each) for each in sorted(map(_canonical, member))]
        if key in _UNORDERED and isinstance(member, list)
        else _with_sorted_lists(member)
        for key, member in value.items()
    }
