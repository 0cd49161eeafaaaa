"""Claude Code: a reply is split over several records, and `parentUuid` links them all."""

import re
from collections.abc import Sequence

from msgspec import Struct

from warmline.admission.numbering import split_number
from warmline.profiler.replay.content.readers.blocks import (
    Block,
    Content,
    add_reply,
    blocks_in,
    images_in,
    text_in,
)
from warmline.profiler.replay.content.readers.tree import Position, StepTree, attach_bill
from warmline.profiler.replay.content.recording import Input, RecordedCall
from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.source import Source, seconds

_OPENS_REMINDER = "<system-reminder>"
# Only at the start of a line: a file that holds the tag has a line number before it.
_REMINDER = re.compile(
    rf"\n{{0,2}}^{_OPENS_REMINDER}(?:(?!{_OPENS_REMINDER}).)*?</system-reminder>\n?",
    re.DOTALL | re.MULTILINE,
)


class _Message(Struct):
    id: str | None = None
    model: str | None = None
    content: Content = None


class _Attachment(Struct):
    type: str | None = None
    prompt: Content = None


class _Record(Struct, rename="camel"):
    type: str | None = None
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    request_id: str | None = None
    timestamp: str | float | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    message: _Message | str | None = None
    attachment: _Attachment | None = None


def read(source: Source, calls: Sequence[BilledCall]) -> StepTree:
    reader = _Reader(calls)
    for record in source.records(_Record):
        # A resumed session may write earlier records again.
        if not (record.is_sidechain or record.agent_id or reader.tree.knows(record.uuid)):
            reader.add(record)
    return reader.tree


class _Reader:
    def __init__(self, calls: Sequence[BilledCall]) -> None:
        self.tree = StepTree()
        self._calls = {call.id: call for call in calls}
        self._step_of_message: dict[str | None, int] = {}

    def add(self, record: _Record) -> None:
        tree, at = self.tree, seconds(record.timestamp)
        if record.subtype == "compact_boundary":
            tree.compact("", at)
        elif record.uuid:
            tree.follow(record.parent_uuid)
        match record.type, record.message, record.attachment:
            case "assistant", _Message() as message, _ if message.model != "<synthetic>":
                self._add_reply(message.id or record.request_id or record.uuid, message, at)
            case "user", _Message() as message, _:
                self._add_input(record, message.content, at)
            case "attachment", _, _Attachment(type="queued_command", prompt=prompt):
                self._add_input(record, prompt, at)
        tree.mark(record.uuid)

    def _add_reply(self, key: str | None, message: _Message, at: float | None) -> None:
        tree = self.tree
        # Where a relay gives every reply one id, the later calls are told apart by their time.
        call = self._calls.pop(str(key), None) or self._calls.pop(f"{key}@{at}", None)
        if call or key not in self._step_of_message:
            self._step_of_message[key] = len(tree.steps)
            step = tree.begin_step()
            if call:
                attach_bill(step, call)
        number = self._step_of_message[key]
        if tree.position.step != number:
            tree.position = Position(number, at=at)
        add_reply(tree, tree.steps[number], message.content)

    def _add_input(self, record: _Record, content: Content, at: float | None) -> None:
        for block in blocks_in(content):
            if block.type == "tool_result" and (call := self.tree.answered(block.tool_use_id, at)):
                _complete(call, block)
        text = _without_reminders(text_in(content))
        if record.is_compact_summary:
            self.tree.compact(text, at)
        elif record.is_meta:
            self.tree.hear(Input(unknown_characters=len(text)), at)
        else:
            self.tree.hear(Input(text, images=images_in(content)), at)


def _complete(call: RecordedCall, result: Block) -> None:
    call.result = _without_reminders(text_in(result.content))
    call.is_error, call.images = bool(result.is_error), images_in(result.content)
    if call.tool == "read":
        numbers, lines = zip(*map(split_number, call.result.split("\n")), strict=True)
        call.result, call.first_line = "\n".join(lines), next(filter(None, numbers), 1)


def _without_reminders(text: str) -> str:
    return _REMINDER.sub("", text) if _OPENS_REMINDER in text else text
