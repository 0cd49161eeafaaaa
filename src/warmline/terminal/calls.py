"""Tool calls: a live line while one runs, and a line with its diff or output when it has ended."""

from collections.abc import Iterator

from msgspec import Struct
from rich.text import Text

from warmline.session.events import ToolFinished, ToolStarted
from warmline.terminal import painting
from warmline.text import duration, one_line, plural
from warmline.tools.display import cause_of, subject_of
from warmline.tools.traits import traits_of
from warmline.wire.messages import ToolCall

_DIFF_LINES = 24
_OUTPUT_LINES = 4


class _Call(Struct):
    name: str
    subject: str
    started: float | None = None


class Calls:
    """Those of one agent. `role` is given for a subagent."""

    def __init__(self, role: str | None = None) -> None:
        self._prefix = f"{role} │ " if role else ""
        self._open: dict[str, _Call] = {}

    def announce(self, call: ToolCall) -> None:
        self._open[call.id] = _Call(call.name, subject_of(call))

    def start(self, event: ToolStarted) -> None:
        self._open[event.call_id] = _Call(event.name, event.subject, event.at)

    def running(self, now: float, width: int) -> Iterator[str]:
        for call in self._open.values():
            if call.started is not None:
                doing = one_line(f"{self._prefix}{call.name} {call.subject}", max(width - 12, 10))
                yield f"▸ {doing} · {duration(max(now - call.started, 0))}"

    def finish(self, event: ToolFinished, width: int, *, with_diff: bool) -> Iterator[Text]:
        call = self._open.pop(event.result.call_id, None)
        # What a subagent reads is its own affair. What it does is the user's too.
        if call is None or (self._prefix and traits_of(call.name).read_only):
            return
        yield self._headline(call, event, width)
        result = event.result
        if event.diff and with_diff:
            yield painting.edit(event.diff, _DIFF_LINES)
        elif result.is_error and not _is_output(call, result.text):
            yield painting.plain(f"  {one_line(cause_of(result.text), 2 * width)}", "dim")
        elif call.name == "shell" and not event.job:
            yield from _last_lines(result.text, width)

    def _headline(self, call: _Call, event: ToolFinished, width: int) -> Text:
        mark = ("✗ ", "red") if event.result.is_error else ("▸ " if event.job else "✓ ", "green")
        took = "not run" if call.started is None else _elapsed(event.at - call.started)
        ending = " · in the background" if event.job else f" · {took}"
        start = Text.assemble(
            mark, painting.plain(self._prefix, "dim"), painting.plain(one_line(call.name), "bold")
        )
        subject = one_line(call.subject, max(width - len(start) - len(ending) - 2, 10))
        return Text.assemble(start, f" {subject}".rstrip(), (ending, "dim"))


def _elapsed(seconds: float) -> str:
    return f"{max(seconds * 1000, 1):.0f}ms" if seconds < 1 else duration(seconds)


def _is_output(call: _Call, text: str) -> bool:
    """A command that ran and failed ends with how, as in "[exit code 1]"."""
    return call.name == "shell" and call.started is not None and text.rstrip().endswith("]")


def _last_lines(output: str, width: int) -> Iterator[Text]:
    # Blank lines and rulers would use up the few that are shown.
    lines = [line for line in output.split("\n") if line.strip("-= \t\r")]
    if (hidden := len(lines) - _OUTPUT_LINES) > 0:
        yield Text(f"  … {plural(hidden, 'earlier line')}", "dim")
    for line in lines[-_OUTPUT_LINES:]:
        yield painting.plain(f"  {one_line(line, width - 3)}", "dim")
