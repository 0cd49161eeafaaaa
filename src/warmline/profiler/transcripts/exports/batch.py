"""Some rows of an export, whose columns are found by name however they are spelled or nested."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import lru_cache, partial
from itertools import compress, repeat
from operator import is_
from typing import Any, TypeAlias

import msgspec

from warmline.wire.messages import Json

Column: TypeAlias = Sequence[Any]

# Objects whose fields count as the row's own.
WRAPPERS = ("", "usage.", "attributes.", "metrics.")
_NOTHING: Json = {}
_DAMAGED: Json = {}
_decode_objects = msgspec.json.Decoder(Json).decode_lines


class Batch:
    def __init__(self, columns: Mapping[str, Callable[[], Column]], numbers: Sequence[int]) -> None:
        """A column is made only when it is asked for. `numbers` say where each row is."""
        self.numbers = numbers
        self.damaged_cells = 0
        """Those that were looked into, and that open like JSON but are not."""
        self._columns = columns
        self._names: dict[str, list[str]] = {}
        for name in columns:
            self._names.setdefault(plain(name), []).append(name)
        self._nested: dict[str, Batch] = {}

    @classmethod
    def of_records(cls, records: Sequence[Json], numbers: Sequence[int]) -> "Batch":
        def column(name: str) -> Column:
            return list(map(dict.get, records, repeat(name)))

        names = sorted(set().union(*records))
        return cls({name: partial(column, name) for name in names}, numbers)

    @classmethod
    def of_rows(
        cls, header: Sequence[str], rows: Sequence[Sequence[str]], numbers: Sequence[int]
    ) -> "Batch":
        return cls.of_columns(header, zip(*rows, strict=True), numbers)

    @classmethod
    def of_columns(
        cls, header: Sequence[str], columns: Iterable[Sequence[str]], numbers: Sequence[int]
    ) -> "Batch":
        named = zip(header, map(tuple, columns), strict=True)
        return cls({name: partial(tuple, cells) for name, cells in named}, numbers)

    def column(self, name: str) -> Column | None:
        for wrapper in WRAPPERS:
            if (found := self._find(wrapper + name)) is not None:
                return found
        return None

    @property
    def names(self) -> Set[str]:
        return self._columns.keys()

    def keeping(self, wanted: Sequence[object]) -> "Batch":
        def column(name: str) -> Column:
            return list(compress(self._columns[name](), wanted))

        numbers = list(compress(self.numbers, wanted))
        return Batch({name: partial(column, name) for name in self._columns}, numbers)

    def leaves(self, depth: int) -> Iterator[tuple[str, Column]]:
        """Every column by its dotted name, looking so many levels into objects."""
        for name, make in self._columns.items():
            cells = make()
            if depth and _is_object(next(filter(None, cells), None)):
                inner = self._inside(plain(name)).leaves(depth - 1)
                yield from ((f"{name}.{rest}", cells) for rest, cells in inner)
            else:
                yield name, cells

    def _find(self, name: str) -> Column | None:
        if plain(name) in self._names:
            return self._own(plain(name))
        for outer, inner in _splits(name):
            if outer in self._names and (found := self._inside(outer)._find(inner)) is not None:
                return found
        return None

    def _own(self, name: str) -> Column:
        """Rows may spell one name in several ways."""
        first, *others = (self._columns[each]() for each in self._names[name])
        for other in others:
            first = [b if a in (None, "") else a for a, b in zip(first, other, strict=True)]
        return first

    def _inside(self, name: str) -> "Batch":
        if name not in self._nested:
            objects = _objects(self._own(name))
            self.damaged_cells += sum(map(is_, objects, repeat(_DAMAGED)))
            self._nested[name] = Batch.of_records(objects, self.numbers)
        return self._nested[name]


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """One spelling for `startTime`, `start_time` and `Start Time`."""
    return re.sub(r"[\W_]", "", name.lower())


@lru_cache(maxsize=4096)
def _splits(name: str) -> list[tuple[str, str]]:
    return [(plain(name[: dot.start()]), name[dot.end() :]) for dot in re.finditer(r"\.", name)]


def _is_object(cell: object) -> bool:
    return isinstance(cell, dict) or (isinstance(cell, str) and cell.lstrip().startswith("{"))


def _objects(cells: Column) -> Sequence[Json]:
    types = set(map(type, cells))
    if types == {dict}:
        return cells
    if types == {str}:
        with suppress(ValueError, RecursionError):
            if len(decoded := _decode_objects("\n".join(cells))) == len(cells):
                return decoded
    return [_object(cell) if _is_object(cell) else _NOTHING for cell in cells]


def _object(cell: Json | str) -> Json:
    try:
        return cell if isinstance(cell, dict) else msgspec.json.decode(cell, type=Json)
    except (ValueError, RecursionError):
        return _DAMAGED
