"""The file that a capture is written to: its lock, its rotation, and the expiry of old ones."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from warmline.errors import InputError
from warmline.storage import try_lock

_DAY = 86_400


class Retention(Struct, frozen=True):
    megabytes: float | None = None
    """Past this size the file is renamed, and a new one is begun."""
    days: float | None = None
    """Renamed files are deleted this long after their last call. The file is renamed daily."""


class CaptureFile:
    def __init__(self, path: Path, retention: Retention, now: Callable[[], float]) -> None:
        self._path = path
        self._retention = retention
        self._now = now
        self.file = self._open()
        self._begun = min(now(), os.fstat(self.file.fileno()).st_mtime) if self.size else now()
        self._written = self.size

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def append(self, content: bytes) -> bool:
        """False if someone truncated the file first, which then lacks what `content` refers to."""
        self.file.write(content)
        self.file.flush()
        expected, self._written = self._written + len(content), self.size
        return self._written == expected

    def truncate(self, size: int = 0) -> None:
        self.file.truncate(size)
        self._written = size

    def renew(self) -> bool:
        """Rotate if due, or follow someone else's rotation. True if the file is now empty."""
        if self._is_due():
            with suppress(FileNotFoundError):
                self._path.rename(self._rotated_path())
            self.delete_expired()
        if not self._is_at_path():
            with self.file:
                self.file = self._open()
            self._begun = self._now()
            if self.size:
                raise InputError(f"Another file has taken the place of {self._path}")
            os.fchmod(self.file.fileno(), 0o600)
        elif self.size >= self._written:
            return False
        self.truncate()
        return True

    def delete_expired(self) -> None:
        if (days := self._retention.days) is None:
            return
        stem, suffix = map(re.escape, (self._path.stem, self._path.suffix))
        for path in self._path.parent.iterdir():
            if re.fullmatch(rf"{stem}\.\d{{8}}T\d{{6}}Z(?:_\d+)?{suffix}", path.name):
                with suppress(FileNotFoundError):
                    if self._now() - path.stat().st_mtime >= days * _DAY:
                        path.unlink()

    def _open(self) -> BinaryIO:
        # Appending, so that after a truncation nothing is written at the old offset.
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND
        file = os.fdopen(os.open(self._path, flags, 0o600), "a+b")
        if not try_lock(file):
            file.close()
            raise InputError(f"Another proxy is writing {self._path}. Choose another file.")
        return file

    def _is_due(self) -> bool:
        megabytes, days = self._retention.megabytes, self._retention.days
        is_full = megabytes is not None and self.size >= megabytes * 1e6
        return is_full or (days is not None and self._now() - self._begun >= min(days, 1) * _DAY)

    def _is_at_path(self) -> bool:
        try:
            return os.path.samestat(self._path.stat(), os.fstat(self.file.fileno()))
        except FileNotFoundError:
            return False

    def _rotated_path(self) -> Path:
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(self._now()))
        stem, count = f"{self._path.stem}.{stamp}", 1
        path = self._path.with_name(stem + self._path.suffix)
        while path.exists():
            count += 1
            path = self._path.with_name(f"{stem}_{count}{self._path.suffix}")
        return path
