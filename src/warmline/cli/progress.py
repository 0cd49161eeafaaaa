"""Shows a headless run: as JSON lines, or as progress on standard error and then the answer."""

import sys

import click
import msgspec

from warmline.agent.result import Result
from warmline.cli.countdown import Countdown
from warmline.session import events
from warmline.session.live import AnyEvent, Notice, Retrying, SubagentEvent, ToolOutput
from warmline.terminal.ledger import format_ledger
from warmline.text import dollars, one_line, printable
from warmline.tools.display import cause_of
from warmline.wire.messages import AssistantTurn
from warmline.wire.usage import Usage


class JsonLines:
    def show(self, event: AnyEvent | Result) -> None:
        if isinstance(event, Notice) and event.level == "warning":
            _warn(event.text)
        if not _is_live_output(event):
            click.echo(msgspec.json.encode(event))

    def finish(self, result: Result) -> None:
        self.show(result)


class Progress:
    def __init__(self, *, simulated: bool = False) -> None:
        self._simulated = simulated
        self._countdown = Countdown()
        self._last_lines: dict[str, str] = {}
        """The last line of each running command, which says how one that failed ended."""

    def show(self, event: AnyEvent, indent: str = "") -> None:
        self._countdown.stop()
        match event:
            case Retrying() if sys.stderr.isatty():
                if event.attempt == 2:
                    _warn(event.text)
                self._countdown.start(event)
            case SubagentEvent():
                self.show(event.event, f"{indent}  {event.role} │ ")
            case Notice(level="warning"):
                _warn(event.text)
            case Notice():
                _dim(indent + event.text)
            case events.Replied(purpose="step"):
                reply = AssistantTurn(event.parts)
                if reply.calls and reply.text.strip():
                    click.echo(indent + printable(reply.text.strip()), err=True)
            case events.Replied(purpose="keepalive", usage=Usage() as usage):
                _dim(f"{indent}Keep-alive: {usage.cache_read:,} tokens read from the cache.")
            case events.Summarised():
                _dim(f"{indent}Wrote a checkpoint.")
            case events.ToolStarted():
                _dim(f"{indent}▸ {event.name} {one_line(event.subject, 100)}")
            case ToolOutput():
                self._last_lines[event.call_id] = event.text.strip().rpartition("\n")[2]
            case events.ToolFinished():
                last_line = self._last_lines.pop(event.result.call_id, None)
                if event.result.is_error:
                    self._show_failure(event.full_text, last_line, indent)
            case events.Break(kind="fold"):
                _dim(f"{indent}{event.sentence}")
            case events.Break() if event.declared:
                price = "" if event.dollars is None else f", about {dollars(event.dollars)}"
                _dim(f"{indent}Cache break{price}: {event.reason}.")
            case events.Break():
                _warn(
                    f"Warmline broke the cache without meaning to: {event.reason}. This is a bug."
                )

    def _show_failure(self, text: str, last_line: str | None, indent: str) -> None:
        # A denial has had its warning, which says how to lift it.
        if not text.startswith("Denied: "):
            _dim(f"{indent}  ✗ {one_line(last_line or cause_of(text), 160)}")

    def finish(self, result: Result) -> None:
        self._countdown.stop()
        if result.text and result.ending in ("done", "refused", "cut_off"):
            click.echo(printable(result.text))
            sys.stdout.flush()
        if result.ledger.total.calls:
            _dim("\n" + format_ledger(result.ledger, simulated=self._simulated))
        if not self._simulated:
            _dim(f"Session {result.session}; go on with `warmline run --resume {result.session}`.")


def _is_live_output(event: AnyEvent | Result) -> bool:
    """The call's result holds the same text, so scripts are not sent it many times over."""
    if isinstance(event, SubagentEvent):
        return _is_live_output(event.event)
    return isinstance(event, ToolOutput)


def _dim(text: str) -> None:
    click.secho(printable(text), dim=True, err=True)


def _warn(text: str) -> None:
    click.secho(printable(f"warning: {text}"), fg="yellow", err=True)
