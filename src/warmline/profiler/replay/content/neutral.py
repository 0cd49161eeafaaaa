"""Reads the neutral format of the public sessions: one xz-compressed JSONL file each."""

import lzma
import re
from collections import Counter
from pathlib import Path

import msgspec
from msgspec import Struct

from warmline.errors import InputError
from warmline.profiler.replay.content.recording import Input, RecordedCall, RecordedStep, Recording
from warmline.text import without_bom
from warmline.wire.messages import Json

SUFFIX = ".jsonl.xz"
# The format does not name the workspace. It is taken to lie at most three folders below a home.
_PROJECT_FOLDER = re.compile(r"/(?:Users|home)/[^/]+(?:/[^/.][^/]*(?=/)){1,3}")


class _Event(Struct):
    type: str
    t: float = 0
    id: int | str = ""
    text: str = ""
    chars: int = 0
    images: int = 0
    model: str | None = None
    reasoning: str = ""
    reasoning_hidden: bool = False
    usage: dict[str, int] = {}
    tool: str = ""
    args: Json = {}
    error: bool = False
    first_line: int = 1


_decode = msgspec.json.Decoder(_Event, strict=False).decode_lines


def read_recording(path: Path) -> Recording:
    try:
        steps = _steps(_decode(without_bom(lzma.decompress(path.read_bytes()))))
    except (lzma.LZMAError, msgspec.DecodeError, LookupError) as error:
        raise InputError(f"{path} is not a session in the neutral format ({error!r}).") from error
    return Recording(path.name.removesuffix(SUFFIX), _workspace(steps), steps)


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
