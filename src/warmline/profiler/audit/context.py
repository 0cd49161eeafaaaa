"""Divides a thread's prompts by what they held.

Each step's growth is billed exactly. What the model wrote is known from its output count, and the
rest is shared among the new results and prompts by their sizes. Everything is then paid for again
at each later step, until a compaction.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

from warmline.profiler.audit.causes import DELIBERATE, Finding
from warmline.profiler.transcripts.content import (
    MCP_PREFIX,
    PROMPT,
    REASONING,
    SUMMARY,
    Label,
    Piece,
)

Amounts: TypeAlias = dict[Label, tuple[float, float]]
"""Tokens sent, counted at every step, and those of them that were not read from the cache."""

HEAD = ("head", "")
OTHER = ("other", "")
_CLASS_NAMES = {
    "head": "Tools and system prompt",
    "prompts": "Prompts and skills",
    "file_reads": "File reads",
    "search": "Search and listings",
    "commands": "Command output",
    "edits": "Edits",
    "tool_calls": "Calls to tools",
    "reasoning": "Reasoning",
    "assistant_text": "The model's replies",
    "subagents": "Subagents' reports",
    "web": "Web",
    "other_tools": "Other tools",
    "summaries": "Summaries",
    "other": "Unlogged additions",
    "not_recorded": "Content not recorded",
    "output": "Output, as generated",
}
# Fitted to billed usage, this is 0.26 for GPT and 0.32 to 0.44 for Claude.
_TOKENS_A_CHARACTER = 0.32
# Past this rate, growth is more than its pieces can hold: the client added something unlogged.
_MOST_TOKENS_A_CHARACTER = 0.7
_WRAPPING_TOKENS = 60


def class_name(kind: str) -> str:
    return _CLASS_NAMES.get(kind) or f"MCP server {kind.removeprefix(MCP_PREFIX)}"


class _Entry:
    """One label's tokens, with corrections to `held * steps` and `held * misses` for late ones."""

    __slots__ = ("held", "missed", "sent")

    def __init__(self) -> None:
        self.held = self.sent = self.missed = 0.0


class ContextMeter:
    """Follows one thread. A step takes constant time, however much the context holds."""

    def __init__(self) -> None:
        self._entries: dict[Label, _Entry] = defaultdict(_Entry)
        self._held = 0.0
        self._steps = 0.0
        self._misses = 0.0
        """The shares of the context that each step paid for in full again, summed."""
        self._last_output = 0

    def measure(self, findings: Iterable[Finding], *, keeps_reasoning: bool) -> Amounts:
        """The amounts of these calls, which follow those measured before."""
        for finding in findings:
            call = finding.call
            if call.added is None or call.purpose != "step":
                continue
            written, given = call.added
            if not keeps_reasoning and call.awaited == "user":
                self._release([REASONING], self._held)
                written, self._last_output = [p for p in written if p[0] != REASONING], 0
            self._step(finding, written, given)
        amounts = {}
        for label, entry in list(self._entries.items()):
            held = entry.held
            amounts[label] = entry.sent + held * self._steps, entry.missed + held * self._misses
            entry.sent = entry.missed = 0.0
            if held < 1e-6:
                del self._entries[label]
        self._steps = self._misses = 0.0
        return amounts

    def _step(self, finding: Finding, written: list[Piece], given: list[Piece]) -> None:
        call, prompt = finding.call, finding.prompt
        usage = call.passes.last if call.passes else call.usage
        reason = finding.cause or call.change
        if not self._held or (reason and reason.kind in DELIBERATE):
            pieces = self._start_again(prompt, given)
        else:
            if prompt < self._held:
                self._shrink(max(prompt - self._last_output, 0))
            pieces = _divide(prompt - self._held, written, given, self._last_output)
        growth, unread = prompt - self._held, prompt - usage.cache_read
        share = 1.0
        if unread > growth:
            self._misses += (unread - growth) / self._held
        elif unread < growth:
            share = unread / growth
        entries, steps, misses = self._entries, self._steps, share - self._misses
        for label, tokens in pieces:
            entry = entries[label]
            entry.held += tokens
            entry.sent -= tokens * steps
            entry.missed += tokens * misses
        self._steps, self._held, self._last_output = steps + 1.0, prompt, usage.output

    def _start_again(self, prompt: int, given: list[Piece]) -> list[tuple[Label, float]]:
        """All but the user's words is the head at first, and a summary after a compaction."""
        rest = SUMMARY if self._held else HEAD
        self._release([label for label in self._entries if label != HEAD], self._held)
        self._shrink(prompt)
        growth = prompt - self._held
        said = sum(size for label, size in given if label == PROMPT) * _TOKENS_A_CHARACTER
        return [(PROMPT, min(said, growth)), (rest, max(growth - said, 0))]

    def _shrink(self, tokens: float) -> None:
        """The store does not say what went, so reasoning goes first and the head last."""
        history = [label for label in self._entries if label != HEAD]
        for labels in ([REASONING], history, [HEAD]):
            self._release(labels, self._held - tokens)

    def _release(self, labels: Iterable[Label], most: float) -> None:
        entries = [self._entries[label] for label in labels if label in self._entries]
        if most <= 0 or not (held := sum([entry.held for entry in entries])):
            return
        share = min(most / held, 1.0)
        for entry in entries:
            tokens = entry.held * share
            entry.held -= tokens
            entry.sent += tokens * self._steps
            entry.missed += tokens * self._misses
        self._held = max(round(self._held - min(most, held), 6), 0)


def _divide(
    growth: float, written: list[Piece], given: list[Piece], output: int
) -> list[tuple[Label, float]]:
    """Plain loops, since this runs for every step and its lists are short."""
    visible = sizes = 0
    hidden = OTHER
    for label, size in written:
        if label is REASONING:
            hidden = REASONING
        else:
            visible += size
    for _, size in given:
        sizes += size
    estimate = visible * _TOKENS_A_CHARACTER
    # An output count far below the estimate was logged before the reply had ended.
    own = (output if 2 * output >= estimate else estimate) if written else 0
    own = own if own < growth else growth
    shown = estimate if not visible or (hidden is REASONING and estimate < own) else own
    pieces: list[tuple[Label, float]] = [(hidden, own - shown)] if own > shown else []
    for label, size in written:
        if size and label is not REASONING:
            pieces.append((label, shown * size / visible))
    rest = growth - own
    room = sizes * _MOST_TOKENS_A_CHARACTER + _WRAPPING_TOKENS * len(given) if sizes else 0
    if rest > room:
        pieces.append((OTHER, rest - room))
        rest = room
    for label, size in given:
        if size:
            pieces.append((label, rest * size / sizes))
    return pieces
