"""Turns the agent's events into scrollback, and into the lines that show what is under way."""

import re
import time

from prompt_toolkit.formatted_text import StyleAndTextTuples
from rich.text import Text

from warmline.session import events
from warmline.session.live import AnyEvent, Notice, SubagentEvent
from warmline.terminal import painting
from warmline.terminal.markdown import BlockStream
from warmline.terminal.screen import Screen
from warmline.text import dollars, duration, one_line, printable
from warmline.wire.messages import AssistantTurn, Delta
from warmline.wire.messages import Text as TextPart

_LIVE_LINES = 6
_DIFF_LINES = 24
_OUTPUT_LINES = 4


class View:
    def __init__(self, screen: Screen) -> None:
        self.previewed: set[str | None] = set()
        """Calls whose diff was shown for approval, and need not be shown again."""
        self._screen = screen
        self._stream = BlockStream()
        self._streamed = False
        self._request: tuple[str, float] | None = None
        self._calls: dict[str, events.ToolStarted] = {}
        self._names: dict[str, str] = {}
        self._subagents: dict[str, str] = {}
        self._after_prose = False
        self._said: set[str] = set()

    def show(self, event: AnyEvent) -> None:
        match event:
            case Delta():
                self._on_delta(event)
            case events.UserMessage():
                said = next((p.text for p in event.content if isinstance(p, TextPart)), "[image]")
                self.echo(said)
            case events.RequestSent(purpose="step" | "summary"):
                self._request = ("Thinking" if event.purpose == "step" else "Summarising", event.at)
            case (
                events.Replied(purpose="step" | "summary")
                | events.RequestFailed(purpose="step" | "summary")
            ):
                self._on_reply_end(event)
            case events.ToolStarted():
                self._calls[event.call_id] = event
            case events.ToolFinished():
                self._on_result(event)
            case SubagentEvent():
                self._on_subagent(event)
            case Notice():
                self.say(event.text, "yellow" if event.level == "warning" else "dim")
            case events.Note(topic="job"):
                headline = re.split(r"(?<=\.) (?:New output|Its report):|</note>", event.text)[0]
                self.say_once(headline.partition(">")[2])
            case events.Break():
                cost = f"about {event.tokens:,} tokens, {dollars(event.dollars)}"
                self.say(f"Cache break: {event.reason}; {cost}.")
        self._screen.redraw()

    def echo(self, typed: str) -> None:
        self._screen.print()
        self._screen.print(painting.plain("> " + typed.replace("\n", "\n  "), "bold"))
        self._after_prose = True

    def say(self, text: str, style: str = "dim") -> None:
        self._line(painting.plain(text, style))

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def prose(self, text: str) -> None:
        if text.strip():
            self._screen.print()
            self._screen.print(painting.markdown(text))
            self._after_prose = True

    def recap(self, logged: list[events.LoggedEvent]) -> None:
        """The last few exchanges of a session that is being resumed."""
        starts = [i for i, event in enumerate(logged) if isinstance(event, events.UserMessage)]
        for event in logged[starts[-3:][0] :] if starts else ():
            if isinstance(event, events.UserMessage):
                self.show(event)
            elif isinstance(event, events.Replied) and event.purpose == "step":
                self.prose(AssistantTurn(event.parts).text)

    def activity(self) -> StyleAndTextTuples:
        now, width = time.time(), self._screen.width - 12
        lines: StyleAndTextTuples = [
            ("", printable(line)) for line in self._stream.tail(_LIVE_LINES)
        ]
        for call in self._calls.values():
            doing = one_line(f"{call.name} {call.subject}", width)
            lines.append(("class:accent", f"▸ {doing} {duration(max(now - call.at, 0))}"))
        lines += [
            ("class:quiet", f"  {one_line(doing, width)}") for doing in self._subagents.values()
        ]
        if self._request:
            doing, since = self._request
            lines.append(("class:quiet", f"{doing}… {now - since:.0f}s (Esc to interrupt)"))
        return lines

    def _on_delta(self, delta: Delta) -> None:
        if delta.kind == "text":
            self._streamed = True
            for block in self._stream.feed(delta.text):
                self.prose(block)
        if self._request and delta.kind != "reasoning":
            doing = "Writing" if delta.kind == "text" else f"Preparing {one_line(delta.text, 30)}"
            self._request = (doing, self._request[1])

    def _on_reply_end(self, event: events.Replied | events.RequestFailed) -> None:
        self._request = None
        if isinstance(event, events.Replied):
            self._names = {call.id: call.name for call in AssistantTurn(event.parts).calls}
        self.prose(self._stream.finish())
        if isinstance(event, events.Replied) and event.purpose == "step" and not self._streamed:
            self.prose(AssistantTurn(event.parts).text)
        self._streamed = False

    def _on_result(self, finished: events.ToolFinished) -> None:
        result = finished.result
        call = self._calls.pop(result.call_id, None)
        mark = (
            Text("✗ ", "red") if result.is_error else Text("▸ " if finished.job else "✓ ", "green")
        )
        name = self._names.pop(result.call_id, None)
        if call is None and name is None:
            return
        if call is None:
            self._line(
                mark + painting.plain(f"{name} was not run: {one_line(result.text, 160)}", "dim")
            )
            return
        subject = one_line(call.subject, max(self._screen.width - len(call.name) - 12, 10))
        took = duration(max(finished.at - call.at, 0))
        self._line(
            Text.assemble(mark, painting.plain(call.name, "bold"), f" {subject} ", (took, "dim"))
        )
        if finished.diff and result.call_id not in self.previewed:
            hunks = finished.diff.split("\n", 2)[-1]
            self._screen.print(painting.diff(hunks, _DIFF_LINES, indent="  "))
        elif result.is_error or (call.name == "shell" and not finished.job):
            for line in result.text.strip().split("\n")[-_OUTPUT_LINES:]:
                self.say("  " + one_line(line, self._screen.width - 3))

    def _on_subagent(self, wrapped: SubagentEvent) -> None:
        match wrapped.event:
            case SubagentEvent() | Notice(level="warning") as inner:
                self.show(inner)
            case events.ToolStarted() as call:
                self._subagents[wrapped.session] = f"{wrapped.role}: {call.name} {call.subject}"
            case events.RequestSent(purpose="step"):
                self._subagents[wrapped.session] = f"{wrapped.role}: thinking"
            case events.Replied(purpose="step") | events.RequestFailed() | events.ToolFinished():
                self._subagents.pop(wrapped.session, None)

    def _line(self, text: Text) -> None:
        if self._after_prose:
            self._screen.print()
        self._after_prose = False
        self._screen.print(text)
