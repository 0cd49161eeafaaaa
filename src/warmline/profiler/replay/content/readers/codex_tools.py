"""Codex's tool calls and results, without the script and the headers that it wraps them in."""

import re

import msgspec
from msgspec import Struct

from warmline.profiler.replay.content.readers.blocks import Content, blocks_in, images_in
from warmline.profiler.replay.content.readers.tools import recorded_call
from warmline.profiler.replay.content.recording import RecordedCall

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`"""
_STRINGS = re.compile(_STRING, re.DOTALL)
_SUM = rf"(?:{_STRING})(?:\s*\+\s*(?:{_STRING}))*+"
_SUMS = re.compile(_SUM, re.DOTALL)
_COMMAND = re.compile(rf"""\bcmd["']?\s*:\s*({_SUM})""", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "u": "\\u"}
_OPENS_PATCH, _CLOSES_PATCH = "*** Begin Patch", "*** End Patch"
_HEADER = re.compile(
    r"(?:(?:Command:|Chunk ID:|Exit code:|Wall time|Process |Script |Original token count:"
    r"|Total output lines:)[^\n]*\n)+Output:\n?"
)
_FAILED = re.compile(r"^(?:(?:Exit code:|Process exited with code) -?[1-9]|Script failed)", re.M)


class _Metadata(Struct):
    exit_code: int | None = None


class _Output(Struct):
    """A command's result, where Codex gives it as JSON."""

    output: str
    exit_code: int | None = None
    metadata: _Metadata | None = None


def call_of(name: str, arguments: object) -> RecordedCall:
    if not isinstance(arguments, str):
        return recorded_call(name, arguments or {})
    if name == "exec":
        return _script_call(arguments)
    try:
        return recorded_call(name, msgspec.json.decode(arguments))
    except (msgspec.DecodeError, RecursionError):
        return recorded_call(name, arguments)


def complete(call: RecordedCall, output: Content) -> None:
    if isinstance(output, dict):
        output = str(output.get("content", ""))
    parts = [_unwrapped(block.text) for block in blocks_in(output) if block.text]
    call.result = "\n".join(text for text, _ in parts if text)
    call.is_error, call.images = any(failed for _, failed in parts), images_in(output)


def _script_call(script: str) -> RecordedCall:
    """Newer versions call every tool from JavaScript. Its strings hold the command or patch."""
    commands = "\n".join(map(_value, _COMMAND.findall(script)))
    if _OPENS_PATCH in script:
        text = "\n".join(map(_value, _SUMS.findall(script)))
        patch = text[text.find(_OPENS_PATCH) :].rpartition(_CLOSES_PATCH)[0] + _CLOSES_PATCH
        return RecordedCall("edit", {"patch": patch} | ({"then": commands} if commands else {}))
    if commands:
        return RecordedCall("shell", {"command": commands})
    return RecordedCall("job" if "tools.write_stdin" in script else "other", {"input": script})


def _value(expression: str) -> str:
    """Of a string, or of several that are added together."""
    text = "".join(literal[1:-1] for literal in _STRINGS.findall(expression))
    return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), text)


def _unwrapped(text: str) -> tuple[str, bool]:
    """With whether the command failed."""
    if header := _HEADER.match(text):
        return text[header.end() :], _FAILED.search(header[0]) is not None
    try:
        result = msgspec.json.decode(text, type=_Output)
    except (msgspec.DecodeError, RecursionError):
        return text, False
    return result.output, bool((result.metadata or result).exit_code)
