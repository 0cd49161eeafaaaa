"""The log file: append-only, private, and written by one process at a time."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO

import msgspec

from warmline.errors import InputError, WarmlineError
from warmline.session.events import FORMAT, Header, LoggedEvent, Started
from warmline.storage import check_format, try_lock, write_private
from warmline.text import without_bom

_encode_lines = msgspec.json.Encoder().encode_lines


@cache
def _event_decoder() -> msgspec.json.Decoder[LoggedEvent]:
    """Made at first use, since that is slow and a new session reads no log."""
    return msgspec.json.Decoder(LoggedEvent)


class LogWriteError(WarmlineError):
    pass


class _Versioned(msgspec.Struct):
    format: int


class SessionLog:
    """An open log. Holding one holds the lock, which the system frees if the process dies."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("r+b", buffering=0)
        try:
            _lock(self._file, path)
            content = self._file.readall()
            self.header, self.events, self._length = _parse(content, path)
            self.torn_line = self._repair(content)
        except BaseException:
            self._file.close()
            raise

    @classmethod
    def create(cls, path: Path, header: Header, events: Sequence[LoggedEvent]) -> "SessionLog":
        with _writing(path):
            write_private(path, _encode_lines([header, *events]))
        return cls(path)

    def append(self, event: LoggedEvent) -> None:
        """Once this returns, the event survives the death of the process."""
        self._write(_encode_lines([event]))
        self.events.append(event)

    def sync(self) -> None:
        """Once this returns, the events so far survive the death of the machine."""
        with _writing(self.path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def _write(self, line: bytes) -> None:
        with _writing(self.path):
            try:
                written = 0
                while written < len(line):
                    written += os.pwrite(
                        self._file.fileno(), line[written:], self._length + written
                    )
            except OSError:
                self._file.truncate(self._length)
                raise
        self._length += len(line)

    def _repair(self, content: bytes) -> Path | None:
        """Set aside what a crash left of a last line, and say where."""
        aside = None
        if torn := content[self._length :].strip():
            aside = self.path.with_suffix(".torn")
            earlier = aside.read_bytes() if aside.exists() else b""
            with _writing(aside):
                write_private(aside, earlier + torn + b"\n")
        if len(content) > self._length:
            self._file.truncate(self._length)
        if content[self._length - 1 : self._length] != b"\n":
            self._write(b"\n")
        return aside


def read_log(path: Path) -> tuple[Header, list[LoggedEvent]]:
    """Read without the lock, so that a running session can be looked at."""
    return parse_log(path.read_bytes(), path)


def parse_log(content: bytes, path: Path) -> tuple[Header, list[LoggedEvent]]:
    header, events, _ = _parse(content, path)
    return header, events


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        return parse_header(file.readline(), path)


def first_message_line(file: IO[bytes]) -> bytes | None:
    """The user's first message from the file's position on, found without parsing any line."""
    return next((line for line in file if line.startswith(b'{"type":"user",')), None)


def _parse(content: bytes, path: Path) -> tuple[Header, list[LoggedEvent], int]:
    """The header, the events, and the length of the part that they take up."""
    first, *lines = content.rstrip().split(b"\n")
    header = parse_header(first, path)
    events: list[LoggedEvent] = []
    length = len(first) + 1
    for number, line in enumerate(lines, start=2):
        try:
            if line.strip():
                events.append(_event_decoder().decode(line))
        except msgspec.ValidationError as error:
            raise InputError(
                f"{path}, line {number}: an event that this Warmline does not know ({error}). "
                "Upgrade Warmline to open the session; the file is untouched."
            ) from error
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            if number == len(lines) + 1:
                break
            raise InputError(
                f"{path}, line {number} is damaged ({error}). The file is untouched; "
                "a copy cut off before that line will open."
            ) from error
        length += len(line) + 1
    if not events or not isinstance(events[0], Started):
        raise InputError(f"{path} is damaged: it lacks its `started` event.")
    return header, events, min(length, len(content))


def parse_header(line: bytes, path: Path) -> Header:
    line = without_bom(line)
    try:
        check_format(path, msgspec.json.decode(line, type=_Versioned).format, FORMAT)
        return msgspec.json.decode(line, type=Header)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a Warmline session log ({error}).") from error


def _lock(file: IO[bytes], path: Path) -> None:
    if not try_lock(file):
        raise InputError(
            f"Session {path.stem} is locked: another Warmline has it open. Close that one, "
            f"or work on a copy with `warmline sessions fork {path.stem}`."
        )


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = f"the disk is full ({error.strerror})" if full else error.strerror
        fix = "Free some space" if full else "Make it writable or set WARMLINE_HOME"
        raise LogWriteError(
            f"Cannot write {path}: {cause}. {fix}, then run again with --continue; "
            "all that was logged is intact."
        ) from error
