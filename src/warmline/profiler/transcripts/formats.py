"""Tells a file's format from its content, and reads it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from msgspec import Struct

from warmline.errors import InputError
from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.readers import (
    capture,
    claude_code,
    cline,
    codex,
    deepseek_harness,
    gemini,
    har,
    opencode,
    pi,
    warmline_log,
)
from warmline.profiler.transcripts.source import AGENT_STORE, Source, UnknownFormatError
from warmline.text import printable
from warmline.wire.messages import Json


class _Format(Struct, frozen=True):
    recognises: Callable[[Json], bool]
    """Is given each of a file's first records."""
    read: Callable[[Source], Iterable[BilledCall]]


# The first that recognises a record reads the file; what none does may be a usage export.
# `config/other_agents.py` says in which folders each agent keeps its files.
_FORMATS = [
    _Format(reader.recognises, reader.read)
    for reader in (
        capture,
        har,
        gemini,
        warmline_log,
        deepseek_harness,
        pi,
        codex,
        cline,
        claude_code,
    )
]
# Claude Code can open a file with hundreds of summaries, but those are known for its own.
_RECORDS_TO_SNIFF = 50
_FAULTS = ("damaged", "unexpected shape", "no valid time")


class ReadOutcome(Struct, frozen=True, array_like=True, gc=False):
    """How reading a file went."""

    skipped: dict[str, int] = {}
    """Records, by reason."""
    notes: list[str] = []
    problem: str | None = None
    """Why the file could not be read."""
    recognised: bool = True

    @property
    def faults(self) -> str:
        """The skipped records that may have been calls."""
        return ", ".join(
            f"{self.skipped[each]:,} {each}" for each in _FAULTS if each in self.skipped
        )


class Transcript(Struct, frozen=True):
    path: Path
    calls: list[BilledCall] = []
    """Each once, but they may be copies of another file's."""
    outcome: ReadOutcome = ReadOutcome()
    origin: str = AGENT_STORE
    created: float | None = None
    titles: dict[str, str] = {}


def read_transcript(
    path: Path,
    columns: Mapping[str, str] | None = None,
    progress: Callable[[float], None] | None = None,
) -> Transcript:
    source = Source(path, columns=columns, progress=progress)
    calls: list[BilledCall] = []
    outcome = read_in_parts(source, calls.extend)
    calls = [] if outcome.problem else calls
    return Transcript(path, calls, outcome, source.origin, source.created, source.titles)


def read_in_parts(source: Source, take: Callable[[list[BilledCall]], None]) -> ReadOutcome:
    """Each part holds whole threads. Only an export, which may be huge, has more than one."""
    try:
        for calls in _parts(source):
            _mark_repeats(calls, source.origin)
            take(calls)
    except UnknownFormatError:
        return ReadOutcome(recognised=False)
    except OSError as error:
        return ReadOutcome(problem=error.strerror or str(error))
    except InputError as error:
        return ReadOutcome(problem=printable(str(error)))
    return ReadOutcome(dict(source.skipped), source.notes)


def _parts(source: Source) -> Iterator[list[BilledCall]]:
    if read := _reader_for(source):
        yield list(read(source))
        return
    from warmline.profiler.transcripts.exports import reader

    try:
        yield from reader.read(source)
    except UnknownFormatError:
        if source.is_json and source.skipped["damaged"]:
            raise InputError("it is not valid JSON") from None
        raise


def _reader_for(source: Source) -> Callable[[Source], Iterable[BilledCall]] | None:
    if not source.path.is_file():
        if source.path.is_dir():
            return opencode.read_messages
        if source.path.exists():
            raise InputError("it is not a regular file")
    if not source.opening.strip():
        return lambda _: ()
    if source.opening.startswith(b"SQLite format 3"):
        return opencode.read_database
    if source.opening.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError("it is UTF-16; save it as UTF-8")
    if source.is_json:
        for record in islice(source.preview().objects(), _RECORDS_TO_SNIFF):
            for each in _FORMATS:
                if each.recognises(record):
                    return each.read
    return None


def _mark_repeats(calls: list[BilledCall], origin: str) -> None:
    """A database holds a session and its forks together, and pages of an export may overlap."""
    if len(ids := {call.id for call in calls}) == len(calls) or ids == {""}:
        return
    seen = set()
    for call in calls:
        identity = call.id, call.usage.prompt if origin == AGENT_STORE else call.at
        call.inherited |= bool(call.id) and identity in seen
        seen.add(identity)
