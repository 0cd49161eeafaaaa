"""Reads the rows of an export in batches, from CSV or from JSON however it is wrapped."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain, islice
from typing import TYPE_CHECKING

from warmline.errors import InputError
from warmline.profiler.transcripts.exports.batch import Batch
from warmline.profiler.transcripts.source import MOST_BYTES, Source
from warmline.text import ENCODING
from warmline.wire.messages import Json
from warmline.wire.parser import WRONG_SHAPE

if TYPE_CHECKING:
    from _csv import Reader

# Small enough for a batch to stay in the processor's cache.
_ROWS_AT_A_TIME = 1000
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20
# The lists in which API pages, their buckets of time, and CloudWatch hold rows.
_LISTS = ("data", "results", "events", "logEvents", "model_breakdown")
_TELEMETRY = {
    "resourceLogs": ("scopeLogs", "logRecords"),
    "resourceSpans": ("scopeSpans", "spans"),
}
_WRAPPING = {*_LISTS, *_TELEMETRY}


def csv_batches(source: Source, is_header: Callable[[Batch], bool]) -> Iterator[Batch]:
    """Nothing, where none of the first lines is a header."""
    csv.field_size_limit(MOST_BYTES)
    with source.open() as file:
        text = io.TextIOWrapper(file, encoding=ENCODING, newline="")
        try:
            opening = list(islice(text, _MOST_TITLE_LINES + 1))
            for above, line in enumerate(opening[:_MOST_TITLE_LINES], start=1):
                for delimiter in filter(line.__contains__, _DELIMITERS):
                    # The row below shows the columns that are inside JSON cells.
                    header = next(_rows([line], delimiter))
                    below = next(_rows(opening[above:], delimiter), [])
                    sample = (below + [""] * len(header))[: len(header)]
                    if is_header(Batch.of_rows(header, [sample], [above + 1])):
                        lines = chain(opening[above:], text)
                        for batch in _below_header(header, lines, delimiter, above + 1):
                            yield batch
                            source.show_progress()
                        return
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8; save it as CSV UTF-8") from None
        except csv.Error as error:
            raise InputError(str(error)) from error


def _rows(lines: Iterable[str], delimiter: str) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _below_header(
    header: list[str], lines: Iterator[str], delimiter: str, line: int
) -> Iterator[Batch]:
    """`line` is the number of the first of `lines`."""
    while chunk := list(islice(lines, _ROWS_AT_A_TIME)):
        first = line
        if columns := _split_columns(header, chunk, delimiter):
            line += len(chunk)
            yield Batch.of_columns(header, columns, range(first, line))
            continue
        # A quoted cell may go on past the end of the chunk.
        reader = _rows(chain(chunk, lines), delimiter)
        rows = list(islice(reader, _ROWS_AT_A_TIME))
        line += reader.line_num
        if line - first == len(rows) and {*map(len, rows)} == {len(header)} and header not in rows:
            yield Batch.of_rows(header, rows, range(first, line))
        elif tidy := dict(_tidy(header, rows, first)):
            yield Batch.of_rows(header, list(tidy.values()), list(tidy))


def _split_columns(header: list[str], lines: list[str], delimiter: str) -> list[list[str]] | None:
    """Splits whole rows without quotes at once, which is faster than `csv`. None for any others."""
    if '"' in (text := "".join(lines)):
        return None
    # Each line's end becomes a cell, so that a row of another width shows.
    text = text.replace("\r", "").replace("\n", f"{delimiter}\n{delimiter}")
    if " " in text and f"{delimiter} " in delimiter + text:
        return None
    cells, width = text.split(delimiter), len(header) + 1
    *columns, ends = (cells[start:-1:width] for start in range(width))
    is_regular = len(cells) == width * len(lines) + 1 and ends == ["\n"] * len(lines)
    return columns if is_regular and header[0] not in columns[0] else None


def _tidy(header: list[str], rows: list[list[str]], first: int) -> Iterator[tuple[int, list[str]]]:
    """By line number: rows as wide as the header, without blank ones or repeats of it."""
    lines = accumulate((1 + "".join(row).count("\n") for row in rows), initial=first)
    for line, row in zip(lines, rows, strict=False):
        if "".join(row[len(header) :]).strip():
            raise InputError(f"line {line} has more cells than the header; quote those with commas")
        if "".join(row).strip() and row != header:
            yield line, (row + [""] * len(header))[: len(header)]


def json_batches(source: Source) -> Iterator[Batch]:
    records, number = source.objects(), 1
    while chunk := list(islice(records, _ROWS_AT_A_TIME)):
        batch = Batch.of_records(chunk, range(number, number + len(chunk)))
        if not _WRAPPING.isdisjoint(batch.names):
            try:
                chunk = list(_unwrapped(source, chunk))
            except WRONG_SHAPE as error:
                raise InputError("its pages or telemetry records have the wrong shape") from error
            batch = Batch.of_records(chunk, range(number, number + len(chunk)))
        if chunk:
            yield batch
        number += len(chunk)


def _unwrapped(source: Source, records: Iterable[Json]) -> Iterator[Json]:
    """Each row, with the fields of the page or bucket that holds it."""
    for record in records:
        if signal := next((name for name in _TELEMETRY if name in record), None):
            yield from _telemetry(record[signal], *_TELEMETRY[signal])
        elif name := _list_of_rows(record):
            if _has_more(record):
                source.note("it says that more pages follow; save and name those too")
            outer = {key: value for key, value in record.items() if key != name}
            rows = (outer | row for row in record[name] if isinstance(row, dict))
            if name in ("events", "logEvents"):
                texts = (str(row.get("message")).encode() + b"\n" for row in rows)
                rows = (row for text in texts for row in source.values(text, dict))
            yield from _unwrapped(source, rows)
        else:
            yield record


def _list_of_rows(record: Json) -> str | None:
    """A row may have such a list too, as a span has events, but a row names its model."""
    name = next((name for name in _LISTS if isinstance(record.get(name), list)), None)
    if name is None or "attributes" in record:
        return None
    return None if any("model" in key.lower() for key in record.keys() - {name}) else name


def _has_more(page: Json) -> bool:
    for facts in (page, page.get("meta"), page.get("metadata")):
        if isinstance(facts, dict):
            number, pages = facts.get("page"), facts.get("total_pages", facts.get("totalPages"))
            is_counted = isinstance(number, int) and isinstance(pages, int) and number < pages
            if is_counted or facts.get("has_more"):
                return True
    return False


def _telemetry(resources: list[Json], scopes: str, items: str) -> Iterator[Json]:
    """OpenTelemetry's log records or spans, each as its attributes and those of its resource."""
    for resource in resources:
        shared = _attributes(resource.get("resource") or {})
        for scope in resource.get(scopes) or ():
            for item in scope.get(items) or ():
                at = item.get("startTimeUnixNano") or item.get("timeUnixNano")
                yield {"timestamp": at, "span_id": item.get("spanId")} | shared | _attributes(item)


def _attributes(holder: Json) -> Json:
    """A value is an object with one key, which names its type."""
    pairs = holder.get("attributes") or ()
    return {
        str(pair.get("key")): value
        for pair in pairs
        for value in (pair.get("value") or {}).values()
    }
