"""The scripted model: it plays a turn's actions through one harness's tools.

It also checks that each action took effect, so that a harness cannot score by doing less.
"""

import re
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import TypeAlias

from msgspec.structs import asdict

from warmline.lab.peers.actions import (
    Action,
    Edit,
    Read,
    Search,
    Shell,
    Subagent,
    Wait,
    name_of,
)
from warmline.lab.peers.driver import Driver, ToolCall, fill
from warmline.lab.peers.scenarios import Turn
from warmline.lab.script import Answer, Exchange, ScriptedCall
from warmline.text import one_line

# Yields each reply, and is sent the request that follows it.
_Play: TypeAlias = Generator[Answer, Exchange, None]
# A harness may put a few notes of its own after the message that matters.
_LAST_BLOCKS = 4


class ScriptedModel:
    def __init__(self, driver: Driver, skip: Callable[[float], None], *, reasons: bool) -> None:
        self.faults: list[str] = []
        self._driver = driver
        self._skip = skip
        self._reasons = reasons
        self._workspace = Path()
        self._plays: dict[str, _Play] = {}
        self._unfinished: list[str] = []
        self._summarised = ""
        """A result that fills the window may reach the model only in the request for a summary."""

    def begin(self, turn: Turn, workspace: Path) -> None:
        self._workspace = workspace
        self._plays.clear()
        self._open(turn.prompt, turn.actions, "finish", "Done.")

    def end(self) -> None:
        self.faults += [f"it never finished {prompt!r}" for prompt in self._unfinished]
        self._unfinished.clear()

    def __call__(self, request: Exchange) -> Answer:
        blocks = request.prompt.blocks
        if is_keepalive(request):
            return Answer(".", stop="length")
        if asks_for_summary(self._driver, request):
            self._summarised = text_of(request)
            return Answer(self._driver.summary)
        uses_tools = isinstance(self._driver.tools["read"][0], ToolCall)
        if uses_tools and blocks[0].section != "tools":
            return Answer("Fee tables")  # A title, or some other request on the side.
        # A subagent's task is the newest prompt, and a fork also holds its parent's.
        given = [block.content for block in blocks if block.type in ("text", "other")]
        for prompt, play in reversed(self._plays.items()):
            if any(prompt.encode() in content for content in given):
                return play.send(request)
        # A harness that compacts in mid-turn may have summarised the prompt away.
        return (
            self._plays[self._unfinished[0]].send(request) if self._unfinished else Answer("Done.")
        )

    def _open(self, prompt: str, actions: Iterable[Action], ending: str, last_words: str) -> None:
        self._plays[prompt] = play = self._play(prompt, actions, ending, last_words)
        self._unfinished.append(prompt)
        next(play)

    def _play(self, prompt: str, actions: Iterable[Action], ending: str, last_words: str) -> _Play:
        request = yield Answer()
        for action in actions:
            began = request.at
            request = yield from self._perform(action, request)
            self._check(action, began, request, text_of(request) + self._summarised)
            self._summarised = ""
        self._unfinished.remove(prompt)
        for call in self._driver.tools.get(ending, []):
            request = yield self._calling(call, {"report": last_words}, request)
        while True:
            yield Answer(last_words)

    def _perform(self, action: Action, request: Exchange) -> Generator[Answer, Exchange, Exchange]:
        match action:
            case Subagent():
                self._open(action.task, action.actions, "report", action.report)
            case Wait() if "wait" not in self._driver.tools:
                self._skip(action.seconds)
                action = Shell("echo waited")
        values = asdict(action) | {"workspace": str(self._workspace)}
        for call in self._driver.tools[name_of(action)]:
            request = yield self._calling(call, values, request)
        return request

    def _calling(
        self, call: ToolCall | str, values: dict[str, object], request: Exchange
    ) -> Answer:
        if isinstance(call, str):
            return Answer(fill(call, values))
        for name, pattern in self._driver.captures.items():
            if f"${name}" in str(call.arguments):
                values[name] = ["", *re.findall(fill(pattern, values), text_of(request))][-1]
        custom = isinstance(call.arguments, str)
        made = ScriptedCall(call.name, fill(call.arguments, values), call.namespace, custom)
        thinks = self._reasons and _asks_for_reasoning(request)
        return Answer(calls=[made], reasoning=f"Next comes {call.name}." if thinks else "")

    def _check(self, action: Action, began: float, request: Exchange, text: str) -> None:
        match action:
            case Read() | Search() | Shell():
                done = action.expect in text
            case Edit():
                done = action.new in (self._workspace / action.path).read_text()
            case Wait():
                done = request.at - began >= action.seconds
            case Subagent():
                return  # It may go on in the background. Its own play must finish.
        if not done:
            results = [block for block in request.prompt.blocks if block.type == "tool_result"]
            result = results[-1].content.decode()[-200:] if results else ""
            self.faults.append(f"its {name_of(action)} did not work: {one_line(result, 200)}")


def is_keepalive(request: Exchange) -> bool:
    """pi's asks for one token, where Warmline's asks for none."""
    return request.keepalive or request.json.get("max_tokens") == 1


def asks_for_summary(driver: Driver, request: Exchange) -> bool:
    cue, blocks = driver.summary_cue, request.prompt.blocks[-_LAST_BLOCKS:]
    return cue is not None and any(cue.encode() in block.content for block in blocks)


def text_of(request: Exchange) -> str:
    return b"\n".join(block.content for block in request.prompt.blocks).decode()


def _asks_for_reasoning(request: Exchange) -> bool:
    thinking = request.json.get("thinking") or {"type": "disabled"}
    return request.dialect != "anthropic" or thinking["type"] != "disabled"
