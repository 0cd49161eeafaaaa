"""The day's scripted model. It takes the recorded steps, and first recalls what a fold has hidden.

It also checks that each call took effect, so that a harness cannot score by doing less.
"""

import re
from collections import deque
from collections.abc import Iterator
from functools import lru_cache

import msgspec

from benchmarks.day.clock import QUIET_SECONDS, DayClock
from benchmarks.day.record import Purpose
from benchmarks.day.staging import Stage, StagedCall
from benchmarks.day.workload import Message, Step
from warmline.admission.calls import strings_in
from warmline.admission.screen import rendered
from warmline.lab.peers.driver import Driver
from warmline.lab.peers.model import asks_for_summary, is_keepalive
from warmline.lab.script import Answer, Exchange, ScriptedCall
from warmline.profiler.replay.content.needs import clues_in
from warmline.text import one_line
from warmline.wire.prompt import Block

# A fold's line gives a call's handle, and its title has the number of the staged file.
_FOLDED_CALL = re.compile(r"^\[#(\d+)\] (?:read|edit|shell sh play) (\d+)", re.MULTILINE)
_LINE_NUMBER = re.compile(r"^\d+0\|", re.MULTILINE)


class DayModel:
    def __init__(self, driver: Driver, stage: Stage, clock: DayClock) -> None:
        self.faults: list[str] = []
        self.purpose: Purpose = "step"
        """That of the latest request that it answered."""
        self._driver = driver
        self._stage = stage
        self._clock = clock
        self._steps: deque[Step] = deque()
        self._unchecked: list[StagedCall] = []
        self._clues: dict[int, set[str]] = {}
        """Those in each staged call and its result, by the number of its file."""
        self._recalled: set[int] | None = None
        """The handles that were recalled for the coming step. None if nothing was asked for."""

    def begin(self, message: Message) -> None:
        self._steps = deque(message.steps)

    def end(self) -> None:
        if self._steps:
            self.faults.append(f"it stopped {len(self._steps)} steps early")

    def __call__(self, request: Exchange) -> Answer:
        if is_keepalive(request):
            return Answer(".", stop="length")
        if asks_for_summary(self._driver, request):
            self.purpose, self._unchecked = "summary", []
            return Answer(self._driver.summary)
        if request.prompt.blocks[0].section != "tools" or not self._steps:
            self.purpose = "side"
            return Answer("Done.")
        self.purpose = "step" if self._recalled is None else "recall"
        blocks = request.prompt.blocks
        self._check(blocks)
        if self._driver.name == "warmline" and (hidden := _hidden(self._steps[0], blocks)):
            return Answer(calls=list(self._recalls(hidden, blocks)))
        self._recalled = None
        return self._take(self._steps.popleft())

    def _take(self, step: Step) -> Answer:
        staged = [each for call in step.calls for each in self._stage.calls_for(call)]
        # Only a command can be held while the clock moves.
        if staged and step.seconds > QUIET_SECONDS and not any(e.is_command for e in staged):
            staged = [e for c in step.calls for e in self._stage.calls_for(c, as_command=True)]
        if staged:
            self._clock.wait_in_command(step.seconds)
        self._unchecked = staged
        self._clues |= {e.number: clues_in(f"{e.written}\n{e.result}") for e in staged}
        return Answer(step.words, [each.call for each in staged], step.reasoning)

    def _recalls(self, hidden: set[str], blocks: list[Block]) -> Iterator[ScriptedCall]:
        """The latest folded call that holds each clue. A clue that none holds is searched for."""
        self._recalled = recalled = self._recalled or set()
        folded = {
            int(handle): self._clues[int(number)]
            for block in reversed(blocks)
            if block.type == "text"
            for handle, number in reversed(_FOLDED_CALL.findall(_text(block)))
            if int(handle) not in recalled
        }
        while held := [clue for clue in sorted(hidden) if any(clue in c for c in folded.values())]:
            latest = (next(handle for handle in folded if clue in folded[handle]) for clue in held)
            handle = max(latest, key=lambda handle: len(folded[handle] & hidden))
            recalled.add(handle)
            hidden = hidden - folded[handle]
            yield _recall(handle=handle)
        if hidden:
            yield _recall(query="\n".join(clue.removeprefix("=") for clue in sorted(hidden)))

    def _check(self, blocks: list[Block]) -> None:
        """Every name in a result must be in the request. Lines are shown in too many ways."""
        sent = b"\n".join(block.content for block in blocks)
        for staged in self._unchecked:
            # What a terminal would not show, such as the letters of an escape code, may go.
            clues = clues_in(staged.result) & clues_in(rendered(staged.result))
            names = (clue for clue in clues if not clue.startswith("="))
            if lost := next((name for name in names if sent.rfind(name.encode()) < 0), None):
                self.faults.append(f"{lost} of {one_line(staged.call.text, 80)} never arrived")
            if any(path.read_text().split() != new.split() for path, new in staged.edits.items()):
                self.faults.append(f"an edit did not work: {one_line(_text(blocks[-1]), 200)}")
        self._unchecked = []


def _recall(**arguments: object) -> ScriptedCall:
    return ScriptedCall("use", {"name": "recall", "arguments": arguments})


def _hidden(step: Step, blocks: list[Block]) -> set[str]:
    hidden = set(step.uses)
    for block in reversed(blocks):
        if not hidden:
            break
        hidden = hidden - _clues_shown(block)
    return hidden


@lru_cache(2_000)
def _clues_shown(block: Block) -> set[str]:
    return clues_in(_LINE_NUMBER.sub("", _text(block)))


def _text(block: Block) -> str:
    """In OpenAI's dialects, a call's arguments are JSON inside a string."""
    if block.type == "text":
        return block.content.decode()
    fields = msgspec.json.decode(block.content)
    texts = list(strings_in(fields))
    if block.type == "tool_call":
        nested = fields.get("function", fields).get("arguments")
        texts += strings_in(msgspec.json.decode(nested)) if nested else ()
    return "\n".join(texts)
