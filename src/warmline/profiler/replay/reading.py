"""Reads timing streams from a trace file, from Warmline's session logs, or from folders of them."""

import codecs
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from warmline.cache.waits import WaitKind
from warmline.errors import InputError
from warmline.profiler.replay.streams import Step, Stream
from warmline.session.events import LoggedEvent, Replied, RequestSent, ToolStarted
from warmline.session.log import read_log
from warmline.wire.messages import ToolCall

_TRACE_FILE = "requests.jsonl"
_Tokens = Annotated[int, Meta(ge=0, le=10**9)]
_WAIT_AFTER_STOP: dict[str | None, WaitKind] = {"tool_use": "tool", "end_turn": "user"}
_WAIT_FOR_TOOL: dict[str, WaitKind] = {"agent": "subagent", "job": "job"}


class _Row(Struct):
    trace: int
    t: Annotated[float, Meta(ge=-1e15, le=1e15)]
    input: _Tokens
    shared_prev: _Tokens
    stream: Annotated[str, Meta(min_length=1)] = "main"
    stop: str | None = None


def read_streams(path: Path) -> list[Stream]:
    try:
        if (path / _TRACE_FILE).is_file():
            streams = _read_trace(path / _TRACE_FILE)
        elif path.is_dir():
            streams = _read_sessions(sorted(filter(_is_session, path.rglob("*.jsonl"))))
        else:
            streams = _read_sessions([path]) if _is_session(path) else _read_trace(path)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if not streams:
        raise InputError(
            f"{path} holds no requests to replay. Give a {_TRACE_FILE}, a Warmline session log "
            "with token counts, or a folder with either."
        )
    return streams


def _is_session(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        first = file.readline().removeprefix(codecs.BOM_UTF8)
    try:
        # Other agents' logs may start with the same type, but they have no `format`.
        return {"format", "type"} <= msgspec.json.decode(first, type=dict).keys()
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False


def _read_trace(path: Path) -> list[Stream]:
    decode = msgspec.json.Decoder(_Row, strict=False).decode
    grouped: defaultdict[tuple[int, str], list[_Row]] = defaultdict(list)
    lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                row = decode(line)
                grouped[row.trace, row.stream.strip().lower()].append(row)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(
                f"{path}, line {number} is not a request of a timing trace ({error}). Each line "
                "must be UTF-8 JSON with `trace`, `t`, `input` and `shared_prev`."
            ) from error
    return [
        Stream(_trace_steps(rows), trace, "main" if name == "main" else "subagent", name != "main")
        for (trace, name), rows in sorted(grouped.items())
    ]


def _trace_steps(rows: list[_Row]) -> tuple[Step, ...]:
    steps = []
    before = 0
    for row in sorted(rows, key=lambda row: row.t):
        # With no stop reason, all that the agent is known to have waited for is the reply.
        kind = _WAIT_AFTER_STOP.get(row.stop, "reply")
        steps.append(Step(row.t, row.input, min(row.shared_prev, before, row.input), kind))
        before = row.input
    return tuple(steps)


def _read_sessions(paths: Sequence[Path]) -> list[Stream]:
    """A session, its forks and its subagents are one trace."""
    sessions = []
    for path in paths:
        header, events = read_log(path)
        steps = _session_steps(events[header.inherited :])
        sessions.append((header, steps, path.parent.name == "subagents"))
    sessions.sort(key=lambda session: session[0].created)
    traces: dict[str | None, int] = {}
    streams = []
    for header, steps, subagent in sessions:
        traces[header.id] = traces.get(header.parent, len(set(traces.values())))
        if steps:
            streams.append(Stream(steps, traces[header.id], header.role, subagent))
    return streams


def _session_steps(events: Sequence[LoggedEvent]) -> tuple[Step, ...]:
    """The keep-alives and checkpoints that were sent are left out: each policy sends its own."""
    steps: list[Step] = []
    started, blocks, extends = 0.0, 0, False
    for event in events:
        match event:
            case RequestSent(purpose="step"):
                started = event.at
                extends = extends and event.kept >= blocks
                blocks = event.kept + len(event.digests)
            case Replied(purpose="step", usage=usage) if usage and usage.prompt:
                before = steps[-1] if steps else Step(started, 0, 0, "user")
                # After a break, what the server read is the only measure of what was shared.
                shared = min(usage.prompt if extends else usage.cache_read, before.tokens)
                calls = any(isinstance(part, ToolCall) for part in event.parts)
                at = max(started, before.at)
                steps.append(Step(at, usage.prompt, shared, "tool" if calls else "user"))
                extends = True
            case ToolStarted(name=name) if steps and name in _WAIT_FOR_TOOL:
                steps[-1] = replace(steps[-1], then=_WAIT_FOR_TOOL[name])
    return tuple(steps)
