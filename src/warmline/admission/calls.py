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
# Where a program's name can stand. Not after a `|`, where it filters what another program said.
_WRAPPER = r"do|then|else|sudo|time|env|timeout \S{1,9}|xargs[^|;\n]{0,40}?|\w{1,40}=\S{0,200}"
_START = (
    rf"(?:^|&&|\|\||[;({{`\n]|\b(?:{_WRAPPER}) |-exec |-l?c ['\"])[ \t]{{0,40}}(?:(?:/usr)?/bin/)?"
)
_GIT = r"git (?:-[Cc] \S+ |--no-pager )*"
_PRINTS_FILES = lazy_pattern(
    rf"{_START}(?:[bz]?cat|tac|less|more|sed|nl|head|tail|cut|sort|awk|[jy]q|diff|gh pr diff|{_GIT}"
    r"(?:diff|show|blame|cat-file|stash show|log[^|;&\n]{0,200} (?:-p|--patch)))(?![\w.-])"
)
_SEARCHES = lazy_pattern(rf"{_START}(?:rg|[ef]?grep|{_GIT}grep)\b")
_NUMBERS_LINES = lazy_pattern(r"\b(?:nl|F?NR|cat (?:-[a-zA-Z]{0,3}[nb]|--number))\b")


def arguments_of(call: ToolCall) -> Json:
    return _decoded(call.arguments)


def output_kind(call: ToolCall) -> OutputKind:
    if call.name != "shell":
        return _KINDS.get(call.name, "exact")
    if _PRINTS_FILES.search(command := _command(call)):
        return "files"
    return "matches" if _SEARCHES.search(command) else "messages"


def numbers_lines(call: ToolCall) -> bool:
    """Whether a number before a line is its place in a file, and not a table's first column."""
    is_file_tool = call.name in ("read", "edit", "write")
    return is_file_tool or _NUMBERS_LINES.search(_command(call)) is not None


def repeats(call: ToolCall, earlier: ToolCall) -> bool:
    """An edit cannot be made twice, so running its `then` command again counts as a repeat."""
    if (earlier.name, call.name) == ("edit", "shell"):
        return arguments_of(earlier).get("then") == _command(call)
    return (earlier.name, arguments_of(earlier)) == (call.name, arguments_of(call))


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


def _command(call: ToolCall) -> str:
    return str(arguments_of(call).get("command", ""))


@lru_cache(64)
def _decoded(arguments: str) -> Json:
    decoded: Json = msgspec.json.decode(arguments)
    return decoded
