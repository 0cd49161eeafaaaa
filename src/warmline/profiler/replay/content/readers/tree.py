"""Collects the steps of one file. A rewind makes them a tree, and each branch is a recording."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from warmline.profiler.replay.content.recording import Input, RecordedCall, RecordedStep
from warmline.profiler.transcripts.calls import BilledCall


class Position(Struct, frozen=True):
    """A point in a conversation: its last step, and what has come since."""

    step: int | None = None
    inputs: tuple[Input, ...] = ()
    summary: str | None = None
    at: float | None = None


class StepTree:
    def __init__(self) -> None:
        self.position = Position()
        self.steps: list[RecordedStep] = []
        self._parents: list[int | None] = []
        self._after_record: dict[str, Position] = {}
        self._has_links = False
        self._unanswered: dict[object, RecordedCall] = {}

    def knows(self, record: str | None) -> bool:
        return record in self._after_record

    def follow(self, parent: str | None) -> None:
        """Go to just after a record. If that one is lost, the order of the file stands in."""
        if parent:
            self._has_links = True
            self.position = self._after_record.get(parent, self.position)
        elif self._has_links:
            self.position = Position()

    def mark(self, record: str | None) -> None:
        if record:
            self._after_record[record] = self.position

    def hear(self, said: Input, at: float | None) -> None:
        if said != Input():
            self.position = replace(self.position, inputs=(*self.position.inputs, said))
        self._advance(at)

    def compact(self, summary: str, at: float | None) -> None:
        self.position = Position(self.position.step, summary=summary, at=at)

    def begin_step(self, at: float | None = None) -> RecordedStep:
        """Without `at`, the request is taken to have left with the last input."""
        position = self.position
        step = RecordedStep(
            at=at or position.at or 0,
            inputs=list(position.inputs),
            summary=position.summary,
            is_charged=False,
        )
        self.position = Position(len(self.steps), at=step.at)
        self.steps.append(step)
        self._parents.append(position.step)
        return step

    def add_call(self, step: RecordedStep, key: object, call: RecordedCall) -> None:
        step.calls.append(call)
        self._unanswered[key] = call

    def answered(self, key: object, at: float | None) -> RecordedCall | None:
        """The call that a result belongs to, for the reader to complete."""
        self._advance(at)
        return self._unanswered.pop(key, None)

    def branches(self) -> Iterator[list[RecordedStep]]:
        """The latest first. A step that several share is charged in that one alone."""
        taken: set[int] = set()
        for last in reversed(range(len(self.steps))):
            if last in taken or not self.steps[last].is_charged:
                continue
            numbers = list(self._ancestry(last))[::-1]
            steps = [self.steps[number] for number in numbers]
            yield _from_last_compaction(
                [
                    replace(step, is_charged=False) if number in taken else step
                    for number, step in zip(numbers, steps, strict=True)
                ]
            )
            taken.update(numbers)

    def _ancestry(self, number: int | None) -> Iterator[int]:
        while number is not None:
            yield number
            number = self._parents[number]

    def _advance(self, at: float | None) -> None:
        self.position = replace(self.position, at=at or self.position.at)


class CallsByTime:
    """A file's billed calls, for stores whose records share only their time with a call."""

    def __init__(self, calls: Iterable[BilledCall]) -> None:
        self._calls: defaultdict[float | None, deque[BilledCall]] = defaultdict(deque)
        for call in calls:
            self._calls[call.at].append(call)

    def take(self, at: float | None) -> BilledCall | None:
        return calls.popleft() if (calls := self._calls.get(at)) else None


def attach_bill(step: RecordedStep, call: BilledCall) -> None:
    usage = call.passes.last if call.passes else call.usage
    step.at = min(step.at or call.at, call.at)
    step.model, step.is_charged = call.model, not call.inherited
    step.billed_prompt, step.billed_output = usage.prompt, call.usage.output


def _from_last_compaction(steps: list[RecordedStep]) -> list[RecordedStep]:
    """Shared history that was compacted away changes nothing.

    The first step stays, because its bill gives the size of the harness's own head.
    """
    first_charged = next(number for number, step in enumerate(steps) if step.is_charged)
    compactions = (n for n in range(first_charged, 0, -1) if steps[n].summary is not None)
    return [steps[0], *steps[next(compactions, 1) :]]
