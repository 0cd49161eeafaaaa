"""A gateway's export: a row a call, as JSON lines or CSV. docs/audit.md lists the columns."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from warmline.cache.model_names import resolve_model
from warmline.errors import InputError
from warmline.profiler.transcripts.calls import BilledCall, Thread
from warmline.profiler.transcripts.source import Count, Source, seconds
from warmline.text import ENCODING
from warmline.wire.messages import Json
from warmline.wire.usage import Usage

_Amount = Annotated[float, Meta(ge=0, le=1e12)] | None
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20
_COUNTS = ("prompt", "uncached", "cache_read", "cache_write", "cache_write_1h", "output")
_AMOUNTS = ("dollars", "joules")
_TOTAL = re.compile(r"(grand )?total|sum", re.IGNORECASE)
_MISSING = ("", "n/a", "na", "nan", "null", "none")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,' \xa0\u202f]\d{3})+(\.0+)?")
# The usual names in OpenAI's and Anthropic's usage objects. `input_tokens` is not among them,
# because one of them includes cached tokens in it and the other does not.
_ALIASES = {
    "time": "timestamp",
    "prompt_tokens": "prompt",
    "cached_tokens": "cache_read",
    "cache_read_input_tokens": "cache_read",
    "cache_creation_input_tokens": "cache_write",
    "completion_tokens": "output",
    "output_tokens": "output",
}


class _Row(Struct):
    timestamp: float | str
    model: str
    output: Count = None
    prompt: Count = None
    uncached: Count = None
    cache_read: Count = None
    cache_write: Count = None
    cache_write_1h: Count = None
    dollars: _Amount = None
    joules: _Amount = None
    id: str | None = None
    session: str | None = None
    role: str = "main"
    project: str = ""
    agent: str = "gateway"


def is_header(names: Iterable[str]) -> bool:
    return {"timestamp", "model", "output"} <= {_column(name) for name in names}


def read_lines(source: Source) -> Iterable[BilledCall]:
    return _calls(source, enumerate(source.records(dict), start=1), "record")


def read_csv(source: Source) -> Iterable[BilledCall]:
    with source.open() as file:
        text = io.TextIOWrapper(file, encoding=ENCODING, newline="")
        try:
            return _calls(source, _csv_rows(text), "line")
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8; save it as CSV UTF-8") from None
        except csv.Error as error:
            raise InputError(str(error)) from error


def _csv_rows(text: Iterator[str]) -> Iterator[tuple[int, Json]]:
    for above, line in enumerate(islice(text, _MOST_TITLE_LINES), start=1):
        for delimiter in _DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if is_header(header):
                rows = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
                for row in rows:
                    if any(cell.strip() for cell in row) and row != header:
                        _check_width(header, row, above + rows.line_num)
                        yield above + rows.line_num, dict(zip(header, row, strict=False))
                return
    raise InputError("no header row names the columns timestamp, model and output")


def _check_width(header: list[str], row: list[str], line: int) -> None:
    if any(cell.strip() for cell in row[len(header) :]):
        raise InputError(f"line {line} has more cells than the header; quote those with commas")


def _calls(source: Source, rows: Iterable[tuple[int, Json]], unit: str) -> list[BilledCall]:
    """A table is the user's own, so a bad row is theirs to mend and not ours to skip."""
    calls = []
    for number, cells in rows:
        try:
            values = dict(_clean(cells))
            if "model" not in values and _TOTAL.match(str(values.get("timestamp", "total"))):
                source.skip("not a call")
            else:
                row = msgspec.convert(values, _Row, strict=False)
                calls.append(_call(row, f"{source.shown}:{number}"))
        except ValueError as error:
            raise InputError(f"{unit} {number}: {error}") from error
    return sorted(calls, key=lambda call: call.at)


def _column(name: str) -> str:
    name = re.sub(r"[\s-]+", "_", name.strip().lower())
    return _ALIASES.get(name, name)


def _clean(cells: Json) -> Iterator[tuple[str, object]]:
    for name, value in cells.items():
        column = _column(name)
        text = "" if value is None else str(value).strip()
        if text.lower() in _MISSING:
            continue
        if column in _COUNTS:
            yield column, _whole_number(column, text)
        elif column in _AMOUNTS:
            yield column, _amount(column, text)
        elif column == "timestamp" and re.fullmatch(r"\d{9,}(\.\d+)?", text):
            yield column, float(text)
        else:
            yield column, text


def _whole_number(column: str, text: str) -> int:
    if _GROUPED.fullmatch(text) or re.fullmatch(r"\d+(\.0{1,2})?", text):
        return int(re.sub(r"\D", "", text.partition(".")[0]))
    raise ValueError(f"{column} is {text[:40]!r}; write a count of tokens, such as 1234")


def _amount(column: str, text: str) -> float:
    """A comma is a decimal point, except where it could be separating thousands."""
    number = text.removeprefix("$").strip()
    if re.fullmatch(r"\d*[.,]?\d+([eE][-+]?\d+)?", number) and not _GROUPED.fullmatch(number):
        return float(number.replace(",", "."))
    raise ValueError(f"{column} is {text[:40]!r}; write a plain number, such as 1234.5")


def _call(row: _Row, place: str) -> BilledCall:
    at = seconds(row.timestamp)
    if at is None:
        raise ValueError(f"timestamp is {row.timestamp!r:.40}; write it as 2026-12-01T09:30:00Z")
    read, long_writes = row.cache_read or 0, row.cache_write_1h or 0
    written = long_writes if row.cache_write is None else row.cache_write
    if row.uncached is not None:
        uncached = row.uncached
    elif row.prompt is not None:
        uncached = row.prompt - read - written
    else:
        raise ValueError(
            "give `prompt` (input with cached tokens) or `uncached` (input without them)"
        )
    if uncached < 0:
        raise ValueError("prompt is less than its cached tokens; call the column `uncached`")
    if long_writes > written:
        raise ValueError("cache_write_1h is more than cache_write, of which it is a part")
    by_ttl = {"1h": long_writes} if long_writes else {}
    reported = row.cache_read is not None
    usage = Usage(
        uncached, written, read, row.output or 0, reported, by_ttl, row.dollars, row.joules
    )
    thread = Thread(row.agent, row.project, row.session or "", row.role)
    key = f"{row.id}{at}" if row.id else place
    return BilledCall(
        key, at, thread, resolve_model(row.model), usage, "step" if row.session else "side"
    )
