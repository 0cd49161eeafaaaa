"""Mends one request, given what was sent before it. Nothing here has memory or a clock.

The parts are taken in cache order. Once one of them must go through changed, the cache behind it is
lost anyway, so the rest is the client's own text.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, compress, count
from operator import ne

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.prices import Rates
from warmline.cache.simulator import BYTES_PER_TOKEN
from warmline.profiler.calls import Repair, RepairName
from warmline.profiler.proxy.repairs.changes import as_note
from warmline.profiler.proxy.repairs.head import are_same_tools, split_billing_line, system_change
from warmline.profiler.proxy.repairs.history import (
    Edits,
    UnsafeEditError,
    review_edits,
    rewrite_tokens,
)
from warmline.profiler.proxy.repairs.item_editor import ItemEditor
from warmline.profiler.proxy.repairs.parts import (
    Items,
    Parts,
    blocks_of,
    is_reply,
    markers_of,
    same_blocks,
    tokens_in,
)
from warmline.profiler.proxy.request_body import Item
from warmline.profiler.targets import Target

# An edit is let through if the shorter history would repay its rewrite within this many requests.
_QUICK_PAYBACK = 5
# Tokens are only estimated, so text is kept in no more than this share of the window.
_WINDOW_SHARE = 0.8
# For an unpriced model: the usual price of a read, and no fee for a write.
_USUAL_RATES = Rates(input=1, output=0, read=0.1, write=1)


class Sent(Struct, frozen=True):
    """A request as the client wrote it, and how what went upstream differed, markers aside."""

    own: Parts
    tools: Items
    system: Items
    turns: Mapping[int, Items] = {}
    """By index, the turns that were not the client's own."""
    system_notes: Mapping[int, tuple[str, ...]] = {}
    in_force: frozenset[RepairName] = frozenset()
    carried: int = 0
    """Tokens read so far that the client had dropped, summed over requests."""

    @classmethod
    def unmended(cls, own: Parts) -> "Sent":
        return cls(own, own.tools, own.system)

    @property
    def parts(self) -> Parts:
        turns = list(self.own.turns)
        for index, turn in self.turns.items():
            turns[index] = turn
        return Parts(self.tools, self.system, tuple(turns))


class Conditions(Struct, frozen=True):
    enabled: Collection[RepairName]
    editor: ItemEditor
    target: Target
    now: float
    max_output: int
    entries: Collection[int]
    """The turns at which earlier requests left cache entries that are still live."""


def mend(own: Parts, before: Sent, conditions: Conditions) -> tuple[Sent, list[Repair]]:
    """`own` must begin with the turns of `before`, as `Parts.turn_keys` tells."""
    mending = _Mending(own, before, conditions)
    if mending.keep_tools() and mending.keep_system():
        mending.keep_history()
    return mending.finish()


class _Mending:
    """`sent` starts as the client's request. Each `keep_` step says if the cache survives it."""

    def __init__(self, own: Parts, before: Sent, conditions: Conditions) -> None:
        self.own, self.before, self.conditions = own, before, conditions
        self.editor, self.known = conditions.editor, len(before.own.turns)
        self.sent = Sent.unmended(own)
        self.repairs: dict[RepairName, Repair] = {}
        self.system_note = ""

    def keep_tools(self) -> bool:
        first, own = self.before.tools, self.own.tools
        if same_blocks(first, own):
            return True
        if "tool_order" not in self.conditions.enabled:
            return False
        is_new = own != self.before.own.tools
        if is_new and not are_same_tools(first, own):
            return False
        self.sent = replace(self.sent, tools=self.editor.marked_like(first, own))
        return self._apply("tool_order", "kept the first order", is_new=is_new)

    def keep_system(self) -> bool:
        before = self.before
        line, own = self._billing_line(self.own.system)
        first, told = self._billing_line(before.system)[1], self._billing_line(before.own.system)[1]
        is_new = not same_blocks(told, own)
        if not is_new and "system_text" not in before.in_force:
            return True
        if "system_text" not in self.conditions.enabled:
            return False
        change = system_change(told, own) if is_new else ""
        if change is None:
            return self._pass("system_text", "a rule may have been removed or changed")
        if change:
            self.system_note = as_note("The system prompt", change)
            if obstacle := self._obstacle_to_note(self.system_note, before.own.items()):
                self.system_note = ""
                return self._pass("system_text", obstacle)
        system = (*line, *self.editor.marked_like(first, own))
        self.sent = replace(self.sent, system=system, system_notes=before.system_notes)
        return self._apply("system_text", "kept the first system prompt", is_new=is_new)

    def keep_history(self) -> None:
        before, turns = self.before, self.own.turns
        differing = compress(count(), map(ne, before.own.turns, turns))
        edited = [at for at in differing if not same_blocks(before.own.turns[at], turns[at])]
        if not edited and not before.turns:
            return
        kept = {at: before.own.turns[at] for at in edited} | dict(before.turns)
        try:
            edits = review_edits(
                [(before.own.turns[at], turns[at]) for at in edited], turns, self.known
            )
            self._check_not_making_room(edited)
            carried = self._check_worth_keeping(kept, edits)
        except UnsafeEditError as error:
            self._pass("history", str(error))
            return
        kept = {at: self.editor.marked_like(turn, turns[at]) for at, turn in kept.items()}
        for note in edits.notes:
            kept[len(turns) - 1] = self.editor.with_note(kept.get(len(turns) - 1, turns[-1]), note)
        self.sent = replace(self.sent, turns=kept, carried=carried)
        if edits.changed_text or "history" in before.in_force:
            self._apply("history", "kept turns as first sent", is_new=edits.changed_text)
        if edits.reordered_keys or (kept and "tool_order" in before.in_force):
            self._apply("tool_order", "kept the first order", is_new=edits.reordered_keys)

    def finish(self) -> tuple[Sent, list[Repair]]:
        sent, last = self.sent, len(self.own.turns) - 1
        notes, turns = dict(sent.system_notes), dict(sent.turns)
        # Where the history is the client's own again, the notes go back in their places.
        missing = [] if turns else [(at, note) for at in notes for note in notes[at]]
        if self.system_note:
            notes[last] = (*notes.get(last, ()), self.system_note)
            missing.append((last, self.system_note))
        for at, note in missing:
            turns[at] = self.editor.with_note(turns.get(at, self.own.turns[at]), note)
        in_force = frozenset(name for name, each in self.repairs.items() if each.action != "passed")
        sent = replace(sent, turns=turns, system_notes=notes, in_force=in_force)
        for name in sorted(self.before.in_force - self.repairs.keys()):
            self._pass(name, "the cache was lost before it")
        if in_force and not self._fits(sent.parts):
            full = [
                Repair(name, "passed", "the context window is nearly full") for name in in_force
            ]
            return Sent.unmended(self.own), sorted(full, key=lambda repair: repair.name)
        return sent, list(self.repairs.values())

    def _check_not_making_room(self, edited: Sequence[int]) -> None:
        """A client that halves its prompt at once has reached a limit of its own.

        Shown the usage of the longer prompt, it would go on to buy a summary as well.
        """
        old, new = self.before.own, self.own
        cut = sum(tokens_in(old.turns[at]) - tokens_in(new.turns[at]) for at in edited)
        if len(edited) > 1 and 2 * cut > tokens_in(old.items()):
            raise UnsafeEditError("the client is compacting")

    def _check_worth_keeping(self, kept: Mapping[int, Items], edits: Edits) -> int:
        """Returns the new total of tokens carried."""
        enabled, before, turns = self.conditions.enabled, self.before, self.own.turns
        if (edits.changed_text and "history" not in enabled) or (
            edits.reordered_keys and "tool_order" not in enabled
        ):
            raise UnsafeEditError("that repair is not on")
        if not edits.changed_text and "history" not in before.in_force:
            return 0
        history = [item for turn in turns[: self.known] for item in turn]
        if edits.notes and (obstacle := self._obstacle_to_note("".join(edits.notes), history)):
            raise UnsafeEditError(obstacle)
        extra = sum(tokens_in(turn) - tokens_in(turns[at]) for at, turn in kept.items())
        first_edit = min(kept.keys() - before.system_notes.keys() or kept)
        rates = (
            self.conditions.target.rates(tokens_in(history), self.conditions.now) or _USUAL_RATES
        )
        # Keeping stops once it has cost what the rewrite would, so it costs at most twice the best.
        reads = before.carried + extra * (1 if before.carried else _QUICK_PAYBACK)
        if reads * rates.read > rates.miss(self._rewrite_tokens(first_edit)):
            raise UnsafeEditError("the shorter history is cheaper")
        return before.carried + max(extra, 0)

    def _rewrite_tokens(self, first_edit: int) -> int:
        rules, turns = self.editor.rules, self.own.turns
        sizes = [tokens_in(turn) for turn in turns[: self.known]]
        gaps = self._gaps(turns) if rules.caching == "markers" and self.conditions.entries else None
        return rewrite_tokens(sizes, first_edit, gaps, rules.look_back) + rules.allowance

    def _gaps(self, turns: Sequence[Items]) -> dict[int, int]:
        """For each entry, how many blocks later the next marker stands."""
        ends = list(accumulate(sum(len(item.blocks) for item in turn) for turn in turns))
        marked = [at for at, turn in enumerate(turns) if markers_of(turn)] + [len(turns) - 1]
        return {
            entry: ends[next(at for at in marked if at >= entry)] - ends[entry]
            for entry in self.conditions.entries
        }

    def _obstacle_to_note(self, note: str, saved: Sequence[Item]) -> str:
        last = self.own.turns[-1]
        if is_reply(last):
            return "the request ends with the model's own words"
        if len(note) // BYTES_PER_TOKEN > tokens_in(saved):
            return "the note would be longer than what it saves"
        user_spoke = any(b.type == "text" and b.role == "user" for b in blocks_of(last))
        is_safe = user_spoke or self.editor.rules.keeps_reasoning or self.editor.writes_system_notes
        if not is_safe and any(b.type == "reasoning" for b in blocks_of(self.own.items())):
            return "a note would make the server drop the model's reasoning"
        return ""

    def _fits(self, parts: Parts) -> bool:
        if not self.repairs.keys() - {"tool_order"}:
            return True
        room = _WINDOW_SHARE * (self.editor.rules.context_window - self.conditions.max_output)
        # Notes alone take no more room than the estimate is uncertain by.
        size = tokens_in(parts.items())
        return size <= room or size <= 1.01 * tokens_in(self.own.items())

    def _billing_line(self, system: Items) -> tuple[Items, Items]:
        """A server that drops the line is sent the latest one. To others it is part of the text."""
        return split_billing_line(system) if self.editor.rules.drops_attribution else ((), system)

    def _apply(self, name: RepairName, detail: str, *, is_new: bool) -> bool:
        if is_new or name not in self.repairs:
            self.repairs[name] = Repair(name, "mended", detail) if is_new else Repair(name, "held")
        return True

    def _pass(self, name: RepairName, reason: str) -> bool:
        if name in self.conditions.enabled:
            self.repairs[name] = Repair(name, "passed", reason)
        return False
