"""Holds an export's rows as arrays, and gives them back as calls, a few sessions at a time."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import count, groupby, islice, repeat
from operator import add, itemgetter
from struct import pack
from typing import Any, TypeAlias
from unicodedata import normalize

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.model_names import resolve_model
from warmline.profiler.transcripts.calls import BilledCall, Purpose, Sum, Thread, tier_named
from warmline.profiler.transcripts.exports.fields import LONG_WRITES, Fields
from warmline.profiler.transcripts.exports.formats import ExportFormat
from warmline.wire.usage import Usage

_Picker: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]
"""Takes the rows of one part from a column."""

_CALLS_AT_A_TIME = 4000
_UNKNOWN = -1
_DAY = 86_400
_NO_LIFETIMES: dict[str, int] = {}
# Claude Code's telemetry names the main conversation after the code that runs it.
_MAIN_ROLES = ("repl_main_thread", "sdk")
# The fields that many exports lack, with the type of their array and their value where absent.
_OPTIONAL: dict[str, tuple[str, float]] = {
    "dollars": ("d", _UNKNOWN),
    "joules": ("d", _UNKNOWN),
    "requests": ("q", _UNKNOWN),
    **dict.fromkeys(LONG_WRITES, ("q", 0)),
}


class _Labels(Struct, frozen=True):
    """The cells that many rows share."""

    model: str | None = None
    provider: str | None = None
    agent: str | None = None
    project: str | None = None
    role: str | None = None
    user: str | None = None
    team: str | None = None
    key: str | None = None
    tier: str | None = None
    speed: str | None = None
    batch: str | None = None
    context_window: str | None = None


class Table:
    def __init__(self, export: ExportFormat) -> None:
        self._export = export
        self._ids: list[str] = []
        self._times = array("d")
        self._counts = [array("q") for _ in range(4)]
        """Uncached, written, read and output."""
        self._optional: dict[str, array[Any]] = {}
        self._labels = array("q")
        self._label_numbers: dict[tuple[Any, ...], int] = defaultdict(count().__next__)
        self._sessions = array("q")
        self._session_numbers: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
        self._has_writes = False

    def __len__(self) -> int:
        return len(self._times)

    def add(self, rows: Fields) -> None:
        if self._export.strict:
            rows.required("model")
        writes, reads = rows.writes(), rows.filled("cache_read", 0)
        stated = reads if rows.has_all("cache_read") else self._known_reads(rows)
        uncached = rows.uncached(list(map(add, writes, reads)))
        for field, (code, absent) in _OPTIONAL.items():
            if rows.get(field) and field not in self._optional:
                self._optional[field] = array(code, [absent]) * len(self)
            if field in self._optional:
                _extend(self._optional[field], rows.filled(field, absent))
        columns = (uncached, writes, stated, rows.filled("output", 0))
        for stored, values in zip(self._counts, columns, strict=True):
            _extend(stored, values)
        _extend(self._times, rows.required("timestamp"))
        self._ids += rows.filled("id", "")
        names = tuple(name for name in _Labels.__struct_fields__ if rows.get(name))
        labels = zip(
            repeat(names, len(rows)), *(rows.filled(name, None) for name in names), strict=True
        )
        _extend(self._labels, list(map(self._label_numbers.__getitem__, labels)))
        sessions = rows.filled("session", "")
        _extend(self._sessions, list(map(self._session_numbers.__getitem__, sessions)))
        self._has_writes |= any(rows.get(field) for field in ("cache_write", *LONG_WRITES))

    def _known_reads(self, rows: Fields) -> Sequence[int]:
        """Vendors leave a zero out, so their reads are unknown only where the writes are too."""
        reads = rows.filled("cache_read", _UNKNOWN)
        if self._export.strict:
            return reads
        pairs = zip(reads, rows.filled("cache_write", None), strict=True)
        return [read if written is None else max(read, 0) for read, written in pairs]

    def parts(self) -> Iterator[list[BilledCall]]:
        """Each session is whole in one part, and in order of time."""
        sessions = list(self._session_numbers)
        self._session_numbers.clear()
        labels = [
            _Labels(**dict(zip(names, cells, strict=True))) for names, *cells in self._label_numbers
        ]
        units = self._units()
        order = sorted(range(len(self)), key=self._times.__getitem__)
        order.sort(key=units.__getitem__)
        is_daily = self._export.sums and not any(at % _DAY for at in self._times)
        start = 0
        while start < len(order):
            end = min(start + _CALLS_AT_A_TIME, len(order))
            while end < len(order) and self._belong_together(units, order[end - 1], order[end]):
                end += 1
            pick = _picker(order[start:end])
            calls = self._calls(pick, pick(units), sessions, labels)
            if self._export.sums or "requests" in self._optional:
                rows = zip(calls, pick(self._labels), self._known(pick, "requests"), strict=False)
                for call, number, requests in rows:
                    if self._export.sums or requests not in (None, 1):
                        _make_sum(call, requests, labels[number], is_daily=is_daily)
            yield calls
            start = end

    def _calls(
        self, pick: _Picker, units: Sequence[int], sessions: list[str], labels: list[_Labels]
    ) -> list[BilledCall]:
        calls: list[BilledCall] = []
        ids, times, usages = iter(pick(self._ids)), iter(pick(self._times)), self._usages(pick)
        for (unit, number), rows in groupby(zip(units, pick(self._labels), strict=True)):
            own = labels[number]
            model, tier = resolve_model(own.model, own.provider), _tier(own)
            thread = self._thread(own, sessions[max(unit, 0)], model)
            purpose: Purpose = "step" if unit > 0 else "side"
            keys = islice(ids, len(list(rows)))
            run = list(
                map(BilledCall, keys, times, repeat(thread), repeat(model), usages, repeat(purpose))
            )
            if tier or not self._has_writes:
                for call in run:
                    call.tier, call.writes_reported = tier, self._has_writes
            calls += run
        return calls

    def _units(self) -> Sequence[int]:
        """For each row its session's number or, below zero, that of its labels if it has none."""
        sessions: Sequence[int] = self._sessions
        if self._export.sums:
            sessions = [0] * len(self)
        elif self._export.invents_sessions:
            sizes = Counter(sessions)
            sessions = array("q", (number if sizes[number] > 1 else 0 for number in sessions))
        if 0 not in sessions:
            return sessions
        return array("q", (a or ~b for a, b in zip(sessions, self._labels, strict=True)))

    def _belong_together(self, units: Sequence[int], first: int, second: int) -> bool:
        """Rows of one session do, and so do rows that may be copies of each other."""
        is_repeat = self._ids[first] and self._times[first] == self._times[second]
        return units[first] == units[second] and bool(units[first] > 0 or is_repeat)

    def _thread(self, labels: _Labels, session: str, model: str) -> Thread:
        role = labels.role or "main"
        user = normalize("NFC", labels.user or "")
        return Thread(
            labels.agent or self._export.agent,
            labels.project or "",
            session,
            "main" if role.startswith(_MAIN_ROLES) else role,
            # A client's small side calls share its session, and only their model tells them apart.
            "" if self._export.strict else model,
            user.rpartition("/")[2] if user.startswith("arn:") else user,
            labels.team or "",
            labels.key or "",
        )

    def _usages(self, pick: _Picker) -> Iterator[Usage]:
        uncached, written, read, output = map(pick, self._counts)
        reported: Any = repeat(True)
        if min(read) == _UNKNOWN:
            read, reported = [max(each, 0) for each in read], [each >= 0 for each in read]
        by_ttl: Any = repeat(_NO_LIFETIMES)
        for field in LONG_WRITES.keys() & self._optional.keys():
            pairs = zip(by_ttl, pick(self._optional[field]), strict=False)
            by_ttl = [{LONG_WRITES[field]: tokens} if tokens else other for other, tokens in pairs]
        money = (self._known(pick, field) for field in ("dollars", "joules"))
        return map(Usage, uncached, written, read, output, reported, by_ttl, *money)

    def _known(self, pick: _Picker, field: str) -> Any:
        if field not in self._optional:
            return repeat(None)
        values = pick(self._optional[field])
        unknown = (
            (_UNKNOWN, 0) if field == "dollars" and self._export.zero_is_unpriced else (_UNKNOWN,)
        )
        if min(values) not in unknown:
            return values
        return [None if each in unknown else each for each in values]


def _extend(stored: "array[Any]", values: Sequence[float]) -> None:
    """An array's own `extend` takes three times as long."""
    stored.frombytes(pack(f"{len(values)}{stored.typecode}", *values))


def _picker(rows: list[int]) -> _Picker:
    return itemgetter(*rows) if len(rows) > 1 else lambda column: (column[rows[0]],)


def _tier(labels: _Labels) -> str | None:
    is_batch = (labels.batch or "").lower() in ("true", "1", "yes")
    return "batch" if is_batch else tier_named(labels.speed) or tier_named(labels.tier)


def _make_sum(call: BilledCall, requests: int | None, labels: _Labels, *, is_daily: bool) -> None:
    is_long = (labels.context_window or "").startswith((">", "200k"))
    call.summed, call.purpose = Sum(requests, is_long), "side"
    call.thread = replace(call.thread, session="")
    if is_daily:
        # A vendor's day is that of UTC, and keeps its date in every time zone.
        call.at = datetime.fromtimestamp(call.at, UTC).replace(hour=12, tzinfo=None).timestamp()
