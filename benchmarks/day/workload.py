"""The working day, derived from the public traces by rule. Change the product, never this file.

Sessions
    The ten lowest-numbered traces with 30 to 100 main requests, in order, in one repository.
    Each is left open for an hour after its last request, since no harness knows that it is over.
Steps
    Each request is a step, followed by the trace's own gap. One that stopped at `end_turn` ends
    a turn. The model says as many tokens as it did in the trace. The rest of the growth is tool
    output, carried over to the next step where a step has no tool call.
Actions
    A step leads with a read, a test run, a read and an edit, in rotation. A gap of over a minute
    is a test run. Output comes in pieces of at most 9,000 bytes, which no harness cuts. What the
    lead does not deliver is read in the same reply, and past ten pieces in further steps.
    Every tenth read is of a file read before in the session, the one nearest in size.
Events
    The day's second turn is in plan mode, and only reads. The second session is restarted before
    its second turn. A subagent reads three files in the third session's last turn. Midnight falls
    before the day's last turn. The user compacts wherever a trace's context falls by a third.
"""

import itertools
import json
import random
from collections import defaultdict
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.simulator import BYTES_PER_TOKEN
from warmline.lab.peers.actions import Action, Batch, Edit, Read, Shell, Subagent
from warmline.lab.peers.repository import INSTRUCTIONS
from warmline.lab.peers.scenarios import TODAY, Turn

SESSIONS = 10
LEFT_OPEN = 3600
_PIECE = 9_000
_PIECES_A_STEP = 10
# Source code averages about this many bytes a line.
_LINE = 40
_TEST_RUN_GAP = 60
_READ_AGAIN_EVERY = 10
_ROTATION = ("read", "test", "read", "edit")
# The command waits for as long as the benchmark holds it.
_CHECK = """\
while [ -e .git/hold ]; do : > held; sleep 0.02; done
rm -f held
cat "logs/$1.txt"
"""


class Request(Struct, frozen=True):
    """A row of a trace."""

    t: float
    input: int
    output: int
    stop: str | None


class Message(Struct, frozen=True):
    """A turn, and what the user does before and after it."""

    turn: Turn
    idle: float
    """Seconds from the turn's last request to the next message."""
    restarts: bool = False


class Day(Struct, frozen=True):
    files: dict[str, str]
    sessions: list[list[Message]]


def read_day(traces: Path, scale: float = 1) -> Day:
    """`scale` shrinks every size, for a model with a small window."""
    heads = {
        row["trace"]: row["tool_tokens"] + row["system_tokens"]
        for row in map(json.loads, (traces / "streams.jsonl").read_text().splitlines())
        if row["stream"] == "main"
    }
    requests: defaultdict[int, list[Request]] = defaultdict(list)
    for row in map(json.loads, (traces / "requests.jsonl").read_text().splitlines()):
        if row["stream"] == "main":
            sizes = (max(row["input"] - heads[row["trace"]], 0), row["output"])
            request = Request(row["t"], *(round(size * scale) for size in sizes), row["stop"])
            requests[row["trace"]].append(request)
    chosen = [trace for trace in sorted(requests) if 30 <= len(requests[trace]) <= 100]
    author = _Author()
    sessions = [author.session(requests[trace]) for trace in chosen[:SESSIONS]]
    _add_events(sessions, author)
    return Day(author.files, sessions)


def _add_events(sessions: list[list[Message]], author: "_Author") -> None:
    def change(session: int, number: int, **fields: object) -> None:
        message = sessions[session][number]
        sessions[session][number] = replace(message, turn=replace(message.turn, **fields))

    sessions[1][1] = replace(sessions[1][1], restarts=True)
    reads = tuple(author.new_read(_PIECE) for _ in range(3))
    errand = Subagent("Look through three files for me.", reads)
    change(2, -1, actions=(errand, *sessions[2][-1].turn.actions))
    change(-1, -1, timezone=TODAY)


class _Author:
    def __init__(self) -> None:
        self.files = {"AGENTS.md": INSTRUCTIONS, "check.sh": _CHECK}
        self._leads = itertools.cycle(_ROTATION)
        self._reads = 0
        self._turns = 0
        self._read_before: list[str] = []
        self._editable: str | None = None
        self._revisions: defaultdict[str, int] = defaultdict(int)
        self._owed = 0

    def session(self, requests: list[Request]) -> list[Message]:
        self._read_before.clear()
        self._owed = requests[0].input * BYTES_PER_TOKEN
        messages: list[Message] = []
        steps: list[Action] = []
        for request, following in itertools.zip_longest(requests, requests[1:]):
            gap = following.t - request.t if following else LEFT_OPEN
            growth = following.input - request.input if following else request.output
            compacts = bool(following) and growth < -request.input / 3
            said = request.output if compacts else max(min(request.output, growth), 0)
            words = _words(said * BYTES_PER_TOKEN, request.t + request.input)
            self._owed += max(growth - said, 0) * BYTES_PER_TOKEN
            if following and request.stop != "end_turn" and not compacts:
                steps += self._steps(words, gap)
                continue
            messages.append(Message(self._turn(steps, words), gap))
            steps = []
            if compacts:
                prompt = f"Take stock after part {self._turns}."
                messages.append(Message(Turn(prompt, options=("compact",)), idle=0))
                self._read_before.clear()
                self._owed = following.input * BYTES_PER_TOKEN
        return messages

    def new_read(self, size: int) -> Read:
        path = f"notes/{len(self.files)}.txt"
        return Read(path, expect=self._add_file(path, size))

    @property
    def _plans(self) -> bool:
        return self._turns == 1

    def _turn(self, steps: list[Action], reply: str) -> Turn:
        options = ("plan",) if self._plans else ()
        self._turns += 1
        self._editable = None
        prompt = f"Go on with part {self._turns} of the work."
        return Turn(prompt, tuple(steps), options, reply=reply or "Done.")

    def _steps(self, words: str, gap: float) -> list[Batch]:
        whole, rest = divmod(self._owed, _PIECE)
        sizes = [_PIECE] * whole + [rest] * (rest > 0 or not whole)
        self._owed = 0
        lead = "test" if gap > _TEST_RUN_GAP else next(self._leads)
        actions: list[Action] = []
        if lead == "test" and not self._plans:
            name = len(self.files)
            last_line = self._add_file(f"logs/{name}.txt", sizes.pop(0))
            actions.append(Shell(f"sh check.sh {name}", expect=last_line))
        elif lead == "edit" and self._editable and not self._plans:
            actions.append(self._edit(self._editable))
        actions += map(self._read, sizes)
        first, *more = (
            tuple(actions[start : start + _PIECES_A_STEP])
            for start in range(0, len(actions), _PIECES_A_STEP)
        )
        return [Batch(first, words, gap), *map(Batch, more)]

    def _read(self, size: int) -> Read:
        self._reads += 1
        if self._reads % _READ_AGAIN_EVERY == 0 and self._read_before:
            path = min(self._read_before, key=lambda path: abs(len(self.files[path]) - size))
            self._editable = None
            return Read(path)
        read = self.new_read(size)
        self._read_before.append(read.path)
        self._editable = read.path
        return read

    def _edit(self, path: str) -> Edit:
        before = self._revisions[path]
        self._revisions[path] += 1
        return Edit(path, 1, f"revision {before} of {path}", f"revision {before + 1} of {path}")

    def _add_file(self, path: str, size: int) -> str:
        """Returns its last line, which proves that the whole reached the model."""
        first, last = f"revision 0 of {path}", f"the end of {path}"
        lines = max(size - len(first) - len(last) - 2, 0) // _LINE
        body = (f"entry {number} in {path} ".ljust(_LINE - 1, "x") for number in range(lines))
        self.files[path] = "\n".join([first, *body, last, ""])
        return last


def _words(size: int, seed: float) -> str:
    """Never the same twice, since omp takes a reply that repeats itself for a stalled model."""
    return random.Random(seed).randbytes(size // 2).hex(" ", 3)[:size].strip()
