"""Reads the neutral format of the public sessions: one xz-compressed JSONL file each."""

import lzma
import re
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from warmline.cache.model_names import resolve_model
from warmline.cache.waits import WaitKind
from warmline.errors import InputError
from warmline.profiler.replay.content.recording import Input, RecordedCall, RecordedStep, Recording
from warmline.profiler.transcripts.calls import BilledCall, Cause, Thread, awaited_tool
from warmline.profiler.transcripts.source import MOST_BYTES
from warmline.text import without_bom
from warmline.wire.messages import Json
from warmline.wire.usage import Usage

AGENT = "neutral"
SUFFIX = ".jsonl.xz"
# The format does not name the workspace. It is taken to lie at most three folders below a home.
_PROJECT_FOLDER = re.compile(r"/(?:Users|home)/[^/]+(?:/[^/.][^/]*(?=/)){1,3}")
_DAY = 86_400

_Size = Annotated[int, Meta(ge=0, le=10**8)]


class _Event(Struct):
    type: str
    t: Annotated[float, Meta(ge=-1e10, le=1e10)] = 0
    id: int | str = ""
    text: str = ""
    chars: _Size = 0
    images: Annotated[int, Meta(ge=0, le=10_000)] = 0
    model: str | None = None
    reasoning: str = ""
    reasoning_hidden: bool = False
    usage: dict[str, _Size] = {}
    tool: str = ""
    args: Json = {}
    error: bool = False
    first_line: int = 1


_decode = msgspec.json.Decoder(_Event, strict=False).decode_lines


def read_recording(path: Path) -> Recording:
    try:
        steps = _steps(_events(path))
    except LookupError as error:
        raise _not_a_session(path, "a tool's call or result belongs to no reply") from error
    return Recording(path.name.removesuffix(SUFFIX), _workspace(steps), steps)


def read_calls(path: Path) -> list[BilledCall]:
    """The format has no dates, so each session starts today, and has today's prices."""
    thread = Thread(AGENT, "", path.name.removesuffix(SUFFIX))
    today = time.time() // _DAY * _DAY
    calls = []
    awaited: WaitKind | None = None
    change = None
    for event in _events(path):
        match event.type:
            case "user":
                awaited = "user"
            case "tool_call":
                awaited = awaited_tool(event.tool)
            case "compaction":
                change = Cause("compaction", "compacted")
            case "assistant":
                parts = ("input", "cache_write", "cache_read", "output")
                uncached, written, read, output = (event.usage.get(part, 0) for part in parts)
                usage, model = Usage(uncached, written, read, output), resolve_model(event.model)
                calls.append(BilledCall("", today + event.t, thread, model, usage))
                calls[-1].awaited, calls[-1].change = awaited, change
                awaited = change = None
    return calls


def _events(path: Path) -> list[_Event]:
    try:
        with lzma.open(path) as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise InputError(f"{path} holds more than {MOST_BYTES >> 20} MB.")
        return _decode(without_bom(content))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from error
    except (lzma.LZMAError, EOFError, ValueError, RecursionError) as error:
        raise _not_a_session(path, str(error)) from error


def _not_a_session(path: Path, reason: str) -> InputError:
    return InputError(f"{path} is not a session in the neutral format: {reason}.")


def _steps(events: list[_Event]) -> list[RecordedStep]:
    steps: list[RecordedStep] = []
    calls: dict[int | str, RecordedCall] = {}
    coming = RecordedStep(at=0)
    for event in events:
        match event.type:
            case "assistant":
                steps.append(_answered(coming, event))
                coming = RecordedStep(at=event.t)
            case "tool_call":
                calls[event.id] = RecordedCall(event.tool, event.args)
                steps[-1].calls.append(calls[event.id])
            case "tool_result":
                call = calls[event.id]
                call.result, call.is_error = event.text, event.error
                call.images, call.first_line = event.images, event.first_line
            case "user" | "note":
                coming.inputs.append(Input(event.text, event.chars, event.images))
            case "compaction":
                coming.summary, coming.inputs = event.text, []
        if event.type not in ("session", "tool_call"):
            coming.at = event.t
    return steps


def _answered(step: RecordedStep, reply: _Event) -> RecordedStep:
    usage = reply.usage
    return msgspec.structs.replace(
        step,
        model=reply.model or "",
        text=reply.text,
        reasoning=reply.reasoning,
        reasoning_tokens=usage.get("reasoning"),
        hides_reasoning=reply.reasoning_hidden,
        billed_prompt=sum(usage.get(part, 0) for part in ("input", "cache_read", "cache_write")),
        billed_output=usage.get("output", 0),
    )


def _workspace(steps: list[RecordedStep]) -> str:
    arguments = [call.arguments for step in steps for call in step.calls]
    paths = [f"{each['workdir']}/" if "workdir" in each else each.get("path") for each in arguments]
    folders = Counter(match[0] for path in paths if (match := _PROJECT_FOLDER.match(str(path))))
    return folders.most_common(1)[0][0] if folders else ""
