"""Reads the JSON file that `warmline lab serve` answers from."""

from pathlib import Path

import msgspec
from msgspec import Struct

from warmline.errors import InputError
from warmline.lab.script import Answer, Fault, Step
from warmline.storage import check_format
from warmline.text import ENCODING

FORMAT = 1
_MOST_BYTES = 10_000_000
_EXAMPLE = '{"steps": [{"text": "Hello"}, {"fault": {"status": 429}}]}'


class _Versioned(Struct):
    format: int = FORMAT


class _Step(Answer, frozen=True):
    fault: Fault | None = None


class _File(_Versioned, forbid_unknown_fields=True, kw_only=True):
    steps: list[_Step]


def read_script(path: Path) -> list[Step]:
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise InputError(f"{path} is over {_MOST_BYTES:,} bytes, the most that a script may be.")
    try:
        text = content.decode(ENCODING)
        check_format(path, msgspec.json.decode(text, type=_Versioned).format, FORMAT)
        steps = msgspec.json.decode(text, type=_File).steps
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InputError(
            f"{path} is not a lab script: {error}. Write UTF-8 JSON such as {_EXAMPLE}"
        ) from error
    for number, step in enumerate(steps):
        if step.fault and step != _Step(fault=step.fault):
            raise InputError(f"{path}: steps[{number}] is both a fault and a reply. Split it.")
    return [step.fault or step for step in steps]
