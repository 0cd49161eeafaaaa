"""Describes a break: its kind, its place, the text on both sides, and what it costs."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.classify import is_summary_request, name_break
from warmline.cache.difference import Difference, Outline, first_difference, shared_bytes
from warmline.cache.kinds import Kind
from warmline.cache.prices import Rates
from warmline.cache.rules import Rules
from warmline.cache.simulator import BYTES_PER_TOKEN, Simulator, tokens_of
from warmline.wire.prompt import Block, Prompt

_CONTEXT_BYTES = 40
_EXCERPT_BYTES = 120
_PRUNING: tuple[Kind, ...] = (
    "compaction",
    "fold",
    "history_edit",
    "image_evicted",
    "result_pruned",
    "sliding_window",
    "thinking_dropped",
)


class BreakDetail(Struct, frozen=True):
    """Token counts are estimates."""

    kind: Kind
    path: str
    """The block, as the earlier request has it; or the parameter."""
    field: str
    """The way from the block to the value that differs, such as `.input.path`."""
    offset: int
    """Bytes into that value."""
    before: str
    after: str
    position: float
    """How far into the earlier prompt the break is, from 0 to 1."""
    repeated_tokens: int
    """How much of the later prompt is not new: all of it could have been read."""
    tokens: int
    """How much of that is bought again."""
    saved_tokens: int = 0
    """How much shorter the edit made the history."""


class Payback(Struct, frozen=True):
    saved_dollars_per_turn: float
    turns: int


def find_break(earlier: Prompt, later: Prompt, rules: Rules) -> BreakDetail | None:
    """None when `later` extends `earlier`."""
    difference = first_difference(outline(earlier, rules), outline(later, rules))
    if difference is None:
        return None
    at = difference.shared_blocks
    if difference.where == "model" and not at and is_summary_request(earlier.blocks, later.blocks):
        # The same model would have missed as well, so the switch is not the cause.
        difference = Difference("block", at)
    if difference.where == "block":
        kind = name_break(earlier.blocks, later.blocks, at)
        path, field, old, new = _blocks_at(earlier.blocks, later.blocks, at)
    else:
        kind, field = difference.where, ""
        path, old, new = _setting(earlier, later, difference)
    offset = shared_bytes(old, new)
    intact = _tokens(earlier.blocks[:at]) if difference.where == "block" else 0
    if difference.where == "block" and at < len(later.blocks):
        inside = shared_bytes(earlier.blocks[at].content, later.blocks[at].content)
        intact += min(inside, earlier.blocks[at].size) // BYTES_PER_TOKEN
    total = _tokens(earlier.blocks)
    repeated = min(_tokens(later.blocks[: _end_of_old(earlier.blocks, later.blocks, at)]), total)
    shortens_history = kind in _PRUNING and earlier.blocks[at].section == "messages"
    return BreakDetail(
        kind=kind,
        path=path,
        field=field,
        offset=offset,
        before=_excerpt(old, offset),
        after=_excerpt(new, offset),
        position=round(intact / max(total, 1), 4),
        repeated_tokens=repeated,
        tokens=max(repeated - _still_read(earlier, later, rules, intact), 0),
        saved_tokens=total - repeated if shortens_history else 0,
    )


def outline(prompt: Prompt, rules: Rules) -> Outline:
    """With the parameters left out that only restate this model's defaults."""
    defaults = {
        "output_config": {"effort": rules.default_effort},
        "thinking": None if rules.adaptive_thinking else {"type": "disabled"},
    }
    stated = {name: v for name, v in prompt.parameters.items() if v != defaults.get(name)}
    return replace(Outline.of(prompt), parameters=stated)


def with_attribution(prompt: Prompt) -> Prompt:
    """The prompt as a server sees it that does not drop Claude Code's billing line."""
    if prompt.attribution is None:
        return prompt
    tools = sum(block.section == "tools" for block in prompt.blocks)
    blocks = [*prompt.blocks[:tools], prompt.attribution, *prompt.blocks[tools:]]
    return replace(prompt, blocks=blocks, attribution=None)


def payback(saved_tokens: int, miss_dollars: float, rates: Rates) -> Payback | None:
    """Pruned tokens would have been read from the cache, so that is all that each turn saves."""
    saving = saved_tokens * rates.read
    if saving <= 0 or miss_dollars <= 0:
        return None
    return Payback(saving, math.ceil(round(miss_dollars / saving, 6)))


def last_ttl(prompt: Prompt) -> str | None:
    """The lifetime that the end of a prompt asks for; None for the default."""
    markers = (block.marker for block in reversed(prompt.blocks) if block.marker is not None)
    return next(markers, prompt.implicit_marker) or None


def _still_read(earlier: Prompt, later: Prompt, rules: Rules, intact: int) -> int:
    """A marked cache falls back to its last entry before the break; others keep all before it."""
    marked = any(block.marker is not None for block in earlier.blocks)
    if rules.caching == "breakpoints" or (rules.caching == "markers" and marked):
        simulator = Simulator()
        simulator.bill(earlier, rules, 0)
        return simulator.bill(later, rules, 0).cache_read
    return intact - intact % rules.granularity


def _end_of_old(earlier: Sequence[Block], later: Sequence[Block], at: int) -> int:
    """Where the later request's version of the earlier one ends, and new turns begin."""
    owed = Counter(block.digest for block in earlier[at:])
    end = at
    for index in range(at, len(later)):
        if owed[later[index].digest]:
            owed[later[index].digest] -= 1
            end = index + 1
    if owed[earlier[-1].digest]:
        # The very end was rewritten, so it runs up to the model's next turn.
        end += end == at < len(earlier) - 1
        while end < len(later) and later[end].role != "assistant":
            end += 1
    return end


def _setting(earlier: Prompt, later: Prompt, difference: Difference) -> tuple[str, bytes, bytes]:
    if difference.parameter is None:
        return "model", earlier.model.encode(), later.model.encode()
    name = difference.parameter
    old, new = (_shown(prompt.parameters.get(name)) for prompt in (earlier, later))
    return name, old, new


def _blocks_at(
    earlier: Sequence[Block], later: Sequence[Block], at: int
) -> tuple[str, str, bytes, bytes]:
    old = earlier[at]
    if at == len(later):
        return old.path, "", old.content, b""
    new = later[at]
    # A tool or system block that was added has no place in the earlier request.
    order = ("tools", "system", "messages")
    path = new.path if order.index(new.section) < order.index(old.section) else old.path
    if old.role != new.role and old.content == new.content:
        return path, ".role", old.role.encode(), new.role.encode()
    if old.type != new.type or old.type == "text":
        return path, "", old.content, new.content
    field, was, now = _descend(msgspec.json.decode(old.content), msgspec.json.decode(new.content))
    return path, field, _shown(was), _shown(now)


def _descend(old: Any, new: Any) -> tuple[str, Any, Any]:
    """The innermost value that holds the first difference."""
    members: list[tuple[str, Any, Any]] = []
    if isinstance(old, dict) and isinstance(new, dict) and list(old) == list(new):
        members = [(f".{key}", old[key], new[key]) for key in old]
    elif isinstance(old, list) and isinstance(new, list):
        members = [(f"[{i}]", *pair) for i, pair in enumerate(zip(old, new, strict=False))]
    for step, was, now in members:
        if msgspec.json.encode(was) != msgspec.json.encode(now):
            rest, was, now = _descend(was, now)
            return step + rest, was, now
    return "", old, new


def _shown(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else msgspec.json.encode(value)


def _excerpt(content: bytes, offset: int) -> str:
    start = max(offset - _CONTEXT_BYTES, 0)
    end = start + _EXCERPT_BYTES
    text = content[start:end].decode(errors="ignore")
    return ("…" if start else "") + text + ("…" if end < len(content) else "")


def _tokens(blocks: Sequence[Block]) -> int:
    return sum(map(tokens_of, blocks))
