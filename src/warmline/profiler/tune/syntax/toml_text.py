"""TOML, through tomlkit, which keeps comments and layout."""

import tomllib
from collections.abc import Sequence
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from warmline.profiler.tune.settings import Value


def parse(text: str) -> Any:
    return tomllib.loads(text)


def put(text: str, keys: Sequence[str], value: Value, newline: str) -> str:
    document = tomlkit.parse(text)
    table: Any = document
    for key in keys[:-1]:
        if key not in table and not isinstance(table, InlineTable):
            # tomlkit would put a new table amid dotted keys, and capture those that follow.
            ended = text.removesuffix(newline) + 2 * newline if text else ""
            return f'{ended}[{".".join(keys[:-1])}]{newline}{keys[-1]} = "{value}"{newline}'
        table = table.setdefault(key, tomlkit.inline_table())
    table[keys[-1]] = value
    # tomlkit ends the lines that it adds with a bare newline.
    result = tomlkit.dumps(document)
    return result if newline == "\n" else result.replace(newline, "\n").replace("\n", newline)


def remove(text: str, keys: Sequence[str]) -> str:
    document = tomlkit.parse(text)
    table: Any = document
    for key in keys[:-1]:
        table = table[key]
    del table[keys[-1]]
    return tomlkit.dumps(document)
