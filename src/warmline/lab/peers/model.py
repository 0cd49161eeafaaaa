"""The scripted model: it plays a turn's actions through one harness's tools.

It also checks that each action took effect, so that a harness cannot score by doing less.
"""

import re
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import TypeAlias

from msgspec.structs import asdict

from warmline.lab.clock import SkippingClock
from warmline.lab.peers.actions import Action, Edit, Read, Search, Shell, Subagent, Wait, name_of
from warmline.lab.peers.driver import Driver, ToolCall, fill
from warmline.lab.peers.scenarios import Turn
from warmline.lab.script import Answer, Call, Exchange
from warmline.text import one_line

# Yields each reply, and is sent the request that follows it.
_Play: TypeAlias = Generator[Answer, Exchange, None]
# A harness may put a few notes of its own after the message that matters.
_LAST_BLOCKS = 4


class ScriptedModel:
    def __init__(self, driver: Driver, clock: SkippingClock, *, reasons: bool) -> None:
        self.faults: list[str] = []
        self._driver = driver
        self._clock = clock
        self._reasons = reasons
        self._workspace = Path()
        self._plays: dict[str, _Play] = {}
        self._unfinished: list[str] = []

    def begin(self, turn: Turn, workspace: Path) -> None:
        self._workspace = workspace
        self._plays.clear()
        self._open(turn.prompt, turn.actions, "finish", "Done.")

    def end(self) -> None:
        self.faults += [f"it never finished {prompt!r}" for prompt in self._unfinished]
        self._unfinished.clear()

    def __call__(self, request: Exchange) -> Answer:
        blocks = request.prompt.blocks
        if request.json.get("max_tokens") == 1:
            return Answer(".", stop="length")  # pi's keep-alive.
        cue = self._driver.summary_cue
        if cue and any(cue.encode() in block.content for block in blocks[-_LAST_BLOCKS:]):
            return Answer(self._driver.summary)
        uses_tools = isinstance(self._driver.tools["read"][0], ToolCall)
        if uses_tools and blocks[0].section != "tools":
            return Answer("Fee tables")  # A title, or some other request on the side.
        # A subagent's task is the newest prompt, and a fork also holds its parent's.
        given = [block.content for block in blocks if block.type in ("text", "other")]
        for prompt, play in reversed(self._plays.items()):
            if any(prompt.encode() in content for content in given):
                return play.send(request)
        return Answer("Done.")

    def _open(self, prompt: str, actions: Iterable[Action], ending: str, last_words: str) -> None:
        self._plays[prompt] = play = self._play(prompt, actions, ending, last_words)
        self._unfinished.append(prompt)
        next(play)

    def _play(self, prompt: str, actions: Iterable[Action], ending: str, last_words: str) -> _Play:
        request = yield Answer()
        for action in actions:
            if isinstance(action, Subagent):
                self._open(action.task, action.actions, "report", action.report)
            began = request.at
            calls, values = self._calls_for(action)
            for call in calls:
                if isinstance(action, Wait) and "wait" not in self._driver.tools:
                    self._clock.skip(action.seconds)
                request = yield self._calling(call, values, request)
            self._check(action, began, request)
        self._unfinished.remove(prompt)
        for call in self._driver.tools.get(ending, []):
            request = yield self._calling(call, {"report": last_words}, request)
        while True:
            yield Answer(last_words)

    def _calls_for(self, action: Action) -> tuple[list[ToolCall | str], dict[str, object]]:
        if isinstance(action, Wait) and "wait" not in self._driver.tools:
            action = Shell("echo waited")
        values = asdict(action) | {"workspace": str(self._workspace)}
        return self._driver.tools[name_of(action)], values

    def _calling(
        self, call: ToolCall | str, values: dict[str, object], request: Exchange
    ) -> Answer:
        if isinstance(call, str):
            return Answer(fill(call, values))
        for name, pattern in self._driver.captures.items():
            values[name] = ["", *re.findall(pattern, text_of(request))][-1]
        custom = isinstance(call.arguments, str)
        made = Call(call.name, fill(call.arguments, values), call.namespace, custom)
        thinks = self._reasons and _asks_for_reasoning(request)
        return Answer(calls=[made], reasoning=f"Next comes {call.name}." if thinks else "")

    def _check(self, action: Action, began: float, request: Exchange) -> None:
        match action:
            case Read() | Search() | Shell():
                done = action.expect in text_of(request)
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


def text_of(request: Exchange) -> str:
    return b"\n".join(block.content for block in request.prompt.blocks).decode()


def _asks_for_reasoning(request: Exchange) -> bool:
    thinking = request.json.get("thinking") or {"type": "disabled"}
    return request.dialect != "anthropic" or thinking["type"] != "disabled"
