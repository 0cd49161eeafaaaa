"""One file, opened for a reader: its records, and a count of those that had to be skipped."""

import io
import json
import os
import re
import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Annotated, Any, TypeAlias, TypeVar

import msgspec
from msgspec import Meta

from warmline.errors import InputError
from warmline.text import decode_text, without_bom
from warmline.wire.usage import Usage

MOST_TOKENS = 10**12
Count: TypeAlias = Annotated[int, Meta(ge=0, le=MOST_TOKENS)] | None
"""A token count as stores write it: null or missing where there was none."""

_Record = TypeVar("_Record")

# Two origins of calls. The others are captures, HAR files and each format of export.
AGENT_STORE = ""
OWN_TABLE = "usage table"

# Real lines reach a few megabytes, with images.
MOST_BYTES = 256 * 2**20
_CHUNK = 2**17
_OPENING_BYTES = 4096
LATEST_TIME = 7_258_118_400  # The year 2200.
EPOCH = datetime.fromtimestamp(0, UTC)
NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
_TITLE_LENGTH = 200
# Nested objects may open as their record does, and each is tried in turn.
_MOST_RESTARTS = 100
_MOST_CUTS = 8
_OPENS_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*[{\]])')
_OPENS_ARRAY = re.compile(rb'\s*\[\s*\{\s*("[^"]*")')
_SPANS_LINES = re.compile(rb"\s*\{([ \t\r]*\n|[^\n]*[{\[,][ \t\r]*\n[ \t]+\S)")
_FIRST_KEY = re.compile(r'\{"\w+":')
_decoder_of: Callable[[type], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)
# Python and pandas write NaN for a missing number.
_next_value = json.JSONDecoder(parse_constant=lambda _: None).raw_decode


class UnknownFormatError(Exception):
    """No reader knows the file."""


class Source:
    def __init__(
        self,
        path: Path,
        chunk: int = _CHUNK,
        *,
        columns: Mapping[str, str] | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        """`columns` are the user's names for an export's. `progress` is told the share done."""
        self.path = path
        self.columns = columns or {}
        self._chunk = chunk
        self._progress = progress
        self._file: IO[bytes] | None = None
        self.origin = AGENT_STORE
        """Files of two origins can hold the same calls under different ids."""
        self.notes: list[str] = []
        self.skipped: Counter[str] = Counter()
        self.created: float | None = None
        """When the session began, where a header says. It tells an original from its fork."""
        self.titles: dict[str, str] = {}
        """The start of each session's first prompt."""

    @cached_property
    def shown(self) -> Path:
        """The path as valid text, to name a session or a project after."""
        return Path(os.fsencode(self.path).decode(errors="replace"))

    @cached_property
    def opening(self) -> bytes:
        with self.open() as file:
            return without_bom(file.read(_OPENING_BYTES))

    @property
    def is_json(self) -> bool:
        """JSON lines may open with a damaged one, so their name counts too."""
        if _OPENS_JSON.match(self.opening):
            return True
        return not {".jsonl", ".ndjson"}.isdisjoint(self.path.suffixes)

    @property
    def spans_lines(self) -> bool:
        return _SPANS_LINES.match(self.opening) is not None

    def preview(self) -> "Source":
        """The same file, to read a little of without counting what is skipped."""
        preview = Source(self.path, _OPENING_BYTES)
        preview.opening = self.opening
        return preview

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] += count

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def show_progress(self, explained: float | None = None) -> None:
        """An export is read whole and then `explained`, which are half of the work each."""
        if not (self._progress and self._file):
            return
        if explained is not None:
            self._progress((1 + explained) / 2)
        elif not self._file.closed:
            read = self._file.tell() / (os.fstat(self._file.fileno()).st_size or 1)
            self._progress(read if self.origin == AGENT_STORE else read / 2)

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
            for line in lines:
                if wanted and not wanted(line):
                    continue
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
                self.show_progress()
                if len(pieces) * self._chunk > MOST_BYTES:
                    raise InputError(f"a line is longer than {MOST_BYTES >> 20} MB")
            if pieces:
                yield [b"".join(pieces)]

    def objects(self) -> Iterator[dict[str, Any]]:
        """The objects of a file, be they its lines, its one value, or the items of that."""
        if start := _OPENS_ARRAY.match(self.opening):
            return self._items(start[1])
        if self.spans_lines:
            return self.document(dict)
        return self.records(dict)

    def _items(self, first_key: bytes) -> Iterator[dict[str, Any]]:
        """Reads an array in pieces. A piece that decodes can only have been cut between items."""
        between = re.compile(rb"\}\s*,\s*(?=\{\s*%s)" % re.escape(first_key))
        decode = msgspec.json.Decoder(list[dict[str, Any]]).decode
        with self.open() as file:
            held = without_bom(file.read(self._chunk))
            while chunk := file.read(max(self._chunk, len(held))):
                held += chunk
                for cut in reversed(deque(between.finditer(held), _MOST_CUTS)):
                    with suppress(ValueError, RecursionError):
                        items = decode(held[: cut.start() + 1] + b"]")
                        held = b"[" + held[cut.end() :]
                        yield from items
                        break
                if len(held) > MOST_BYTES:
                    raise InputError(f"an item is damaged, or larger than {MOST_BYTES >> 20} MB")
                self.show_progress()
        for rest in self.values(held + b"\n", list):
            yield from (item for item in rest if isinstance(item, dict))
        if self.skipped["damaged"]:
            raise InputError("it is not valid JSON")

    def document(self, shape: type[_Record]) -> Iterator[_Record]:
        """Like `records`, for a file whose one value spans its lines."""
        with self.open() as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise InputError(f"it is larger than {MOST_BYTES >> 20} MB")
        try:
            return iter([_decoder(shape)(without_bom(content))])
        except (ValueError, RecursionError):
            return self.values(content + b"\n", shape)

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

    def is_possible(self, usage: Usage, at: float) -> bool:
        """For readers whose records are not typed with `Count`. Skips a record that is not."""
        counts = (*usage.counts().values(), *usage.writes_by_ttl.values())
        if 0 <= min(counts) <= max(counts) <= MOST_TOKENS and 0 < at < LATEST_TIME:
            return True
        self.skip("unexpected shape")
        return False

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file:
            self._file = file
            if self.path.suffix == ".gz":
                import gzip
                import zlib

                try:
                    yield io.BufferedReader(gzip.GzipFile(fileobj=file))
                except (EOFError, zlib.error) as error:
                    raise InputError(f"it does not decompress ({error})") from error
                return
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
    restarts = re.finditer(re.escape(opening[0]), text) if opening else ()
    end = len(text.rstrip())
    for restart in deque(restarts, _MOST_RESTARTS):
        with suppress(ValueError, RecursionError):
            if _next_value(text, restart.start())[1] == end:
                return text[restart.start() :] if restart.start() else ""
    return ""


def write_ahead_log(database: Path) -> Path:
    return database.with_name(f"{database.name}-wal")


def seconds(stamp: str | float | None) -> float | None:
    """From ISO 8601, which is UTC unless it says otherwise, or epoch seconds or finer units."""
    if isinstance(stamp, str):
        try:
            moment = datetime.fromisoformat(stamp)
        except ValueError:
            return None
        stamp = (moment - (EPOCH if moment.tzinfo else NAIVE_EPOCH)).total_seconds()
    elif stamp and stamp > LATEST_TIME:
        stamp /= 1e3 if stamp < 1e14 else 1e6 if stamp < 1e17 else 1e9
    return stamp if stamp and 0 < stamp < LATEST_TIME else None


def _decoder(shape: type[_Record]) -> Callable[[bytes], _Record]:
    return _decoder_of(shape).decode
