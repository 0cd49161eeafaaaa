"""The task file: one JSON object a line."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from warmline.errors import InputError
from warmline.text import ENCODING, one_line
from warmline.tools.shell import why_unrunnable

_MOST_BYTES = 200_000_000
_MOST_PROBLEMS_SHOWN = 10
_EXAMPLE = '{"id": "fix-tax", "prompt": "Make test_tax pass."}'
# Fit for a folder and for a git branch, on any system.
_NAME = re.compile(r"(?!.*\.\.)(?!.*\.(lock)?$)[A-Za-z0-9][\w.-]{0,79}", re.ASCII)


class Task(Struct, frozen=True):
    id: str
    prompt: str
    role: str = "headless"
    accept: str = ""
    """A shell command. The result is accepted if it exits with 0."""
    accept_timeout: Annotated[float, Meta(gt=0, le=86400)] = 600


def check_name(name: str, what: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{what} {one_line(name)!r} cannot name a branch. Use up to 80 of A-Z, a-z, 0-9, _, - "
            "and single dots; begin with a letter or digit, and do not end with a dot or .lock."
        )


def read_tasks(
    path: Path, check_role: Callable[[str], None], warn: Callable[[str], None]
) -> dict[int, Task]:
    """By line. Every faulty line is named at once."""
    tasks: dict[int, Task] = {}
    lines_by_id: dict[str, int] = {}
    ignored: set[str] = set()
    problems = []
    text = read_text(path)
    if text.lstrip().startswith("["):
        raise InputError(f"{path}, line 1: This is a JSON array. Write one task a line instead.")
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    for number, line in enumerate(text.split("\n"), start=1):
        # Files that were joined keep a byte order mark each.
        if not (line := line.removeprefix("\ufeff").strip()):
            continue
        try:
            task = tasks[number] = _parse(line, ignored)
            check_role(task.role)
            # Ids that differ only in case would be one folder on macOS.
            if (first := lines_by_id.setdefault(task.id.lower(), number)) != number:
                raise InputError(f"The id {task.id!r} is already used on line {first}.")
        except InputError as error:
            problems.append(f"{path}, line {number}: {error}")
    if problems:
        more = len(problems) - _MOST_PROBLEMS_SHOWN
        rest = [f"And {more:,} more."] if more > 0 else []
        raise InputError("\n".join(problems[:_MOST_PROBLEMS_SHOWN] + rest))
    if not tasks:
        raise InputError(f"{path} holds no task. Write one a line, such as {_EXAMPLE}")
    if ignored:
        warn(f"Ignored fields in {path}: {one_line(', '.join(sorted(ignored)), 200)}.")
    return tasks


def read_text(path: Path) -> str:
    try:
        with path.open(encoding=ENCODING) as file:
            text = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if len(text) > _MOST_BYTES:
        raise InputError(f"{path} is over {_MOST_BYTES:,} characters. Split it.")
    return text


def _parse(line: str, ignored: set[str]) -> Task:
    try:
        fields = msgspec.json.decode(line)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{error}. Write one whole task a line, such as {_EXAMPLE}") from error
    if not isinstance(fields, dict):
        raise InputError(f"This is not a JSON object. Write one task a line, such as {_EXAMPLE}")
    absent = [name for name in Task.__struct_fields__ if name not in fields]
    for name in sorted(fields.keys() - set(Task.__struct_fields__)):
        # Passing over a mistyped `accept` would count every result as a success.
        if close := get_close_matches(name.lower(), absent, n=1, cutoff=0.7):
            raise InputError(f"There is no field `{name}`. Did you mean `{close[0]}`?")
        ignored.add(name)
    given = {name: value for name, value in fields.items() if value not in (None, "")}
    if type(given.get("id")) is int:
        given["id"] = str(given["id"])
    for name in ("id", "prompt"):
        if not str(given.get(name, "")).strip():
            raise InputError(f"The task has no `{name}`.")
    try:
        task = msgspec.convert(given, Task, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}.".replace("`$.", "`")) from error
    check_name(task.id, "The id")
    if fault := why_unrunnable(task.accept):
        raise InputError(f"`accept`: {fault}")
    return msgspec.structs.replace(task, accept=task.accept.strip())
