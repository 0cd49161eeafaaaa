"""Finds which format of `formats.toml` an export has."""

import pkgutil
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from warmline.errors import InputError
from warmline.profiler.transcripts.exports import cells
from warmline.profiler.transcripts.exports.batch import Batch, Column, plain

_INPUT = ("prompt", "uncached")
_LIKE_OUTPUT = re.compile(r"(total)?(output|completion)tokens?|tokens?(out|output|completion)")
_LONGEST_PROMPT = 2_000_000
_MOST_NAMED = 30


class ExportFormat(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    source: str
    marks: list[str]
    """The columns by which it is known. "a | b" is either."""
    columns: dict[str, list[str]] = {}
    """For each of the audit's fields, the columns that may hold it."""
    agent: str = "gateway"
    sums: bool = False
    """A row sums the calls of a period."""
    strict: bool = False
    """Written by the user, who can mend a row that a vendor's export would have to be read with."""
    invents_sessions: bool = False
    """A call that names no session is given one of its own."""
    zero_is_unpriced: bool = False
    """A model that the gateway has no price for is recorded as free."""
    only: dict[str, list[str]] = {}
    unless: dict[str, list[str]] = {}
    """Values of a column, in lower case, that tell calls from other rows."""
    included: list[str] = []
    """Columns that look like tokens or money, and that other columns already account for."""
    also_within: str = ""
    """A column that may hold each whole row, as JSON."""
    instead: str = ""
    """Of a file that cannot be audited: what to export in its place."""


@cache
def _formats() -> list[ExportFormat]:
    text = (pkgutil.get_data(__package__, "formats.toml") or b"").decode()
    *vendors, own = msgspec.convert(tomllib.loads(text)["formats"], list[ExportFormat])
    shared = {field: names for field, names in own.columns.items() if field not in _INPUT}
    vendors = [replace(each, columns=shared | each.columns) for each in vendors]
    return [*vendors, *(_wrapped(each) for each in vendors if each.also_within), own]


def _wrapped(export: ExportFormat) -> ExportFormat:
    def inside(names: list[str]) -> list[str]:
        return [f"{export.also_within}.{name}" for name in names]

    columns = {field: inside(names) for field, names in export.columns.items()}
    return replace(
        export, marks=inside(export.marks), columns=columns, included=inside(export.included)
    )


def own_format() -> ExportFormat:
    return _formats()[-1]


def format_of(batch: Batch, mapped: Mapping[str, str]) -> ExportFormat | None:
    """`mapped` names the user's columns by field. It applies where a file has all of them."""
    found = next((each for each in _formats() if _has_all(batch, each.marks)), None)
    if found and found.instead:
        raise InputError(f"it is {found.name}, which the audit cannot use. Export {found.instead}")
    export = found or own_format()
    applies = bool(mapped) and not missing_columns(batch, mapped)
    if applies:
        columns = dict(export.columns)
        if mapped.keys() & _INPUT:
            columns |= {"prompt": [], "uncached": [], "total": []}
        export = replace(export, columns=columns | {field: [mapped[field]] for field in mapped})
    if found or (
        applies and _holds(batch, export, "timestamp") and _holds(batch, export, "output")
    ):
        return replace(export, sums=True) if export.strict and _has_sums(batch, export) else export
    has_output = "output" in mapped and not missing_columns(batch, {"output": mapped["output"]})
    if len(batch.names) > 3 and (
        has_output or any(map(_LIKE_OUTPUT.fullmatch, map(plain, batch.names)))
    ):
        names = ", ".join(name[:40] for name in list(batch.names)[:_MOST_NAMED])
        raise InputError(f"{_what_it_lacks(batch, export, mapped)}. Its columns are {names}")
    return None


def _what_it_lacks(batch: Batch, export: ExportFormat, mapped: Mapping[str, str]) -> str:
    if missing := missing_columns(batch, mapped):
        return f"--column names {', '.join(missing)}, which it lacks"
    needed = (["timestamp"], ["model"], _INPUT, ["output"])
    lacking = (each for each in needed if not any(_holds(batch, export, field) for field in each))
    fields = ", ".join(" or ".join(each) for each in lacking)
    return f"say with --column FIELD=COLUMN which column holds each of: {fields}"


def _has_sums(batch: Batch, export: ExportFormat) -> bool:
    """Taken for calls, sums would all pay the price of a long prompt."""
    if any(_holds(batch, export, field) for field in ("session", "id", "requests")):
        return False
    inputs = (each for field in (*_INPUT, "cache_read") for each in _columns(batch, export, field))
    with suppress(cells.CellError):
        return any((n or 0) > _LONGEST_PROMPT for each in inputs for n in cells.counts(each))
    return False


def _holds(batch: Batch, export: ExportFormat, field: str) -> bool:
    return next(_columns(batch, export, field), None) is not None


def _columns(batch: Batch, export: ExportFormat, field: str) -> Iterator[Column]:
    terms = (term.strip() for name in export.columns[field] for term in name.split("+"))
    return (column for column in map(batch.column, terms) if column is not None)


def missing_columns(batch: Batch, mapped: Mapping[str, str]) -> list[str]:
    names = (term.strip() for name in mapped.values() for term in name.split("+"))
    return [name for name in names if batch.column(name) is None]


def parse_mapping(texts: tuple[str, ...]) -> dict[str, str]:
    """From the user's FIELD=COLUMN pairs."""
    mapped = {}
    for text in texts:
        field, _, column = map(str.strip, text.partition("="))
        if field not in own_format().columns or not column:
            fields = ", ".join(own_format().columns)
            raise InputError(f"--column is {text!r}. Write FIELD=COLUMN; the fields are {fields}.")
        mapped[field] = column
    return mapped


def _has_all(batch: Batch, marks: list[str]) -> bool:
    return all(any(batch.column(name) is not None for name in mark.split("|")) for mark in marks)
