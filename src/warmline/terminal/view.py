"""Turns the agent's events into scrollback, and into the lines that show what is under way."""

import re
import time
from collections.abc import Sequence

from prompt_toolkit.formatted_text import StyleAndTextTuples
from rich.text import Text

from warmline.agent.notes.state import unwrapped
from warmline.session import events
from warmline.session.live import AnyEvent, Notice, SubagentEvent
from warmline.session.transcript import typed_text
from warmline.terminal import painting
from warmline.terminal.calls import Calls
from warmline.terminal.markdown import BlockStream
from warmline.terminal.screen import Screen
from warmline.text import dollars, one_line, printable
from warmline.wire.messages import AssistantTurn, Delta

_LIVE_LINES = 6
_RECAP_TURNS = 3
_JOB_DETAIL = re.compile(r"(?<=\.) (?:New output|Its report):")


class View:
    def __init__(self, screen: Screen) -> None:
        self.previewed: set[str | None] = set()
        """Calls whose diff was printed for approval, and need not be printed again."""
        self.doing: str | None = None
        """What a request to the model is busy with."""
        self._screen = screen
        self._stream = BlockStream()
        self._streamed = False
        self._calls = Calls()
        self._subagent_calls: dict[str, Calls] = {}
        self._after_prose = False
        self._said: set[str] = set()

    def show(self, event: AnyEvent) -> None:
        match event:
            case Delta():
                self._on_delta(event)
            case events.UserMessage():
                self._stream = BlockStream()
                self.echo(typed_text(event))
            case events.RequestSent(purpose="step" | "summary"):
                self.doing = "Thinking" if event.purpose == "step" else "Summarising"
            case events.Replied(purpose="step") | events.RequestFailed(purpose="step"):
                self._on_reply_end(event)
            case events.Replied(purpose="summary") | events.RequestFailed(purpose="summary"):
                self.doing = None
            case SubagentEvent():
                self._on_subagent(event)
            case Notice():
                self.say(event.text, "yellow" if event.level == "warning" else "dim")
            case events.Note(topic="job"):
                self.say_once(_JOB_DETAIL.split(unwrapped(event))[0])
            case events.Note(topic="hook"):
                self.say(one_line(f"A hook says: {unwrapped(event)}", self._screen.width - 1))
            case events.Break():
                cost = f"about {event.tokens:,} tokens, {dollars(event.dollars)}"
                self.say(f"Cache break: {event.reason}; {cost}.")
        self._follow_calls(self._calls, event)
        self._screen.redraw()

    def echo(self, typed: str) -> None:
        self._screen.print()
        self._screen.print(painting.plain("> " + typed.replace("\n", "\n  "), "bold"))
        self._after_prose = True

    def say(self, text: str, style: str = "dim") -> None:
        self.print(painting.plain(text, style))

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def print(self, text: Text) -> None:
        """Short lines stand together, and apart from prose."""
        if self._after_prose:
            self._screen.print()
        self._after_prose = False
        self._screen.print(text)

    def prose(self, text: str) -> None:
        if text.strip():
            self._screen.print()
            self._screen.print(painting.markdown(text))
            self._after_prose = True

    def recap(self, logged: Sequence[events.LoggedEvent]) -> None:
        """The last few exchanges of a session that is being resumed."""
        starts = [i for i, event in enumerate(logged) if isinstance(event, events.UserMessage)]
        for event in logged[starts[-_RECAP_TURNS:][0] :] if starts else ():
            if isinstance(event, events.UserMessage):
                self.show(event)
            elif isinstance(event, events.Replied) and event.purpose == "step":
                self._whole_reply(event)

    def activity(self) -> StyleAndTextTuples:
        """The reply's unfinished block, and the calls that are running."""
        unfinished = self._stream.tail(_LIVE_LINES)
        lines: StyleAndTextTuples = [("", printable(line)) for line in unfinished]
        for calls in (self._calls, *self._subagent_calls.values()):
            running = calls.running(time.time(), self._screen.width)
            lines += [("class:accent", line) for line in running]
        return lines

    def _on_delta(self, delta: Delta) -> None:
        if delta.kind == "text":
            self._streamed = True
            self.doing = "Writing"
            for block in self._stream.feed(delta.text):
                self.prose(block)
        elif delta.kind != "reasoning":
            self.doing = f"Preparing {one_line(delta.text, 30)}"

    def _on_reply_end(self, event: events.Replied | events.RequestFailed) -> None:
        if isinstance(event, events.RequestFailed) and event.reason != "interrupted":
            self._stream.start_again()
        elif isinstance(event, events.Replied) and not self._streamed:
            self._whole_reply(event)
        else:
            self.prose(self._stream.finish())
        self.doing, self._streamed = None, False

    def _whole_reply(self, event: events.Replied) -> None:
        for block in [*self._stream.feed(AssistantTurn(event.parts).text), self._stream.finish()]:
            self.prose(block)

    def _on_subagent(self, wrapped: SubagentEvent) -> None:
        match wrapped.event:
            case SubagentEvent() | Notice(level="warning") as inner:
                self.show(inner)
            case inner:
                calls = self._subagent_calls.setdefault(wrapped.session, Calls(wrapped.role))
                self._follow_calls(calls, inner)

    def _follow_calls(self, calls: Calls, event: AnyEvent) -> None:
        match event:
            case events.Replied(purpose="step"):
                for call in AssistantTurn(event.parts).calls:
                    calls.announce(call)
            case events.ToolStarted():
                calls.start(event)
            case events.ToolFinished():
                with_diff = event.result.call_id not in self.previewed
                self.previewed.discard(event.result.call_id)
                for line in calls.finish(event, self._screen.width, with_diff=with_diff):
                    self.print(line)
