"""Replaces runs of lines that the model can still see with pointers to them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, takewhile

from msgspec import Struct

from warmline.admission.calls import numbers_lines, output_kind, title, written_texts
from warmline.admission.numbering import split_number, unnumbered
from warmline.patterns import lazy_pattern
from warmline.session.events import ToolFinished
from warmline.session.history import Addition, History
from warmline.text import one_line, plural
from warmline.wire.messages import ToolCall

POINTER = lazy_pattern(
    r"\[(?:Lines? (?:\d+-)?(?P<last>\d+)|[\d,]+ lines?), unchanged from .*, "
    r"(?:[\d,]+ steps? back|in this step)\]"
)
FOR_FULL_TEXT = "[Repeat the call for its full text.]"

# In characters. A shorter run saves little over its pointer, and leaves a file in scraps.
_SHORTEST_RUN = 200
# A brief answer is worth more in place than the few tokens that a pointer would save.
_SHORTEST_RESULT = 500
# Lines such as `}` are everywhere, so a run is looked up by its longer ones, in their latest uses.
_SHORTEST_KEY = 12
_MOST_CANDIDATES = 8
_QUOTE_WIDTH = 30
# What was cut from a long line may have changed, so such a line is never called unchanged.
_CUT_LINE = " more characters]"
_HUNK = lazy_pattern(r"@@ -[\d,]+ \+(?P<first>\d{1,9})(?:,(?P<count>\d{1,9}))? @@")


class _Passage(Struct, frozen=True):
    """Some lines without their numbers, the numbers where they have any, and where they are."""

    lines: list[str]
    numbers: list[int | None]
    title: str = ""
    turn: int = 0


class _Run(Struct, frozen=True):
    """The lines from `start` to before `end` are in `source` too, from its line `at`."""

    start: int
    end: int
    source: _Passage
    at: int


class VisibleLines:
    """An index of the lines in a history's results, and in what its calls wrote to files."""

    def __init__(self, history: History, workspace: str) -> None:
        self._history = history
        self._workspace = workspace
        self._additions = history.additions
        self._indexed = 0
        self._places: defaultdict[str, list[tuple[_Passage, int]]] = defaultdict(list)

    def shortened(self, call: ToolCall, finished: ToolFinished) -> tuple[str, int] | None:
        """The result with pointers in it, and how many steps back the farthest one goes."""
        if len(finished.result.text) < _SHORTEST_RESULT:
            return None
        self._catch_up()
        shown = finished.result.text.split("\n")
        passage = _passage(call, finished)
        runs = list(self._runs(passage))
        if not runs:
            return None
        turn = len(self._history.turns) - self._history.awaits_reply
        steps_back = [(turn - run.source.turn) // 2 for run in runs]
        for run, steps in zip(reversed(runs), reversed(steps_back), strict=True):
            shown[run.start : run.end] = [_pointer(passage, run, steps)]
        return "\n".join(shown), max(steps_back)

    def _catch_up(self) -> None:
        if self._additions is not self._history.additions:
            self._additions, self._indexed = self._history.additions, 0
            self._places.clear()
        for addition in self._additions[self._indexed :]:
            for passage in self._passages(addition):
                for index, line in enumerate(passage.lines):
                    if len(line) >= _SHORTEST_KEY and not line.endswith(_CUT_LINE):
                        self._places[line].append((passage, index))
        self._indexed = len(self._additions)

    def _passages(self, addition: Addition) -> Iterator[_Passage]:
        if isinstance(finished := addition.event, ToolFinished):
            call = self._history.call_of(addition)
            name = title(call, self._workspace, 70)
            for text in written_texts(call):
                lines = text.split("\n")
                yield _Passage(lines, [None] * len(lines), f"your `{name}`", addition.turn)
            result = _passage(call, finished)
            yield _Passage(result.lines, result.numbers, f"`{name}`", addition.turn)
            if output_kind(call) == "files":
                for path, lines, first in _new_sides(result.lines):
                    numbers: list[int | None] = list(range(first, first + len(lines)))
                    yield _Passage(lines, numbers, f"the new {path} in `{name}`", addition.turn)

    def _runs(self, passage: _Passage) -> Iterator[_Run]:
        lines = passage.lines
        # A last line in brackets is Warmline's own: an exit code, or how to read on.
        limit = len(lines) - (len(lines) > 1 and lines[-1].startswith("["))
        done = index = 0
        while index < limit:
            places = self._places.get(lines[index], ())[: -_MOST_CANDIDATES - 1 : -1]
            runs = (_extended(passage, index, range(done, limit), *place) for place in places)
            best = max(runs, key=lambda run: run.end - run.start, default=None)
            if best and sum(map(len, lines[best.start : best.end])) >= _SHORTEST_RUN:
                yield best
                done = index = best.end
            else:
                index += 1


def _passage(call: ToolCall, finished: ToolFinished) -> _Passage:
    shown = finished.result.text.split("\n")
    if finished.view and finished.view.window and call.name == "read":
        return _file_passage(shown, finished.view.window[0])
    if not numbers_lines(call):
        return _Passage(shown, [None] * len(shown))
    pairs = [split_number(line) for line in shown]
    return _Passage([line for _, line in pairs], [number for number, _ in pairs])


def _new_sides(diff: list[str]) -> Iterator[tuple[str, list[str], int]]:
    """For each hunk: the file, its lines as the change leaves them, and the first one's number."""
    path = ""
    for index, line in enumerate(diff):
        if line.startswith("+++ "):
            path = line[4:].partition("\t")[0].removeprefix("b/")
        elif hunk := _HUNK.match(line):
            body = takewhile(lambda each: each[:1] in "+- ", islice(diff, index + 1, None))
            lines = [each[1:] for each in body if not each.startswith("-")]
            yield path, lines[: int(hunk["count"] or 1)], int(hunk["first"])


def _file_passage(shown: list[str], number: int) -> _Passage:
    passage = _Passage([], [])
    for line in shown:
        passage.lines.append(unnumbered(number, line))
        passage.numbers.append(number)
        pointer = line.startswith("[Line") and POINTER.fullmatch(line)
        number = (int(pointer["last"]) if pointer else number) + 1
    return passage


def _extended(passage: _Passage, index: int, within: range, source: _Passage, at: int) -> _Run:
    """The longest run through a line that both have. Its numbers, if any, must have no gap."""
    first = passage.numbers[index]

    def matches(step: int) -> bool:
        return (
            index + step in within
            and 0 <= at + step < len(source.lines)
            and passage.lines[index + step] == source.lines[at + step]
            and not source.lines[at + step].endswith(_CUT_LINE)
            and passage.numbers[index + step] == (None if first is None else first + step)
        )

    before, after = 0, 1
    while matches(-before - 1):
        before += 1
    while matches(after):
        after += 1
    if source.numbers[at] is None and at > before:
        # The pointer will quote the run's first line, which must be long enough to find.
        while len(source.lines[at - before]) < _SHORTEST_KEY:
            before -= 1
    return _Run(index - before, index + after, source, at - before)


def _pointer(passage: _Passage, run: _Run, steps_back: int) -> str:
    first, last = passage.numbers[run.start], passage.numbers[run.end - 1]
    if first is None:
        what = plural(run.end - run.start, "line")
    else:
        what = f"Line {first}" if first == last else f"Lines {first}-{last}"
    if (number := run.source.numbers[run.at]) is not None:
        start = f"line {number}"
    elif run.at == 0:
        start = "the start"
    else:
        start = _quoted(run.source.lines, run.at)
    when = f"{plural(steps_back, 'step')} back" if steps_back else "in this step"
    return f"[{what}, unchanged from {start} of {run.source.title}, {when}]"


def _quoted(lines: list[str], at: int) -> str:
    """A model cannot count lines, but it can find their first words."""
    start = lines[at].lstrip()[: _QUOTE_WIDTH - 1]
    alike = [index for index, line in enumerate(lines) if line.lstrip().startswith(start)]
    words = f'"{one_line(lines[at], _QUOTE_WIDTH)}"'
    if len(alike) == 1:
        return words
    longer = one_line(lines[at], 2 * _QUOTE_WIDTH)
    if sum(one_line(lines[index], 2 * _QUOTE_WIDTH) == longer for index in alike) == 1:
        return f'"{longer}"'
    return f"{words} (occurrence {alike.index(at) + 1})"
