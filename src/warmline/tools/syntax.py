"""Tells whether a change broke a file's syntax. Files are only parsed, and no program is run."""

import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from warmline.text import decode_text, one_line

if TYPE_CHECKING:
    from tree_sitter import Parser, Tree

# A larger file is generated, and Python's parser cannot be interrupted.
_MOST_BYTES = 300_000
_MOST_SECONDS = 0.5
_PIECE_BYTES = 1_024


def syntax_note(path: Path, name: str, before: bytes | None, after: bytes) -> str | None:
    """Silent where the old text had as many errors, as in a dialect that the parser lacks."""
    check = _CHECKS.get(path.suffix.lower().removeprefix("."))
    if check is None or len(after) > _MOST_BYTES:
        return None
    try:
        errors = check(decode_text(after))
        earlier = check(decode_text(before)) if before and errors else []
    except (RecursionError, MemoryError, TimeoutError):
        return None
    if len(errors) <= len(earlier):
        return None
    known = {error.partition(": ")[2] for error in earlier}
    first = next((error for error in errors if error.partition(": ")[2] not in known), errors[0])
    return f"Warning: {name} now has a syntax error: {first}"


def parse_within(seconds: float, parser: "Parser", content: bytes) -> "Tree":
    """Raises `TimeoutError`. Tree-sitter can take minutes over a small file full of errors."""
    deadline = time.thread_time() + seconds

    def piece(offset: int, _: object) -> bytes:
        """An early end of the input stops the parser. Other threads also get their turn here."""
        return content[offset : offset + _PIECE_BYTES] if time.thread_time() < deadline else b""

    tree = parser.parse(piece)
    if time.thread_time() >= deadline:
        raise TimeoutError
    return tree


def _python(text: str) -> list[str]:
    import ast
    import warnings

    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except (SyntaxError, ValueError) as error:
        version = ".".join(map(str, sys.version_info[:2]))
        line, message = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        return [f"line {line}: {message} (for Python {version})"]
    return []


def _json(text: str) -> list[str]:
    import json

    return _raised(json.loads, text, ValueError)


def _toml(text: str) -> list[str]:
    import tomllib

    return _raised(tomllib.loads, text, ValueError)


def _yaml(text: str) -> list[str]:
    import yaml

    # Events only, so that no tag is looked up and no alias is expanded.
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return _raised(lambda text: list(yaml.parse(text, loader)), text, yaml.YAMLError)


def _xml(text: str) -> list[str]:
    from xml.parsers import expat

    return _raised(lambda text: expat.ParserCreate().Parse(text, True), text, expat.ExpatError)


def _raised(parse: Callable[[str], object], text: str, kind: type[Exception]) -> list[str]:
    try:
        parse(text)
    except kind as error:
        return [one_line(str(error).replace('in "<unicode string>", ', "at "), 200)]
    return []


def _tree_sitter(package: str, text: str, function: str = "language") -> list[str]:
    from tree_sitter import Language, Parser

    language = Language(getattr(import_module(f"tree_sitter_{package}"), function)())
    content = text.encode()
    errors = []
    waiting = [parse_within(_MOST_SECONDS, Parser(language), content).root_node]
    while waiting:
        node = waiting.pop()
        if inner := [child for child in node.children if child.has_error or child.is_missing]:
            waiting += reversed(inner)
        elif node.is_missing:
            errors.append(f"line {node.start_point[0] + 1}: missing `{node.type}`")
        elif node.has_error:
            start = decode_text(content[node.start_byte : node.end_byte][:200])
            errors.append(f"line {node.start_point[0] + 1}: cannot parse `{one_line(start, 60)}`")
    return errors


_BY_SUFFIXES: dict[str, Callable[[str], list[str]]] = {
    "py pyi": _python,
    "json ipynb": _json,
    "toml": _toml,
    "yaml yml": _yaml,
    "xml svg": _xml,
    "js jsx mjs cjs": partial(_tree_sitter, "javascript"),
    "ts mts cts": partial(_tree_sitter, "typescript", function="language_typescript"),
    "tsx": partial(_tree_sitter, "typescript", function="language_tsx"),
    "go": partial(_tree_sitter, "go"),
    "rs": partial(_tree_sitter, "rust"),
    "java": partial(_tree_sitter, "java"),
    "c": partial(_tree_sitter, "c"),
    "h cc cpp cxx hh hpp": partial(_tree_sitter, "cpp"),
    "sh bash": partial(_tree_sitter, "bash"),
}
_CHECKS = {suffix: check for names, check in _BY_SUFFIXES.items() for suffix in names.split()}
