"""Remembers each file's tags, so that a file is parsed once."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from warmline.errors import WarmlineError
from warmline.storage import make_private_folder
from warmline.workspace.progress import ProgressMeter
from warmline.workspace.tags import Tags, grammar_of, tags_of

# In the file's name, so that releases never read one another's. Raise it when tags would differ.
FORMAT = 1
# Saved this often, so that an interrupted first run keeps its work.
_FILES_PER_SAVE = 500
_SCHEMA = "CREATE TABLE IF NOT EXISTS tags (key TEXT PRIMARY KEY, tags BLOB NOT NULL)"
_DECODER = msgspec.msgpack.Decoder(Tags)

Reader = Callable[[list[str]], Iterable[bytes]]
"""Gives the contents of the named files, in order."""


class TagCache:
    def __init__(self, folder: Path) -> None:
        self._path = folder / f"tags-{FORMAT}.sqlite"
        self._known: dict[str, Tags] = {}
        self._closed = False

    def close(self) -> None:
        """Ends the parsing in any other thread, for which the exit would otherwise wait."""
        self._closed = True

    def tags(self, blobs: Mapping[str, str], read: Reader, meter: ProgressMeter) -> dict[str, Tags]:
        """The tags of the files in a known language. `blobs` gives each file's git blob id."""
        keys = {
            name: f"{blob}.{name.rpartition('.')[2]}"
            for name, blob in blobs.items()
            if blob and grammar_of(name)
        }
        self._load(set(keys.values()) - self._known.keys())
        missing = list({key: name for name, key in keys.items() if key not in self._known}.values())
        for start in range(0, len(missing), _FILES_PER_SAVE):
            batch = missing[start : start + _FILES_PER_SAVE]
            for done, (name, content) in enumerate(zip(batch, read(batch), strict=True), start + 1):
                if self._closed:
                    raise WarmlineError("The map was abandoned.")
                grammar = grammar_of(name)
                assert grammar
                self._known[keys[name]] = tags_of(grammar, content)
                meter.show(done, len(missing))
            self._save([keys[name] for name in batch])
        return {name: self._known[key] for name, key in keys.items()}

    def _load(self, keys: set[str]) -> None:
        """The cache only saves time: a damaged one is dropped, and one out of reach passed over."""
        query = "SELECT key, tags FROM tags WHERE key IN (SELECT value FROM json_each(?))"
        try:
            with closing(self._connect()) as database:
                database.execute(_SCHEMA)
                rows = database.execute(query, [msgspec.json.encode(sorted(keys)).decode()])
                self._known.update((key, _DECODER.decode(tags)) for key, tags in rows)
        except (sqlite3.OperationalError, OSError):
            return
        except (sqlite3.DatabaseError, msgspec.DecodeError):
            self._path.unlink(missing_ok=True)

    def _save(self, keys: list[str]) -> None:
        rows = [(key, msgspec.msgpack.encode(self._known[key])) for key in keys]
        with suppress(sqlite3.Error, OSError), closing(self._connect()) as database, database:
            database.execute(_SCHEMA)
            database.executemany("INSERT OR REPLACE INTO tags VALUES (?, ?)", rows)

    def _connect(self) -> sqlite3.Connection:
        make_private_folder(self._path.parent)
        return sqlite3.connect(self._path)
