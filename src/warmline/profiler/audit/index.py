"""Remembers each file's rows, so that a later audit reads only the files that have changed.

The index is disposable. One from other code, prices or settings, older or newer, is rebuilt.
It holds counts, times, and names of files and programs, and no text of any prompt.
"""

import os
import time
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import msgspec
from msgspec import Struct

from warmline.profiler.audit.pricing import DayPrices
from warmline.profiler.audit.rows import Row
from warmline.profiler.transcripts.copies import CallList, Copies
from warmline.profiler.transcripts.formats import ReadOutcome
from warmline.profiler.transcripts.source import write_ahead_log
from warmline.storage import write_private
from warmline.wire.messages import Json
from warmline.wire.prompt import digest

FORMAT = 1


class Signature(Struct, frozen=True, array_like=True, gc=False):
    """Changes whenever a file does, even if its size and modification time are put back."""

    size: int = 0
    stamps: tuple[int, ...] = ()

    @classmethod
    def of(cls, path: Path) -> "Signature":
        parts = [path]
        if path.suffix not in (".jsonl", ".json"):
            parts += sorted(path.glob("*")) if path.is_dir() else [write_ahead_log(path)]
        found = [part.stat() for part in parts if part is path or part.exists()]
        stamps = [n for each in found for n in (each.st_ino, each.st_mtime_ns, each.st_ctime_ns)]
        return cls(sum(each.st_size for each in found), tuple(stamps))


class Summary(Struct, frozen=True, array_like=True, gc=False):
    signature: Signature
    columns: dict[str, str]
    """The user's mapping, as it was when the file was read."""
    calls: CallList
    copies: Copies
    """`rows` leaves these out."""
    rows: list[Row]
    outcome: ReadOutcome


class Index(Struct):
    format: int
    fingerprint: str
    files: dict[bytes, Summary] = {}
    prices: DayPrices = {}

    @classmethod
    def load(cls, path: Path, overrides: Mapping[str, Json]) -> "Index":
        fingerprint = _fingerprint(overrides)
        try:
            index = msgspec.msgpack.decode(path.read_bytes(), type=cls)
        except (OSError, ValueError):
            return cls(FORMAT, fingerprint)
        return (
            index
            if (index.format, index.fingerprint) == (FORMAT, fingerprint)
            else cls(FORMAT, fingerprint)
        )

    def save(self, path: Path) -> None:
        write_private(path, msgspec.msgpack.encode(self))


def _fingerprint(overrides: Mapping[str, Json]) -> str:
    """Stands for everything but the files themselves that rows depend on."""
    package = Path(__file__).parents[2]
    # Of the whole package, so that no new dependency of the audit can be missed.
    code = [
        f"{folder}/{name}"
        for folder, _, names in sorted(os.walk(package))
        for name in sorted(names)
        if name.endswith((".py", ".toml"))
    ]
    if (prices := find_spec("genai_prices")) and prices.origin:
        code.append(str(Path(prices.origin).with_name("data.py")))
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, code)]
    return digest(msgspec.json.encode([stamps, overrides, time.tzname, time.timezone]))
