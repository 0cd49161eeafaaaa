"""One line's worth of each session, for lists and pickers.

Only the two ends of a log are read, and only when it has changed: each folder keeps an index.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from warmline.errors import InputError
from warmline.patterns import lazy_pattern
from warmline.session.events import LoggedEvent, Replied, RouteChanged, Started, UserMessage
from warmline.session.log import first_message_line, parse_header, read_log
from warmline.session.transcript import typed_text
from warmline.storage import write_private
from warmline.text import one_line

_INDEX_FORMAT = 1
_STARTED = b'{"type":"started",'
_STEP = b'\n{"type":"reply","purpose":"step"'
# How far from a log's end its last step is looked for.
_END_BYTES = (8_000, 100_000)
_STEP_OR_ROUTE = lazy_pattern(rb'\n\{"type":"r(?:eply","purpose":"step"|(oute",.*))')


class SessionRow(Struct, frozen=True):
    id: str
    updated: str
    workspace: str
    model: str
    parent: str | None
    steps: int
    title: str

    @property
    def when(self) -> str:
        return self.updated[:16].replace("T", " ")


class _Indexed(Struct, frozen=True, array_like=True):
    size: int
    modified_ns: int
    updated: float
    """Not as the row has it, since the time zone may change."""
    row: SessionRow

    def local_row(self) -> SessionRow:
        updated = datetime.fromtimestamp(self.updated).astimezone()
        return msgspec.structs.replace(self.row, updated=updated.isoformat(timespec="seconds"))


class _Route(Struct, frozen=True):
    model: str = ""


class _Line(Struct):
    """What a row takes from any event."""

    at: float = 0.0
    step: int = 0
    model: str = ""
    route: _Route = _Route()


class _Facts(Struct):
    first: UserMessage | None
    model: str
    steps: int
    at: float


class _Index(Struct):
    format: int = _INDEX_FORMAT
    logs: dict[str, _Indexed] = {}


def session_rows(paths: Iterable[Path], warn: Callable[[str], None]) -> Iterator[SessionRow]:
    indexes: dict[Path, _Index] = {}
    changed = set()
    try:
        for path in paths:
            if (folder := path.parent) not in indexes:
                indexes[folder] = _read_index(folder)
            logs = indexes[folder].logs
            try:
                known, status = logs.get(path.name), path.stat()
                now = status.st_size, status.st_mtime_ns
                if not (known and (known.size, known.modified_ns) == now):
                    known = logs[path.name] = _scan(path)
                    changed.add(folder)
            except (InputError, OSError) as error:
                warn(str(error))
            else:
                yield known.local_row()
    finally:
        for folder in changed:
            with suppress(OSError):
                write_private(index_path(folder), msgspec.json.encode(indexes[folder]))


def session_row(path: Path) -> SessionRow:
    return _scan(path).local_row()


def index_path(logs_folder: Path) -> Path:
    return logs_folder.with_suffix(".index")


def _read_index(logs_folder: Path) -> _Index:
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        index = msgspec.json.decode(index_path(logs_folder).read_bytes(), type=_Index)
        if index.format == _INDEX_FORMAT:
            return index
    return _Index()


def _scan(path: Path) -> _Indexed:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        try:
            header = parse_header(file.readline(), path)
            facts = _skimmed(file, status.st_size)
        except (InputError, ValueError, msgspec.DecodeError):
            # Another program has rewritten or damaged it.
            header, logged = read_log(path)
            facts = _parsed(logged)
    title = one_line(typed_text(facts.first), 60) if facts.first else ""
    row = SessionRow(
        header.id, "", header.workspace, facts.model, header.parent, facts.steps, title
    )
    return _Indexed(status.st_size, status.st_mtime_ns, max(facts.at, header.created), row)


def _skimmed(file: BinaryIO, size: int) -> _Facts:
    """Decodes only the few lines that a row needs. Raises `ValueError`."""
    started = file.readline()
    user = first_message_line(file)
    for length in (*_END_BYTES, size):
        file.seek(max(size - length, 0))
        end = file.read(length)
        # The first release did not number its steps, so its logs are read whole.
        if (start := end.rfind(_STEP)) >= 0 and (reply := _line_at(end, start)).step:
            end, steps, model = end[start:], reply.step - 1, reply.model
            break
    else:
        steps, model = 0, _line_at(started, -1).route.model
    if not (started.startswith(_STARTED) and end.endswith(b"}\n")):
        raise ValueError("not as Warmline writes it")
    found = _STEP_OR_ROUTE.findall(end)
    if routes := [b'{"type":"r%b\n' % rest for rest in found if rest]:
        model = _line_at(routes[-1], -1).route.model
    first = msgspec.json.decode(user, type=UserMessage) if user else None
    at = _line_at(end, end.rindex(b"\n", 0, -1)).at
    return _Facts(first, model, steps + len(found) - len(routes), at)


def _line_at(content: bytes, line_break: int) -> _Line:
    """The line that follows a line break."""
    start = line_break + 1
    return msgspec.json.decode(content[start : content.index(b"\n", start)], type=_Line)


def _parsed(logged: Sequence[LoggedEvent]) -> _Facts:
    routes = [event.route for event in logged if isinstance(event, Started | RouteChanged)]
    first = next((event for event in logged if isinstance(event, UserMessage)), None)
    return _Facts(first, routes[-1].model, sum(map(_is_step, logged)), logged[-1].at)


def _is_step(event: LoggedEvent) -> bool:
    return isinstance(event, Replied) and event.purpose == "step"
