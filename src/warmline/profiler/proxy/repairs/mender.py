"""Remembers what was last sent for each conversation, and mends the next request from it.

Runs on the relay's event loop. Whatever it forgets, the client's own text is always safe to send.
"""

from collections import deque
from collections.abc import Collection, Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.breaks import last_ttl
from warmline.profiler.calls import Repair, RepairName
from warmline.profiler.proxy.repairs.item_editor import ItemEditor
from warmline.profiler.proxy.repairs.markers import add_markers
from warmline.profiler.proxy.repairs.mend import Conditions, Sent, mend
from warmline.profiler.proxy.repairs.parts import Parts, is_reply, markers_of, same_blocks
from warmline.profiler.proxy.request_body import (
    MOST_CONVERSATIONS,
    MOST_HELD_BYTES,
    Item,
    ItemCache,
    MemoryCount,
    RequestBody,
)
from warmline.profiler.targets import Target
from warmline.wire.blocks import take_marker
from warmline.wire.dialects.registry import DIALECTS
from warmline.wire.messages import Json

_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# Only entries this many turns back can be within a marker's reach.
_RECENT_TURNS = 24
# How many conversations with the same history, such as one opening prompt, are told apart.
_MOST_ALIKE = 64
_MOST_FAILED = 1_000


class Step(Struct, eq=False, weakref=True):
    """One request of a conversation."""

    key: int
    sent: Sent
    settings: tuple[str, Json]
    """The model and the parameters that its cache depends on."""
    at: float
    lifetime: float | None
    entries: Mapping[int, float] = {}
    """When each recent turn that had a marker was last cached."""
    stopped: bool = False
    """The upstream refused a mended request of this conversation."""

    @property
    def items(self) -> set[Item]:
        sent = self.sent
        kept = (item for turn in sent.turns.values() for item in turn)
        return {*sent.own.items(), *sent.tools, *sent.system, *kept}

    def touch(self, at: float) -> None:
        """Take note of a keep-alive, which renews the entries that this request wrote."""
        self.entries = {turn: at if t == self.at else t for turn, t in self.entries.items()}
        self.at = at

    def is_live(self, since: float, now: float) -> bool:
        return self.lifetime is None or now - since < self.lifetime


class Mended(Struct, frozen=True):
    body: bytes | None
    """None where the client's own bytes are to be sent."""
    repairs: list[Repair]
    step: Step
    previous: Step | None


class Mender:
    def __init__(self, enabled: Collection[RepairName], cache: ItemCache) -> None:
        self._enabled = enabled
        self._cache = cache
        self._steps: dict[Step, set[Item]] = {}
        """Oldest first, each with the items that it holds."""
        self._by_key: dict[int, list[Step]] = {}
        self._held = MemoryCount()
        self._failed: deque[int] = deque(maxlen=_MOST_FAILED)

    def mend(self, body: RequestBody, scope: str, target: Target, now: float) -> Mended:
        """Only requests with the same `scope` are ever mended from one another."""
        prompt, rules, own = body.prompt, target.rules, Parts.of(body)
        keys = own.turn_keys(hash((scope, prompt.dialect)))
        previous = self._previous(own, keys)
        ttl = last_ttl(prompt)
        lifetime = rules.seconds(ttl if ttl in rules.lifetimes else None)
        settings = (prompt.model, prompt.parameters)
        step = Step(keys[-1] if keys else 0, Sent.unmended(own), settings, now, lifetime)
        if previous and previous.stopped:
            return Mended(None, [], replace(step, stopped=True), previous)
        editor = ItemEditor(DIALECTS[prompt.dialect], rules, self._cache)
        repairs: list[Repair] = []
        entries: dict[int, float] = {}
        if previous and (reason := _why_cold(previous, step)):
            repairs = [Repair(name, "passed", reason) for name in sorted(previous.sent.in_force)]
        elif previous and not _binds_reasoning(body, target, now):
            entries = {at: t for at, t in previous.entries.items() if previous.is_live(t, now)}
            conditions = Conditions(self._enabled, editor, target, now, _max_output(body), entries)
            step.sent, repairs = mend(own, previous.sent, conditions)
        parts = step.sent.parts
        if "markers" in self._enabled:
            marked = add_markers(parts, editor, _automatic_marker(body))
            repairs += [Repair("markers", "mended", "added markers")] if marked != parts else []
            parts = marked
        recent = range(max(len(parts.turns) - _RECENT_TURNS, 0), len(parts.turns))
        written = {at: now for at in recent if markers_of(parts.turns[at])}
        written |= {len(parts.turns) - 1: now} if "cache_control" in body.fields else {}
        step.entries = {at: t for at, t in entries.items() if at in recent} | written
        return Mended(None if parts == own else parts.encode(body), repairs, step, previous)

    def accepted(self, mended: Mended) -> None:
        step, previous = mended.step, mended.previous
        if not step.key:
            return
        # The step takes over what the previous one held, so that only the difference is counted.
        self._steps[step] = items = step.items
        inherited: set[Item] = set()
        if previous and previous in self._steps:
            inherited = self._steps[previous] & items
            self._steps[previous] -= inherited
            self._forget(previous)
        self._held.add(items - inherited)
        alike = self._by_key.setdefault(step.key, [])
        alike.append(step)
        if len(alike) > _MOST_ALIKE:
            self._forget(alike[0])
        while len(self._steps) > MOST_CONVERSATIONS or self._held.size > MOST_HELD_BYTES:
            self._forget(next(iter(self._steps)))

    def refused(self, mended: Mended) -> None:
        """Stop mending the conversation."""
        stopped = replace(mended.step, sent=Sent.unmended(mended.step.sent.own), stopped=True)
        self.accepted(replace(mended, step=stopped))

    def failed_again(self, mended: Mended) -> bool:
        """Take note of a server error, and say whether this request has had one before.

        One is no refusal, but local servers answer so when their template rejects a prompt.
        """
        again = mended.step.key in self._failed
        self._failed.append(mended.step.key)
        return again

    def _previous(self, own: Parts, keys: list[int]) -> Step | None:
        """The latest request of the same conversation. A rewind or a compaction has none."""
        alike = next(filter(None, map(self._by_key.get, reversed(keys))), [])
        if not any(map(is_reply, reversed(own.turns))):
            # An opening request starts a conversation, unless it is the retry of a refused one.
            alike = [s for s in alike if s.stopped and same_blocks(s.sent.own.system, own.system)]
            return next(reversed(alike), None)
        if len(alike) < 2:
            return next(iter(alike), None)

        def likeness(step: Step) -> tuple[bool, bool, bool]:
            was = step.sent.own
            same_turns = all(map(same_blocks, was.turns, own.turns))
            return same_blocks(was.system, own.system), len(was.tools) == len(own.tools), same_turns

        best = max(reversed(alike), key=likeness)
        # Those who share a key and give no name may open alike, so a guess could be another's text.
        rivals = (step.sent for step in alike if likeness(step) == likeness(best))
        return best if all(_is_same_text(best.sent, rival) for rival in rivals) else None

    def _forget(self, step: Step) -> None:
        if step in self._steps:
            self._held.remove(self._steps.pop(step))
            self._by_key[step.key].remove(step)
            if not self._by_key[step.key]:
                del self._by_key[step.key]


def _is_same_text(first: Sent, second: Sent) -> bool:
    return first is second or same_blocks(first.parts.items(), second.parts.items())


def _why_cold(previous: Step, step: Step) -> str:
    if previous.settings != step.settings:
        return "the model or a setting changed"
    return "" if previous.is_live(previous.at, step.at) else "the cache has expired"


def _binds_reasoning(body: RequestBody, target: Target, now: float) -> bool:
    """Such reasoning would be valid only after the mended prefix, which a restart forgets."""
    rules, thinking = target.rules, body.prompt.parameters.get("thinking")
    is_off = thinking == {"type": "disabled"}
    if not rules.binds_reasoning and rules.markers != "cache_control":
        return False
    # A model that the price list does not know may be a newer one, or a gateway's name for one.
    if not rules.binds_reasoning and target.rates(0, now) is not None:
        return False
    may_reason = not is_off and bool(rules.binds_reasoning or thinking)
    return may_reason or any(block.type == "reasoning" for block in body.prompt.blocks)


def _max_output(body: RequestBody) -> int:
    limits = (msgspec.json.decode(body.fields[n]) for n in _OUTPUT_LIMITS if n in body.fields)
    return next((limit for limit in limits if isinstance(limit, int)), 0)


def _automatic_marker(body: RequestBody) -> str | None:
    stated = body.fields.get("cache_control")
    return take_marker({"cache_control": msgspec.json.decode(stated)}) if stated else None
