"""What admission needs to know of a call: its arguments, a title, and the kind of its output."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, TypeAlias

import msgspec

from warmline.patterns import lazy_pattern
from warmline.text import one_line
from warmline.wire.messages import Json, ToolCall

OutputKind: TypeAlias = Literal["exact", "files", "matches", "messages"]
"""What a result holds: text to leave alone, files that a command printed, the lines that a search
found, or what a program said."""

_KINDS: dict[str, OutputKind] = {"grep": "matches", "glob": "matches", "job": "messages"}
_SUBJECTS = ("command", "pattern", "path", "name", "query", "task")
# Only at the start of a pipeline: after a `|`, these filter what another program said.
_START = r"(?:^|&&|\|\||[;(\n])[ \t]{0,9}"
_GIT = r"git (?:-C \S+ |--no-pager )*"
_PRINTS_FILES = lazy_pattern(
    rf"{_START}(?:cat|sed|nl|head|tail|awk|jq|diff|gh pr diff|{_GIT}(?:diff|show|blame))\b"
)
_SEARCHES = lazy_pattern(rf"{_START}(?:rg|e?grep|{_GIT}grep)\b")


def arguments_of(call: ToolCall) -> Json:
    return _decoded(call.arguments)


def output_kind(call: ToolCall) -> OutputKind:
    if call.name != "shell":
        return _KINDS.get(call.name, "exact")
    command = str(arguments_of(call).get("command", ""))
    if _PRINTS_FILES.search(command):
        return "files"
    return "matches" if _SEARCHES.search(command) else "messages"


def title(call: ToolCall, workspace: str, width: int) -> str:
    """The tool and what it was called on, such as `read src/app.py`."""
    arguments = arguments_of(call)
    subjects = (str(arguments[name]) for name in _SUBJECTS if name in arguments)
    subject = next(subjects, None) or " ".join(dict.fromkeys(strings_in(arguments, "path")))
    subject = (subject or " ".join(strings_in(arguments))).replace(f"{workspace}/", "")
    return one_line(f"{call.name} {subject}", width)


def written_texts(call: ToolCall) -> list[str]:
    """What a call puts into files."""
    if call.name not in ("edit", "write"):
        return []
    return list(strings_in(arguments_of(call), "content", "new"))


def strings_in(value: object, *names: str) -> Iterator[str]:
    """Every string in some JSON, or only those under these names."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if not isinstance(inner, str):
                yield from strings_in(inner, *names)
            elif not names or name in names:
                yield inner
    elif isinstance(value, list):
        for inner in value:
            yield from strings_in(inner, *names)
    elif isinstance(value, str) and not names:
        yield value


@lru_cache(64)
def _decoded(arguments: str) -> Json:
    decoded: Json = msgspec.json.decode(arguments)
    return decoded
