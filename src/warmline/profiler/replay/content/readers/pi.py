"""pi: an entry for each message, linked into a tree from the second version of the format on."""

from collections.abc import Sequence

from msgspec import Struct

from warmline.profiler.replay.content.readers.blocks import Content, add_reply, images_in, text_in
from warmline.profiler.replay.content.readers.tree import CallsByTime, StepTree, attach_bill
from warmline.profiler.replay.content.recording import Input
from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.source import Source, seconds


class _Message(Struct, rename="camel"):
    role: str | None = None
    timestamp: float | str | None = None
    content: Content = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    # Of a command that the user ran.
    command: str | None = None
    output: str | None = None
    exclude_from_context: bool | None = None


class _Entry(Struct, rename="camel"):
    type: str | None = None
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | None = None
    message: _Message | None = None
    summary: str | None = None
    content: Content = None


def read(source: Source, calls: Sequence[BilledCall]) -> StepTree:
    tree = StepTree()
    billed = CallsByTime(call for call in calls if call.purpose == "step")
    for entry in source.records(_Entry):
        if entry.type == "session" or tree.knows(entry.id):
            continue
        if entry.id:
            tree.follow(entry.parent_id)
        at = seconds(entry.timestamp)
        if entry.message:
            _add_message(tree, billed, entry.message, seconds(entry.message.timestamp) or at)
        elif entry.type == "compaction":
            tree.compact(entry.summary or "", at)
        elif entry.type == "branch_summary":
            tree.hear(Input(entry.summary or ""), at)
        elif entry.type == "custom_message":
            tree.hear(Input(unknown_characters=len(text_in(entry.content))), at)
        tree.mark(entry.id)
    return tree


def _add_message(tree: StepTree, billed: CallsByTime, message: _Message, at: float | None) -> None:
    content = message.content
    match message.role:
        case "user":
            tree.hear(Input(text_in(content), images=images_in(content)), at)
        case "bashExecution" if not message.exclude_from_context:
            tree.hear(Input(f"{message.command}\n{message.output}"), at)
        # A reply without a bill failed or was aborted, and pi does not send those again.
        case "assistant" if call := billed.take(at):
            step = tree.begin_step(at)
            attach_bill(step, call)
            add_reply(tree, step, content)
        case "toolResult" if made := tree.answered(message.tool_call_id, at):
            made.result, made.images = text_in(content), images_in(content)
            made.is_error = bool(message.is_error)
