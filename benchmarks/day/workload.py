"""The working day: recorded sessions, chosen by rule. Change the product, never this file.

Sessions
    The six lowest ids with 100 to 200 model calls and no compaction, in order. Each is left open
    for an hour after its last request, since no harness knows that it is over.
Steps
    Each model call is a step, with its recorded reasoning, words, calls and gap. Where the user
    spoke in mid-turn, one more step ends the turn. Steps are never merged.
Sizes
    Text that was not recorded, such as hidden reasoning, is filler of its size. A result has the
    length that pi's limits leave it, and comes in pieces that no harness cuts.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from warmline.profiler.replay.content.neutral import SUFFIX, read_recording
from warmline.profiler.replay.content.recording import Input, RecordedCall, RecordedStep, Recording
from warmline.profiler.replay.content.script import ScriptStep, script_of

SESSIONS = 6
LEFT_OPEN = 3600
_FEWEST_STEPS, _MOST_STEPS = 100, 200


class Step(Struct, frozen=True):
    words: str
    reasoning: str = ""
    calls: Sequence[RecordedCall] = ()
    uses: frozenset[str] = frozenset()
    """The names and lines that it takes from earlier steps."""
    seconds: float = 0
    """From this request to the next."""


class Message(Struct, frozen=True):
    """What the user says, and the steps that follow. Only the last makes no call."""

    prompt: str
    steps: list[Step]


def read_day(folder: Path) -> list[Recording]:
    paths = sorted(folder.glob(f"*{SUFFIX}"), key=lambda path: path.name.rpartition("-")[2])
    chosen = (
        recording
        for recording in map(read_recording, paths)
        if _FEWEST_STEPS <= len(recording.steps) <= _MOST_STEPS
        and all(step.summary is None for step in recording.steps)
    )
    return list(islice(chosen, SESSIONS))


def messages_of(recording: Recording, workspace: Path) -> list[Message]:
    """The session as if it had been recorded in `workspace`."""
    recording = _moved(recording, workspace)
    messages: list[Message] = []
    for recorded, step in zip(recording.steps, _steps(recording), strict=True):
        if recorded.inputs or not messages or not messages[-1].steps[-1].calls:
            messages.append(Message(_prompt(recorded.inputs), []))
        messages[-1].steps.append(step)
    for message in messages:
        if message.steps[-1].calls:
            message.steps.append(Step("Done."))
    # The session stays open after its last reply, and not in a command.
    messages[-1].steps[-1] = replace(messages[-1].steps[-1], seconds=LEFT_OPEN)
    return messages


def _moved(recording: Recording, workspace: Path) -> Recording:
    if not recording.workspace:
        return recording
    steps = msgspec.json.encode(recording.steps)
    steps = steps.replace(recording.workspace.encode(), bytes(workspace))
    moved = msgspec.json.decode(steps, type=list[RecordedStep])
    return Recording(recording.name, str(workspace), moved)


def _steps(recording: Recording) -> Iterator[Step]:
    script = script_of(recording)
    shown: set[str] = set()
    for step, following in zip_longest(script, script[1:]):
        shown.update(*(piece.clues for piece in step.inputs))
        yield Step(
            words=step.text.text or ("" if step.calls else "Done."),
            reasoning=_reasoning(step, recording),
            calls=[replace(call.recorded, result=call.result.text) for call in step.calls],
            uses=step.uses & shown,
            seconds=max(following.recorded.at - step.recorded.at, 0) if following else 0,
        )
        shown.update(step.text.clues, step.reasoning.clues)
        shown.update(*(call.arguments.clues | call.result.clues for call in step.calls))


def _reasoning(step: ScriptStep, recording: Recording) -> str:
    size = round(step.reasoning_tokens / recording.rates.per_character)
    return step.reasoning.text + _filler(size - len(step.reasoning.text), step.recorded.at)


def _prompt(inputs: Sequence[Input]) -> str:
    """Quoted, so that no harness takes it for a command or a flag."""
    return "> " + "\n".join(
        each.text + _filler(each.unknown_characters, each.unknown_characters) for each in inputs
    )


def _filler(size: int, seed: float) -> str:
    """Too short a word to be a name, and never the same twice: omp takes that for a stall."""
    return random.Random(seed).randbytes(max(size, 0)).hex(" ", 2)[: max(size, 0)]
