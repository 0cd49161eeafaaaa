"""One file, opened for a reader: its records, and a count of those that had to be skipped."""

import io
import json
import os
import re
import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Annotated, Any, TypeAlias, TypeVar

import msgspec
from msgspec import Meta

from warmline.errors import InputError
from warmline.text import decode_text

Count: TypeAlias = Annotated[int, Meta(ge=0, le=10**12)] | None
"""A token count as stores write it: null or missing where there was none."""

_Record = TypeVar("_Record")

# Real lines reach a few megabytes, with images.
_MOST_BYTES = 256 * 2**20
_CHUNK = 2**17
_YEAR_2200 = 7_258_118_400
_TITLE_LENGTH = 200
# Nested objects may open as their record does, and each is tried in turn.
_MOST_RESTARTS = 100
_FIRST_KEY = re.compile(r'\{"\w+":')
_decoder_of: Callable[[type], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)
# Python and pandas write NaN for a missing number.
_next_value = json.JSONDecoder(parse_constant=lambda _: None).raw_decode


class Source:
    def __init__(self, path: Path, chunk: int = _CHUNK) -> None:
        self.path = path
        self._chunk = chunk
        self.skipped: Counter[str] = Counter()
        self.created: float | None = None
        """When the session began, where a header says. It tells an original from its fork."""
        self.titles: dict[str, str] = {}
        """The start of each session's first prompt."""

    @cached_property
    def shown(self) -> Path:
        """The path as valid text, to name a session or a project after."""
        return Path(os.fsencode(self.path).decode(errors="replace"))

    def skip(self, reason: str) -> None:
        self.skipped[reason] += 1

    def title(self, session: str, text: object) -> None:
        # Clients put their own notes, in tags, before what the user typed.
        if session not in self.titles and isinstance(text, str) and text[:1] not in "<#":
            self.titles[session] = text[:_TITLE_LENGTH]

    def records(
        self, shape: type[_Record], wanted: Callable[[bytes], bool] | None = None
    ) -> Iterator[_Record]:
        """The JSON values of each line. Lines that are not `wanted` are never decoded."""
        decode = _decoder(shape)
        for lines in self._batches():
            for line in filter(wanted, lines):
                try:
                    record = decode(line)
                except (ValueError, RecursionError):
                    yield from self.values(line, shape)
                else:
                    yield record

    def _batches(self) -> Iterator[list[bytes]]:
        """Whole lines. A file's own `readline` looks at a long line one byte at a time."""
        with self.open() as file:
            pieces: list[bytes] = []
            while chunk := file.read(self._chunk):
                lines = io.BytesIO(chunk).readlines()
                unfinished = [] if chunk.endswith(b"\n") else [lines.pop()]
                if lines:
                    lines[0], pieces = b"".join([*pieces, lines[0]]), []
                    yield lines
                pieces += unfinished
                if len(pieces) * self._chunk > _MOST_BYTES:
                    raise InputError(f"a line is longer than {_MOST_BYTES >> 20} MB")
            if pieces:
                yield [b"".join(pieces)]

    def document(self, shape: type[_Record]) -> Iterator[_Record]:
        """Like `records`, for a file whose one value spans its lines."""
        with self.open() as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise InputError(f"it is larger than {_MOST_BYTES >> 20} MB")
        return self.values(content, shape)

    def values(self, content: bytes, shape: type[_Record]) -> Iterator[_Record]:
        """The slow way, for several values in a row, a BOM, or half of a surrogate pair."""
        text = decode_text(content)
        while text := text.lstrip(" \t\r\n\0\ufeff"):
            try:
                value, end = _next_value(text)
                text = text[end:]
                clean = json.dumps(value, ensure_ascii=False).encode(errors="replace")
                record = _decoder(shape)(clean)
            except msgspec.DecodeError:
                self.skip("unexpected shape")
            except (ValueError, RecursionError):
                text = _after_damage(text)
                is_last = not text and not content.endswith(b"\n")
                self.skip("unfinished last line" if is_last else "damaged")
            else:
                yield record

    def time(self, stamp: str | float | None) -> float | None:
        """Seconds since the epoch. None, and a skipped record, where there is no such time."""
        at = seconds(stamp)
        if at is None:
            self.skip("no valid time")
        return at

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file:
            if self.path.suffix not in (".zst", ".zstd"):
                yield file
                return
            import zstandard

            reader: Any = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            try:
                yield io.BufferedReader(reader)
            except zstandard.ZstdError as error:
                raise InputError(str(error)) from error

    @contextmanager
    def database(self) -> Iterator[sqlite3.Connection]:
        # With no writer, even a read-only connection would leave -wal and -shm files behind.
        mode = "mode=ro" if write_ahead_log(self.path).exists() else "immutable=1"
        try:
            uri = f"{self.path.absolute().as_uri()}?{mode}"
            with closing(sqlite3.connect(uri, uri=True)) as connection:
                connection.text_factory = lambda text: text.decode(errors="replace")
                yield connection
        except sqlite3.Error as error:
            raise InputError(str(error)) from error


def _after_damage(text: str) -> str:
    """A client that crashed in a record writes its next one, which opens alike, on that line."""
    opening = _FIRST_KEY.match(text)
    places = re.finditer(re.escape(opening[0]), text) if opening else ()
    end = len(text.rstrip())
    for place in deque(places, _MOST_RESTARTS):
        with suppress(ValueError, RecursionError):
            if _next_value(text, place.start())[1] == end:
                return text[place.start() :] if place.start() else ""
    return ""


def write_ahead_log(database: Path) -> Path:
    return database.with_name(f"{database.name}-wal")


def seconds(stamp: str | float | None) -> float | None:
    """From ISO 8601, which is UTC unless it says otherwise, or epoch seconds or milliseconds."""
    if isinstance(stamp, str):
        try:
            moment = datetime.fromisoformat(stamp)
        except ValueError:
            return None
        stamp = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    elif stamp and stamp > _YEAR_2200:
        stamp /= 1000
    return stamp if stamp and 0 < stamp < _YEAR_2200 else None


def _decoder(shape: type[_Record]) -> Callable[[bytes], _Record]:
    return _decoder_of(shape).decode
