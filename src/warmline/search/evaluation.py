"""Scoring search on labelled queries."""

from collections.abc import Collection, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from warmline.errors import InputError
from warmline.search.index import Index
from warmline.search.store import Document
from warmline.text import ENCODING

_CUTOFF = 5
_Row = TypeVar("_Row")


class _Tool(Struct, frozen=True):
    name: str
    description: str | None
    input_schema: dict[str, Any] | None = None


class Query(Struct, frozen=True):
    query: str
    relevant: list[str]
    groups: list[list[str]] | None = None
    """Each is one needed tool, and any member counts."""
    steps: list[str] | None = None

    @property
    def needs(self) -> list[list[str]]:
        return self.groups or [[name] for name in dict.fromkeys(self.relevant)]


class Score(Struct, frozen=True):
    entries: int
    queries: int
    embeddings: str | None
    recall_at_5: float
    recall_at_5_by_step: float | None
    """With one search for each step, the results interleaved. None where no query has steps."""


def read_tools(path: Path) -> list[Document]:
    """Read tools as the documents that the agent's catalog would index."""
    return [
        Document(
            tool.name,
            "tool",
            f"{tool.name}: {tool.description or ''}",
            msgspec.json.encode(tool.input_schema or {}).decode(),
        )
        for tool in _read_lines(path, _Tool).values()
    ]


def read_queries(path: Path) -> list[Query]:
    queries = _read_lines(path, Query)
    for number, query in queries.items():
        if not query.needs:
            raise InputError(f"{path}, line {number}: `relevant` names no tool.")
    return list(queries.values())


def unknown_names(queries: Sequence[Query], tools: Sequence[Document]) -> list[str]:
    labelled = {name for query in queries for need in query.needs for name in need}
    return sorted(labelled - {tool.name for tool in tools})


def evaluate(index: Index, queries: Sequence[Query]) -> Score:
    def recall(query: Query, searches: Sequence[str]) -> float:
        results = [index.search(search, _CUTOFF) for search in searches]
        interleaved = (found.name for rank in zip_longest(*results) for found in rank if found)
        shown = set(list(dict.fromkeys(interleaved))[:_CUTOFF])
        return _mean([not shown.isdisjoint(need) for need in query.needs])

    whole = _mean([recall(query, [query.query]) for query in queries])
    by_step = None
    if any(query.steps for query in queries):
        by_step = _mean([recall(query, query.steps or [query.query]) for query in queries])
    return Score(len(index.documents()), len(queries), index.model, whole, by_step)


def _mean(values: Collection[float]) -> float:
    return sum(values) / len(values)


def _read_lines(path: Path, kind: type[_Row]) -> dict[int, _Row]:
    try:
        lines = path.read_text(ENCODING).split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    rows = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            rows[number] = msgspec.json.decode(line, type=kind)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(
                f"{path}, line {number}: {error}. Expected one JSON object a line."
            ) from error
    if not rows:
        raise InputError(f"{path} is empty.")
    return rows
