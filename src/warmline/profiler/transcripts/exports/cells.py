"""Parses a column of an export: at once where it is clean, and else cell by cell."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import repeat
from operator import sub
from typing import Annotated, Any, TypeVar

from msgspec import Meta, json

from warmline.profiler.transcripts.exports.batch import Column
from warmline.profiler.transcripts.source import (
    EPOCH,
    LATEST_TIME,
    MOST_TOKENS,
    NAIVE_EPOCH,
    seconds,
)

_Value = TypeVar("_Value")

_LARGEST = MOST_TOKENS
_MISSING = ("", "n/a", "na", "nan", "null", "none", "-")
_UNNAMED = {*_MISSING, "None", "NULL", "N/A", "NaN"}
_GROUPED = re.compile(r"[1-9]\d{0,2}([,' \xa0\u202f]\d{3})+(\.0+)?")
_WHOLE = re.compile(r"\d+(\.0{1,2})?")
_DECIMAL = re.compile(r"\d*[.,]?\d+([eE][-+]?\d+)?")
_EXPONENT = re.compile(r"\d(?:\.(\d{1,11}))?[eE]\+?(\d\d?)")
_NAMED_MONTH = re.compile(r"(\d\d?)[ -]([A-Za-z]{3})[a-z]*[ -](\d{4})(.*)")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WITH_CENTS = re.compile(r"[1-9]\d{0,2}(,\d{3})+\.\d+")
_decode_counts = json.Decoder(list[Annotated[int, Meta(ge=0, lt=_LARGEST)]]).decode


class CellError(ValueError):
    """The message completes "FIELD is ..."."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


def counts(cells: Column) -> Sequence[int | None]:
    with suppress(ValueError, TypeError):
        # As one array of JSON, a column of digits is parsed and checked in a single pass.
        if len(numbers := _decode_counts(f"[{','.join(cells)}]")) == len(cells):
            return numbers
    if set(map(type, cells)) <= {str, int}:
        with suppress(ValueError):
            numbers = list(map(int, cells))
            if min(numbers) >= 0 and max(numbers) < _LARGEST:
                return numbers
    return _each(cells, _count, "a count of tokens, such as 1234")


def amounts(cells: Column) -> Sequence[float | None]:
    with suppress(ValueError, TypeError, OverflowError):
        numbers = list(map(float, cells))
        # The sum of a column with a NaN is NaN, which is less than nothing.
        if min(numbers) >= 0 and sum(numbers) < _LARGEST:
            return numbers
    return _each(cells, _amount, "a plain number, such as 1234.5")


def times(cells: Column) -> Sequence[float | None]:
    with suppress(ValueError, TypeError):
        moments = list(map(datetime.fromisoformat, cells))
        epoch = EPOCH if moments[0].tzinfo else NAIVE_EPOCH
        stamps = list(map(timedelta.total_seconds, map(sub, moments, repeat(epoch))))
        if min(stamps) > 0 and max(stamps) < LATEST_TIME:
            return stamps
    return _each(cells, _time, "it as 2026-12-01T09:30:00Z")


def names(cells: Column) -> Sequence[str | None]:
    with suppress(TypeError):
        # Most columns of names have few distinct ones, and the others are ids, without spaces.
        distinct = set(cells)
        if _UNNAMED.isdisjoint(distinct) and " " not in "".join(distinct):
            return cells
        if len(distinct) < len(cells):
            return list(map({cell: text_of(cell) for cell in distinct}.__getitem__, cells))
    return [None if isinstance(cell, dict | list) else text_of(cell) for cell in cells]


def text_of(cell: object) -> str | None:
    text = "" if cell is None else str(cell).strip()
    return None if text.lower() in _MISSING else text


def _each(cells: Column, parse: Callable[[str], _Value | None], wanted: str) -> list[_Value | None]:
    values: list[Any] = []
    for row, text in enumerate(map(text_of, cells)):
        values.append(text and parse(text))
        if text and values[-1] is None:
            raise CellError(row, f"{text[:40]!r}; write {wanted}")
    return values


def _count(text: str) -> int | None:
    if len(text) < 20 and (_WHOLE.fullmatch(text) or _GROUPED.fullmatch(text)):
        number = int(re.sub(r"\D", "", text.partition(".")[0]))
        return number if number < _LARGEST else None
    # A spreadsheet's exponent is exact only if every digit is there.
    if (match := _EXPONENT.fullmatch(text)) and len(match[1] or "") >= int(match[2]):
        return int(float(text)) if float(text).is_integer() else None
    return None


def _amount(text: str) -> float | None:
    """A comma is a decimal point, except where it could be separating thousands."""
    number = text.removeprefix("$").removesuffix("$").removesuffix("USD").strip()
    if _WITH_CENTS.fullmatch(number):
        return float(number.replace(",", ""))
    if _DECIMAL.fullmatch(number) and not _GROUPED.fullmatch(number):
        amount = float(number.replace(",", "."))
        return amount if amount < _LARGEST else None
    return None


def _time(text: str) -> float | None:
    if re.fullmatch(r"\d{9,19}(\.\d+)?", text):
        return seconds(float(text))
    if (match := _NAMED_MONTH.fullmatch(text)) and match[2].lower() in _MONTHS:
        text = f"{match[3]}-{_MONTHS.index(match[2].lower()) + 1:02}-{match[1]:0>2}{match[4]}"
    return seconds(re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", text.removesuffix(" UTC")))
