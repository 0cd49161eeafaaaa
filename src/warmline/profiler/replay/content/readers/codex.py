"""Codex: a record for each item of the wire. A reply is the items around one count of tokens."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from warmline.profiler.replay.content.readers.blocks import (
    Content,
    blocks_in,
    images_in,
    joined,
    text_in,
)
from warmline.profiler.replay.content.readers.codex_tools import call_of, complete
from warmline.profiler.replay.content.readers.tree import (
    CallsByTime,
    Position,
    StepTree,
    attach_bill,
)
from warmline.profiler.replay.content.recording import Input, RecordedStep
from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.source import Count, Source, seconds

# What Codex itself says in the user's name.
_NOTES = (
    "# AGENTS.md",
    "<environment_context>",
    "<user_instructions>",
    "<skill>",
    "<turn_aborted>",
)


class _Counts(Struct):
    reasoning_output_tokens: Count = None


class _Totals(Struct):
    last_token_usage: _Counts | None = None


class _Payload(Struct):
    type: str | None = None
    role: str | None = None
    name: str | None = None
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    content: Content = None
    summary: Content = None
    output: Content = None
    message: Any = None
    num_turns: Count = None
    info: _Totals | None = None
    usage: _Counts | None = None


class _Record(Struct):
    type: str | None = None
    timestamp: str | None = None
    payload: _Payload | None = None


def read(source: Source, calls: Sequence[BilledCall]) -> StepTree:
    reader = _Reader(calls)
    for record in source.records(_Record):
        if record.payload:
            reader.add(record.type, record.payload, seconds(record.timestamp))
    return reader.tree


class _Reader:
    def __init__(self, calls: Sequence[BilledCall]) -> None:
        self.tree = StepTree()
        self._billed = CallsByTime(calls)
        self._open: RecordedStep | None = None
        """The step that takes the model's next item."""
        self._unbilled: RecordedStep | None = None
        self._last_billed_at: float | None = None
        self._counts_first = False
        """Early versions write a call's count before its reply, and later ones after it."""
        self._before_reply = Position()
        self._before_turns: list[Position] = []

    def add(self, kind: str | None, payload: _Payload, at: float | None) -> None:
        match kind, payload.type:
            case "response_item", _:
                self._add_item(payload, at)
            case "token_usage_record", _:
                self._add_count(payload.usage, at)
            case "event_msg", "token_count" if payload.info:
                self._add_count(payload.info.last_token_usage, at)
            case "event_msg", "thread_rolled_back" if payload.num_turns and self._before_turns:
                self.tree.position = self._before_turns[-payload.num_turns :][0]
                del self._before_turns[-payload.num_turns :]
                self._open = self._unbilled = None
            case "compacted", _:
                self.tree.compact(payload.message if isinstance(payload.message, str) else "", at)
                self._open = self._unbilled = None

    def _add_item(self, item: _Payload, at: float | None) -> None:
        match item.type, item.role:
            case "message", "assistant":
                step = self._step()
                step.text = joined(step.text, text_in(item.content))
            case "reasoning", _:
                step = self._step()
                step.reasoning = joined(step.reasoning, text_in(item.content or item.summary))
                step.hides_reasoning = True
            case "function_call" | "custom_tool_call" | "local_shell_call", _:
                call = call_of(item.name or "shell", item.arguments or item.input or item.action)
                self.tree.add_call(self._step(), item.call_id, call)
            case "function_call_output" | "custom_tool_call_output", _:
                if made := self.tree.answered(item.call_id, at):
                    complete(made, item.output)
                if not self._counts_first:
                    self._open = None
            case ("message", "user") | ("agent_message", _):
                self._add_input(item, at)

    def _add_input(self, item: _Payload, at: float | None) -> None:
        texts = [block.text for block in blocks_in(item.content) if block.text]
        said = "\n".join(text for text in texts if not text.startswith(_NOTES))
        noted = sum(len(text) for text in texts if text.startswith(_NOTES))
        if said and item.role == "user":
            self._before_turns.append(self.tree.position)
        self.tree.hear(Input(said, noted, images_in(item.content)), at)
        self._open = None

    def _add_count(self, counts: _Counts | None, at: float | None) -> None:
        """Most calls are counted twice, and only the first record has the billed call's time."""
        if at == self._last_billed_at and not (self._unbilled or self._counts_first):
            return
        if not (call := self._billed.take(at)):
            return
        self._counts_first |= not self.tree.steps
        step, self._unbilled, self._open = self._unbilled, None, None
        self._last_billed_at = at
        if call.purpose != "step":
            # The replay charges for a compaction itself.
            self.tree.position = self._before_reply if step else self.tree.position
            return
        step = step or self.tree.begin_step()
        attach_bill(step, call)
        step.reasoning_tokens = counts.reasoning_output_tokens if counts else None
        if self._counts_first:
            self._open = step

    def _step(self) -> RecordedStep:
        if self._open is None:
            self._before_reply = self.tree.position
            self._open = self.tree.begin_step()
            self._unbilled = None if self._counts_first else self._open
        return self._open
