"""Turns a batch of an export's rows into the audit's fields, in one convention."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from operator import add
from typing import Any

from warmline.errors import InputError
from warmline.profiler.transcripts.exports import cells
from warmline.profiler.transcripts.exports.batch import WRAPPERS, Batch, Column, plain
from warmline.profiler.transcripts.exports.formats import ExportFormat

_COUNTS = ("prompt", "uncached", "cache_read", "cache_write", "output", "total", "requests")
LONG_WRITES = {"cache_write_1h": "1h", "cache_write_12h": "12h"}
_WRITES_BY_LIFETIME = ("cache_write_5m", *LONG_WRITES)
_SECRET = re.compile(r"(?:sk-|AIza|ABSK)(?=[\w+/=-]*\d)[\w+/=-]{19,}")


def _keys(column: Column) -> Column:
    """A report is sent on, so a key that was logged whole keeps only its ends."""
    names = cells.names(column)
    secrets = {name for name in set(names) if name and _SECRET.fullmatch(name)}
    return [f"{n[:3]}…{n[-6:]}" if n and n in secrets else n for n in names] if secrets else names


_PARSERS: dict[str, Callable[[Column], Column]] = {
    **dict.fromkeys((*_COUNTS, *_WRITES_BY_LIFETIME), cells.counts),
    **dict.fromkeys(("dollars", "joules"), cells.amounts),
    "timestamp": cells.times,
    "key": _keys,
}
_TOTAL = re.compile(r"(grand |sub)?total|sum", re.IGNORECASE)
_LIKE_USAGE = re.compile(
    r"(?i)token|cost|spend|price|dollar|usd|amount|cache|web.?search|usage.*\."
)
_TIME_OR_LIMIT = re.compile(r"(?i)time|latency|duration|per_?second|_ms$|max|budget|limit")
_NUMBER = re.compile(r"\W{0,2}\d[\d.,' ]*(e-?\d+)?\W{0,2}")


class Fields:
    """`unit` is what the batch's numbers count: lines or records."""

    def __init__(self, batch: Batch, export: ExportFormat, unit: str) -> None:
        self._batch, self._export, self._unit = batch, export, unit
        self._parsed: dict[str, Column | None] = {}
        self._complete: set[str] = set()

    def __len__(self) -> int:
        return len(self._batch.numbers)

    def get(self, field: str) -> Column | None:
        """None where no column holds the field, and None in each row that leaves it empty."""
        if field not in self._parsed:
            values: Column | None = None
            for other in self._alternatives(field):
                if other is not None:
                    values = other if values is None else list(map(_first_known, values, other))
                    if all(values) or None not in values:
                        self._complete.add(field)
                        break
            self._parsed[field] = values
        return self._parsed[field]

    def has_all(self, field: str) -> bool:
        return self.get(field) is not None and field in self._complete

    def filled(self, field: str, default: Any) -> Column:
        if (values := self.get(field)) is None:
            return [default] * len(self)
        return values if self.has_all(field) else [default if v is None else v for v in values]

    def calls_only(self) -> "Fields":
        """Without other events, and without the blank rows and totals of a spreadsheet."""
        masks = []
        for rules, wanted in ((self._export.only, True), (self._export.unless, False)):
            for name, values in rules.items():
                texts = cells.names(self._batch.column(name) or ())
                if odd := {
                    each for each in {*texts} if each and (each.lower() in values) != wanted
                }:
                    masks.append([each not in odd for each in texts])
        kept = self._keeping([*map(all, zip(*masks, strict=True))]) if masks else self
        try:
            if not kept or kept.has_all("timestamp"):
                return kept
        except InputError:
            pass
        labels = zip(*(kept._texts(field) for field in ("timestamp", "model")), strict=True)
        return kept._keeping([any(a and not _TOTAL.match(a) for a in pair) for pair in labels])

    def billed_only(self) -> "Fields":
        """Without failed calls and empty buckets. The user's own table keeps every row."""
        amounts = [self.get(field) for field in ("prompt", "uncached", "output", "dollars")]
        known = [each for each in (*amounts, self.get("cache_read")) if each is not None]
        if self._export.strict or any(map(all, known)):
            return self
        return self._keeping([*map(any, zip(*known, strict=True))] or [False] * len(self))

    def writes(self) -> Column:
        writes, long_writes = self.filled("cache_write", 0), self._total_of(LONG_WRITES) or ()
        for row, (part, whole) in enumerate(zip(long_writes, writes, strict=False)):
            if part and part > whole:
                raise self.error(
                    row, "cache_write_1h is more than cache_write, of which it is a part"
                )
        return writes

    def uncached(self, cached: Sequence[int]) -> Column:
        """Vendors disagree on whether an input count includes `cached`; a total settles it."""
        if not self._export.strict:
            field = "uncached" if self._export.columns.get("uncached") else "prompt"
            totals = zip(self.filled("total", None), self.filled("output", 0), strict=True)
            usually_apart = field == "uncached"
            return [
                count
                if count < part or (usually_apart if not total else total != count + output)
                else count - part
                for count, part, (total, output) in zip(
                    self.filled(field, 0), cached, totals, strict=True
                )
            ]
        stated = self.filled("uncached", None)
        if self.has_all("uncached"):
            return stated
        values = [
            given if given is not None or prompt is None else prompt - part
            for given, prompt, part in zip(stated, self.filled("prompt", None), cached, strict=True)
        ]
        if not self.has_all("prompt") and None in values:
            wanted = "give `prompt` (input with cached tokens) or `uncached` (input without them)"
            raise self.error(values.index(None), f"{wanted}, or map one with --column")
        if (least := min(values)) < 0:
            problem = "prompt is less than its cached tokens; call the column `uncached`"
            raise self.error(values.index(least), problem)
        return values

    def required(self, field: str) -> Column:
        values = self.filled(field, None)
        if not self.has_all(field):
            raise self.error(values.index(None), f"{field} is missing")
        return values

    def gaps(self) -> dict[str, int]:
        """How many rows lack something that a vendor always writes, by what they lack."""
        gaps = {"a cell of JSON is damaged": self._batch.damaged_cells}
        for field in ("uncached", "prompt", "output"):
            if not self._export.strict and self.get(field) and not self.has_all(field):
                gaps[f"{field} is missing, and counts as 0,"] = self.filled(field, None).count(None)
        return gaps

    def unused(self) -> Iterator[str]:
        """The columns that look like tokens or money, hold some, and that no field reads."""
        read = [name for names in self._export.columns.values() for name in names]
        known = {plain(term) for name in read for term in name.split("+")}
        included = set(map(plain, self._export.included))
        for name, values in self._batch.leaves(depth=2):
            spellings = {name.removeprefix(wrapper) for wrapper in WRAPPERS}
            holders = (part for each in spellings for part in accumulate(each.split(".")))
            if known.intersection(map(plain, spellings)) or included.intersection(
                map(plain, holders)
            ):
                continue
            if _LIKE_USAGE.search(name) and not _TIME_OR_LIMIT.search(name):
                texts = filter(None, map(cells.text_of, values))
                if any(_NUMBER.fullmatch(text) and text.strip("0.,$") for text in texts):
                    yield name

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self._unit} {self._batch.numbers[row]}: {problem}")

    def _alternatives(self, field: str) -> Iterator[Column | None]:
        yield from (self._sum(field, name) for name in self._export.columns.get(field, ()))
        if field == "cache_write":
            yield self._total_of(_WRITES_BY_LIFETIME)

    def _sum(self, field: str, name: str) -> Column | None:
        total: Column | None = None
        for term in name.split("+"):
            if (column := self._batch.column(term.strip())) is not None:
                try:
                    values = _PARSERS.get(field, cells.names)(column)
                except cells.CellError as error:
                    raise self.error(error.row, f"{field} is {error}") from None
                total = _added(total, values)
        return total

    def _total_of(self, fields: Iterable[str]) -> Column | None:
        return reduce(_added, map(self.get, fields))

    def _texts(self, field: str) -> Column:
        columns = filter(None, map(self._batch.column, self._export.columns[field]))
        return cells.names(next(columns, [None] * len(self)))

    def _keeping(self, wanted: Sequence[object]) -> "Fields":
        return Fields(self._batch.keeping(wanted), self._export, self._unit)


def _first_known(first: Any, second: Any) -> Any:
    return second if first is None else first


def _added(first: Column | None, second: Column | None) -> Column | None:
    if first is None or second is None:
        return first or second
    return list(map(_known_sum if None in first or None in second else add, first, second))


def _known_sum(first: Any, second: Any) -> Any:
    """A zero that is added to an unknown amount does not make it known."""
    return (second or None) if first is None else first + (second or 0)
