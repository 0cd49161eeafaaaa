"""Sets or removes one value in a settings file, and leaves the rest of its text as it was.

KV cache effect: none. This only edits text.
"""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any, Protocol

from warmline.errors import InputError
from warmline.profiler.tune.settings import Value
from warmline.profiler.tune.syntax import json_text, shell_text, toml_text, yaml_text
from warmline.wire.messages import Json

_BOM = "\ufeff"


class Syntax(Protocol):
    """Works on text with no byte order mark. Raises `ValueError` for text that is not valid."""

    def parse(self, text: str) -> Any: ...
    def put(self, text: str, keys: Sequence[str], value: Value, newline: str) -> str: ...
    def remove(self, text: str, keys: Sequence[str]) -> str: ...


def value_in(path: PurePath, text: str, keys: Sequence[str]) -> object:
    found: object = _parse(path, text)
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found


def edited(path: PurePath, text: str, keys: Sequence[str], value: Value | None) -> str:
    """None removes a value that is there. The result is read again, to prove it means no more."""
    syntax, body = _syntax_of(path), text.removeprefix(_BOM)
    before = _parse(path, text)
    try:
        expected = _with(before, keys, value)
        if value is None:
            result = syntax.remove(body, keys)
        else:
            result = syntax.put(body, keys, value, "\r\n" if "\r\n" in body else "\n")
        if dict(_leaves(syntax.parse(result))) != dict(_leaves(expected)):
            raise ValueError("the edit would change other settings too")
    except (ValueError, RecursionError) as error:
        name = ".".join(keys)
        raise InputError(f"Cannot edit {name} in {path}: {error}. Change it by hand.") from error
    return text.removesuffix(body) + result


def _syntax_of(path: PurePath) -> Syntax:
    syntaxes: dict[str, Syntax] = {
        ".json": json_text,
        ".toml": toml_text,
        ".yml": yaml_text,
        ".yaml": yaml_text,
        ".fish": shell_text.FISH,
    }
    return syntaxes.get(path.suffix, shell_text.POSIX)


def _parse(path: PurePath, text: str) -> Json:
    try:
        table = _syntax_of(path).parse(text.removeprefix(_BOM))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid: {error}. Fix it first.") from error
    if not isinstance(table, dict | None):
        raise InputError(f"{path} does not hold a table of settings. Fix it first.")
    return table or {}


def _with(table: object, keys: Sequence[str], value: Value | None) -> Json:
    if not isinstance(table, dict | None):
        raise ValueError("what should hold it is not a table")
    result = dict(table or {})
    result[keys[0]] = _with(result.get(keys[0]), keys[1:], value) if keys[1:] else value
    return result


def _leaves(data: object, *keys: object) -> Iterator[tuple[object, object]]:
    """Each value under its path. A table that holds nothing means nothing."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _leaves(value, *keys, key)
    elif data is not None:
        yield keys, data
