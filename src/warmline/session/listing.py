"""One line's worth of each session, for lists and pickers.

A log is scanned, not parsed, and only when it has changed: each folder keeps an index of its rows.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from warmline.errors import InputError
from warmline.patterns import lazy_pattern
from warmline.session.events import LoggedEvent, Replied, RouteChanged, Started, UserMessage
from warmline.session.log import parse_log
from warmline.session.transcript import typed_text
from warmline.storage import write_private
from warmline.text import one_line

_INDEX_FORMAT = 1
_STARTED = b'{"type":"started",'
_USER = b'\n{"type":"user",'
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
    status, content = path.stat(), path.read_bytes()
    try:
        excerpt, steps = _excerpt(content)
        header, logged = parse_log(excerpt, path)
    except (InputError, ValueError):
        # Another program has rewritten or damaged it.
        header, logged = parse_log(content, path)
        steps = sum(map(_is_step, logged))
    routes = [event.route for event in logged if isinstance(event, Started | RouteChanged)]
    first = next((typed_text(event) for event in logged if isinstance(event, UserMessage)), "")
    row = SessionRow(
        header.id, "", header.workspace, routes[-1].model, header.parent, steps, one_line(first, 60)
    )
    return _Indexed(status.st_size, status.st_mtime_ns, max(logged[-1].at, header.created), row)


def _excerpt(content: bytes) -> tuple[bytes, int]:
    """The few lines that a row needs, and the number of steps. Raises `ValueError`."""
    start = content.index(b"\n") + 1
    if not (content.startswith(_STARTED, start) and content.endswith(b"}\n")):
        raise ValueError("not as Warmline writes it")
    lines = [content[: content.index(b"\n", start)]]
    if (user := content.find(_USER) + 1) > 0:
        lines.append(content[user : content.index(b"\n", user)])
    found = _STEP_OR_ROUTE.findall(content)
    routes = [b'{"type":"r' + rest for rest in found if rest]
    # The last line comes twice, as a log's very last line is allowed to be torn.
    last = content[content.rindex(b"\n", 0, -1) + 1 : -1]
    return b"\n".join([*lines, *routes[-1:], last, last]), len(found) - len(routes)


def _is_step(event: LoggedEvent) -> bool:
    return isinstance(event, Replied) and event.purpose == "step"
