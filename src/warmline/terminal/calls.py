"""Tool calls: live lines while one runs, and a line with its diff or output when it has ended."""

from collections.abc import Iterator

from msgspec import Struct
from rich.text import Text

from warmline.session.events import ToolFinished, ToolStarted
from warmline.session.live import ToolOutput
from warmline.terminal import painting
from warmline.terminal.excerpts import Excerpt, clipped, diff_excerpt, output_excerpt, output_lines
from warmline.text import duration, one_line
from warmline.tools.display import cause_of, subject_of, warnings_in
from warmline.tools.traits import traits_of
from warmline.wire.messages import ToolCall


class Call(Struct):
    name: str
    subject: str
    started: float | None = None
    then: str | None = None
    """The command that an edit goes on to run."""
    output: list[str] | None = None
    """None unless a command ran."""


class Calls:
    """The open calls of one agent. `role` is given for a subagent."""

    def __init__(self, role: str | None = None) -> None:
        self._prefix = f"{role} │ " if role else ""
        self._open: dict[str, Call] = {}

    def announce(self, call: ToolCall) -> None:
        self._open[call.id] = Call(call.name, subject_of(call))

    def start(self, event: ToolStarted) -> None:
        call = self._open.get(event.call_id)
        if call and call.started is not None:
            call.then = event.subject
        else:
            self._open[event.call_id] = Call(event.name, event.subject, event.at)

    def update(self, event: ToolOutput) -> None:
        if call := self._open.get(event.call_id):
            call.output = output_lines(event.text)

    def running(self, now: float, width: int) -> Iterator[tuple[str, list[str]]]:
        """Each running call's line, with its output so far."""
        for call in self._open.values():
            if call.started is not None:
                what = f"shell {call.then}" if call.then else f"{call.name} {call.subject}"
                doing = _fitted(self._prefix + what, width - 12)
                yield f"▸ {doing} · {duration(max(now - call.started, 0))}", call.output or []

    def finish(
        self, event: ToolFinished, width: int, *, with_diff: bool
    ) -> Iterator[Text | Excerpt]:
        call = self._open.pop(event.result.call_id, None)
        # What a subagent reads is its own affair. What it does is the user's too.
        if call is None or (self._prefix and traits_of(call.name).read_only):
            return
        yield self._headline(call, event, width)
        if event.diff and with_diff:
            yield diff_excerpt(f"{call.name} {call.subject}", event.diff)
        for warning in warnings_in(event.full_text) if event.diff else ():
            yield painting.plain(f"  {one_line(warning, 2 * width)}", "yellow")
        if call.then:
            yield painting.plain(f"  $ {_fitted(call.then, width - 5)}")
        if call.output is not None and not event.job:
            yield output_excerpt(call.then or call.subject, call.output, width)
        elif event.result.is_error:
            yield painting.plain(f"  {one_line(cause_of(event.full_text), 2 * width)}", "dim")

    def _headline(self, call: Call, event: ToolFinished, width: int) -> Text:
        mark = ("✗ ", "red") if event.result.is_error else ("▸ " if event.job else "✓ ", "green")
        took = "not run" if call.started is None else _elapsed(event.at - call.started)
        ending = " · in the background" if event.job else f" · {took}"
        start = Text.assemble(
            mark, painting.plain(self._prefix, "dim"), painting.plain(one_line(call.name), "bold")
        )
        subject = _fitted(call.subject, width - len(start) - len(ending) - 2)
        return Text.assemble(start, f" {subject}".rstrip(), (ending, "dim"))


def _fitted(text: str, columns: int) -> str:
    columns = max(columns, 10)
    return clipped(one_line(text, columns), columns)


def _elapsed(seconds: float) -> str:
    return f"{max(seconds * 1000, 1):.0f}ms" if seconds < 1 else duration(seconds)
