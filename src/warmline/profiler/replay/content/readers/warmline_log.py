"""Warmline's own logs, as they would be without pointers and folds: the replay makes its own."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from warmline.admission.calls import arguments_of, strings_in
from warmline.admission.numbering import unnumbered
from warmline.profiler.replay.content.readers.tools import first_line
from warmline.profiler.replay.content.readers.tree import StepTree, attach_bill
from warmline.profiler.replay.content.recording import Input, RecordedCall
from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.source import Source
from warmline.session import events
from warmline.wire.messages import AssistantTurn, Reasoning, Text, ToolCall, is_json_object

_RECORD: Any = events.Header | events.LoggedEvent
_REASONING_TEXTS = ("thinking", "reasoning_content", "reasoning")


def read(source: Source, calls: Sequence[BilledCall]) -> StepTree:
    tree = StepTree()
    # A call's id ends with the number of its event, and the header is not an event.
    billed = {call.id.rpartition("/")[2]: call for call in calls}
    checkpoint = ""
    # What a withdrawal goes back to: the last reply's calls, and the inputs that it had heard.
    last_calls: list[RecordedCall] = []
    heard: tuple[Input, ...] = ()
    for number, event in enumerate(source.records(_RECORD), start=-1):
        match event:
            case events.UserMessage():
                texts = [part.text for part in event.content if isinstance(part, Text)]
                tree.hear(Input("\n".join(texts), images=len(event.content) - len(texts)), event.at)
            case events.Note():
                tree.hear(Input(unknown_characters=len(event.text)), event.at)
            case events.Replied(purpose="step"):
                last_calls = _add_reply(tree, AssistantTurn(event.parts), billed.get(str(number)))
                heard = tree.position.inputs
            case events.ToolFinished() if made := tree.answered(event.result.call_id, event.at):
                _complete(made, event)
            case events.Withdrawn():
                tree.position = replace(tree.position, inputs=heard)
                for call in last_calls:
                    call.result, call.is_error, call.images = event.text, True, 0
                if not last_calls:
                    tree.hear(Input(unknown_characters=len(event.text)), event.at)
            case events.Summarised():
                checkpoint = event.text
            case events.Compacted():
                # A checkpoint written during a wait does not cover what the user said after it.
                waiting = [each for each in tree.position.inputs if each.text]
                tree.compact(checkpoint, event.at)
                heard = ()
                for each in waiting:
                    tree.hear(each, event.at)
    return tree


def _add_reply(
    tree: StepTree, reply: AssistantTurn, billed: BilledCall | None
) -> list[RecordedCall]:
    calls = [call for call in reply.calls if not _recalls_handle(call)]
    if reply.calls and not calls:
        return []
    step = tree.begin_step(billed.at if billed else None)
    if billed:
        attach_bill(step, billed)
    reasoning = [part.native for part in reply.parts if isinstance(part, Reasoning)]
    step.text, step.reasoning = reply.text, "\n".join(strings_in(reasoning, *_REASONING_TEXTS))
    step.hides_reasoning = bool(reasoning) and not step.reasoning
    for call in calls:
        arguments = arguments_of(call) if is_json_object(call.arguments) else {}
        tree.add_call(step, call.id, RecordedCall(call.name, arguments))
    return step.calls


def _recalls_handle(call: ToolCall) -> bool:
    if call.name != "use" or not is_json_object(call.arguments):
        return False
    match arguments_of(call):
        case {"name": "recall", "arguments": {"handle": _}}:
            return True
    return False


def _complete(call: RecordedCall, finished: events.ToolFinished) -> None:
    call.result, call.is_error = finished.full_text, finished.result.is_error
    call.images = len(finished.result.images)
    if call.tool == "read":
        call.first_line = first_line(call.arguments)
        lines = enumerate(call.result.split("\n"), call.first_line)
        call.result = "\n".join(unnumbered(number, line) for number, line in lines)
