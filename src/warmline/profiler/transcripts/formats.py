"""Tells a file's format from its content, and reads it."""

from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct

from warmline.errors import InputError
from warmline.profiler.capture import is_capture
from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.readers import (
    capture,
    claude_code,
    cline,
    codex,
    deepseek_harness,
    gemini,
    opencode,
    pi,
    usage_table,
    warmline_log,
)
from warmline.profiler.transcripts.source import Source
from warmline.text import printable
from warmline.wire.messages import Json

_Reader: TypeAlias = Callable[[Source], Iterable[BilledCall]]

# Claude Code can open a file with hundreds of summaries, but those are known for its own.
_RECORDS_TO_SNIFF = 50
_OPENING_BYTES = 4096
_CLAUDE_TYPES = ("assistant", "user", "summary", "progress", "file-history-snapshot")


class Transcript(Struct, frozen=True):
    path: Path
    calls: list[BilledCall] = []
    """Each once, but they may be copies of another file's."""
    skipped: dict[str, int] = {}
    """Records, by reason."""
    problem: str | None = None
    """Why the file could not be read."""
    recognised: bool = True
    created: float | None = None
    titles: dict[str, str] = {}


def complaint(path: Path, problem: str | None, *, recognised: bool, named: bool) -> str | None:
    """A file of an unknown format is passed over in silence, unless the user `named` it."""
    if problem or (named and not recognised):
        return f"Cannot read {path}: {problem or 'its format is not known'}"
    return None


def read_transcript(path: Path) -> Transcript:
    source = Source(path)
    try:
        reader = _reader_for(path)
        if reader is None:
            return Transcript(path, recognised=False)
        calls = list(reader(source))
    except OSError as error:
        return Transcript(path, problem=error.strerror or str(error))
    except InputError as error:
        return Transcript(path, problem=printable(str(error)))
    # A database holds a session and its forks together.
    seen: set[str] = set()
    for call in calls:
        call.inherited |= call.id in seen
        seen.add(call.id)
    skipped = dict(source.skipped)
    return Transcript(path, calls, skipped, created=source.created, titles=source.titles)


def _reader_for(path: Path) -> _Reader | None:
    if path.is_dir():
        return opencode.read_messages
    if path.exists() and not path.is_file():
        raise InputError("it is not a regular file")
    source = Source(path, chunk=_OPENING_BYTES)
    with source.open() as file:
        opening = file.read(_OPENING_BYTES)
    if not opening.strip():
        return lambda _: ()
    if opening.startswith(b"SQLite format 3"):
        return _database_reader(source)
    if opening.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError("it is UTF-16; save it as UTF-8")
    if path.suffix.lower() in (".csv", ".tsv"):
        return usage_table.read_csv
    if path.name.endswith(".messages.json"):
        return cline.read
    is_document = path.suffix == ".json" and not is_capture(opening)
    records = source.document(dict) if is_document else source.records(dict)
    for record in islice(records, _RECORDS_TO_SNIFF):
        if reader := _reader_of(record, is_document):
            return reader
    if source.skipped["damaged"] and ".jsonl" in path.suffixes:
        raise InputError("it is not JSON lines")
    return None


def _database_reader(source: Source) -> _Reader | None:
    with source.database() as database:
        query = "SELECT 1 FROM sqlite_master WHERE name IN ('message', 'session_message')"
        return opencode.read_database if database.execute(query).fetchone() else None


def _reader_of(record: Json, is_document: bool) -> _Reader | None:
    match record:
        case {"type": "warmline_capture"}:
            return capture.read
        case {"sessionId": _, "projectHash": _} | {"type": "gemini"}:
            return gemini.read
        case {"type": "session", "format": _, "workspace": _}:
            return warmline_log.read
        case {"type": "session", "createdAt": _}:
            return deepseek_harness.read
        case {"type": "session"} | {"type": "message", "message": _}:
            return pi.read
        case {"type": _, "payload": _}:
            return codex.read
        case {"type": kind} if kind in _CLAUDE_TYPES or "sessionId" in record:
            return None if is_document and "message" not in record else claude_code.read
    return usage_table.read_lines if usage_table.is_header(record) else None
