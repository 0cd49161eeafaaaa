"""Turns the agent's events into scrollback, and into the lines that show what is under way."""

import textwrap
import time
from collections import deque
from collections.abc import Iterable, Sequence

from prompt_toolkit.formatted_text import StyleAndTextTuples
from rich.text import Text

from warmline.agent.notes.state import unwrapped
from warmline.patterns import lazy_pattern
from warmline.session import events
from warmline.session.live import AnyEvent, Notice, Retrying, SubagentEvent, ToolOutput
from warmline.session.transcript import typed_text
from warmline.terminal import excerpts, painting
from warmline.terminal.calls import Calls
from warmline.terminal.excerpts import Excerpt
from warmline.terminal.markdown import BlockStream
from warmline.terminal.screen import Screen
from warmline.text import one_line, printable
from warmline.wire.messages import AssistantTurn, Delta

_LIVE_LINES = 6
# For the input, the status line and the lines about them.
_RESERVED_ROWS = 12
_OWN_OUTPUT_LINES = 200
_MOST_EXPANDABLE = 30
_RECAP_TURNS = 3
_JOB_DETAIL = lazy_pattern(r"(?<=\.) (?:New output|Its report):")


class View:
    def __init__(self, screen: Screen) -> None:
        self.previewed: set[str | None] = set()
        """Calls whose diff was printed for approval, and need not be printed again."""
        self.doing: str | None = None
        """What a request to the model is busy with."""
        self.retry: Retrying | None = None
        """The wait before a failed request is sent again."""
        self.after_message: list[Text] = []
        """Lines to print under the user's next message."""
        self._screen = screen
        self._stream = BlockStream()
        self._streamed = False
        self._calls = Calls()
        self._subagent_calls: dict[str, Calls] = {}
        self._after_prose = False
        self._said: set[str] = set()
        self._reasoning = ""
        self._requested_at = 0.0
        self._own_output: list[str] = []
        self._expandable: deque[Excerpt] = deque(maxlen=_MOST_EXPANDABLE)
        self._is_tall = False
        """Ctrl-O has given what is running the height of the screen."""

    def show(self, event: AnyEvent) -> None:
        match event:
            case Delta():
                self._on_delta(event)
            case events.UserMessage():
                self._stream = BlockStream()
                self.echo(typed_text(event))
                while self.after_message:
                    self._screen.print(self.after_message.pop(0))
            case events.RequestSent(purpose="step" | "summary"):
                self.doing = "Thinking" if event.purpose == "step" else "Summarising"
                self.retry, self._requested_at = None, time.monotonic()
            case events.Replied(purpose="step") | events.RequestFailed(purpose="step"):
                self._on_reply_end(event)
            case events.Replied(purpose="summary") | events.RequestFailed(purpose="summary"):
                self.doing = None
            case SubagentEvent():
                self._on_subagent(event)
            case Retrying():
                self.retry = event
                self.say(event.text, "yellow")
            case Notice():
                self.say(event.text, "yellow" if event.level == "warning" else "dim")
            case events.Note(topic="job"):
                self.say_once(_JOB_DETAIL.split(unwrapped(event))[0])
            case events.Note(topic="hook"):
                self.say(one_line(f"A hook says: {unwrapped(event)}", self._screen.width - 1))
            case events.Break():
                self.say(event.sentence)
        self._follow_calls(self._calls, event)
        self._screen.redraw()

    def echo(self, typed: str) -> None:
        self._screen.print()
        self._screen.print(self._shortened(excerpts.message_excerpt(typed)))
        self._after_prose = True

    def say(self, text: str, style: str = "dim") -> None:
        self.print(painting.plain(text, style))

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def print(self, text: Text) -> None:
        """Print a short line. Such lines stand together, and apart from prose."""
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
        """Print the last few exchanges of a resumed session."""
        starts = [i for i, event in enumerate(logged) if isinstance(event, events.UserMessage)]
        for event in logged[starts[-_RECAP_TURNS:][0] :] if starts else ():
            if isinstance(event, events.UserMessage):
                self.show(event)
            elif isinstance(event, events.Replied) and event.purpose == "step":
                self._whole_reply(event)

    def show_own_output(self, output: str) -> None:
        """The output so far of the user's own command."""
        self._own_output = excerpts.output_lines(output)
        self._screen.redraw()

    def end_own_command(self, command: str) -> None:
        lines, self._own_output = self._own_output or ["(no output)"], []
        # The user asked for this output, so long lines wrap.
        self._print_all([excerpts.output_excerpt(command, lines, 10_000, _OWN_OUTPUT_LINES, "")])

    def expand(self) -> None:
        """Give live output more room or less. With none, print the last excerpt in full."""
        if self._reasoning or any(output for _, output in self._running()):
            self._is_tall = not self._is_tall
        elif self._expandable and (whole := (excerpt := self._expandable.pop()).whole):
            self.say(f"{one_line(excerpt.title, self._screen.width - 12)}, in full:", "cyan")
            self.print(whole())
        else:
            self.say("There is nothing more to expand.")

    def activity(self) -> StyleAndTextTuples:
        """The reasoning, the reply's unfinished block, and the running calls with their output."""
        width, running = self._screen.width, self._running()
        room = max(self._screen.height - _RESERVED_ROWS, 1)
        room = room if self._is_tall else min(room, _LIVE_LINES)
        thoughts = [
            piece
            for line in printable(self._reasoning[-room * width :]).split("\n")
            for piece in textwrap.wrap(line, width - 1)
        ]
        lines: StyleAndTextTuples = [("class:quiet italic", line) for line in thoughts[-room:]]
        lines += [("", printable(line)) for line in self._stream.tail(_LIVE_LINES)]
        each = max(room // max(sum(bool(output) for _, output in running), 1), 1)
        for headline, output in running:
            lines += [("class:accent", headline)] if headline else []
            if len(output) > each:
                hint = "(Ctrl-O for less)" if self._is_tall else excerpts.HINT
                lines.append(("class:quiet", f"  … {hint}"))
            lines += [
                ("class:quiet", f"  {excerpts.clipped(line, width - 3)}") for line in output[-each:]
            ]
        return lines

    def _running(self) -> list[tuple[str, list[str]]]:
        running = [
            call
            for calls in (self._calls, *self._subagent_calls.values())
            for call in calls.running(time.time(), self._screen.width)
        ]
        return [*running, ("", self._own_output)]

    def _shortened(self, excerpt: Excerpt) -> Text:
        if excerpt.whole:
            self._expandable.append(excerpt)
        return excerpt.short

    def _print_all(self, pieces: Iterable[Text | Excerpt]) -> None:
        """Print each piece, in full if it was being watched at full height."""
        for piece in pieces:
            if isinstance(piece, Text):
                self.print(piece)
            elif self._is_tall and piece.whole:
                self.print(piece.whole())
            elif piece.short:
                self.print(self._shortened(piece))
        self._is_tall &= any(output for _, output in self._running())

    def _on_delta(self, delta: Delta) -> None:
        if delta.kind == "reasoning":
            self._reasoning += delta.text
            return
        self._end_reasoning()
        if delta.kind == "text":
            self._streamed = True
            self.doing = "Writing"
            for block in self._stream.feed(delta.text):
                self.prose(block)
        else:
            self.doing = f"Preparing {one_line(delta.text, 30)}"

    def _end_reasoning(self) -> None:
        reasoning, self._reasoning = self._reasoning, ""
        if reasoning.strip():
            seconds = time.monotonic() - self._requested_at
            self._print_all([excerpts.reasoning_excerpt(reasoning, seconds, self._screen.width)])

    def _on_reply_end(self, event: events.Replied | events.RequestFailed) -> None:
        self._end_reasoning()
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
            case ToolOutput():
                calls.update(event)
            case events.ToolFinished():
                with_diff = event.result.call_id not in self.previewed
                self.previewed.discard(event.result.call_id)
                self._print_all(calls.finish(event, self._screen.width, with_diff=with_diff))
