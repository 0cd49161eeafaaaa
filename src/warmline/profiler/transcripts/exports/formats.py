"""Finds which format of `formats.toml` an export has."""

import pkgutil
import tomllib
from collections.abc import Mapping
from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from warmline.errors import InputError
from warmline.profiler.transcripts.exports.batch import Batch

_INPUT = ("prompt", "uncached")


class ExportFormat(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    source: str
    marks: list[str]
    """The columns by which it is known. "a | b" is either."""
    columns: dict[str, list[str]]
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


@cache
def _formats() -> list[ExportFormat]:
    text = (pkgutil.get_data(__package__, "formats.toml") or b"").decode()
    *vendors, own = msgspec.convert(tomllib.loads(text)["formats"], list[ExportFormat])
    shared = {field: names for field, names in own.columns.items() if field not in _INPUT}
    return [*(replace(each, columns=shared | each.columns) for each in vendors), own]


def own_format() -> ExportFormat:
    return _formats()[-1]


def format_of(batch: Batch, mapped: Mapping[str, str]) -> ExportFormat | None:
    """`mapped` names the user's columns by field. It applies where a file has all of them."""
    found = next((each for each in _formats() if _has_all(batch, each.marks)), None)
    if not mapped or missing_columns(batch, mapped):
        return found
    found = found or own_format()
    columns = dict(found.columns)
    if mapped.keys() & _INPUT:
        columns |= {"prompt": [], "uncached": [], "total": []}
    columns |= {field: [name] for field, name in mapped.items()}
    needed = ["|".join(columns[field]).replace("+", "|") for field in ("timestamp", "output")]
    return replace(found, columns=columns) if _has_all(batch, needed) else None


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
