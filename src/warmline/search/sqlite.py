"""The embedded store: FTS5 for words, and vectors compared in memory."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from warmline.errors import WarmlineError
from warmline.search.passages import passage_of
from warmline.search.store import Document, Scores, Vector, digest, version_of
from warmline.search.words import words_of
from warmline.storage import check_format, make_private_folder

FORMAT = 1
# Another process may be writing the first index of a large repository.
_BUSY_SECONDS = 120

# Each collection has tables of its own, since FTS5 weighs words over a whole table.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS {documents} (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, version BLOB NOT NULL,
    passage_digest BLOB NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS {documents}_by_passage ON {documents} (passage_digest, name);
CREATE VIRTUAL TABLE IF NOT EXISTS {words} USING fts5 (words, tokenize = 'porter unicode61');
CREATE TABLE IF NOT EXISTS {vectors} (
    passage_digest BLOB NOT NULL, model TEXT NOT NULL, vector BLOB NOT NULL,
    PRIMARY KEY (passage_digest, model)
);
"""
_NAMED = "name IN (SELECT value FROM json_each(?))"
_VECTORS = """
SELECT name, vector FROM {documents} JOIN {vectors} USING (passage_digest) WHERE model = ?
"""


class SqliteStore:
    def __init__(self, path: Path | None, collection: str) -> None:
        self._path = path
        suffix = digest(collection).hex()
        self._tables = {table: f"{table}_{suffix}" for table in ("documents", "words", "vectors")}
        self._loaded: tuple[object, list[str], Vector] | None = None
        with self._explained():
            if path and not path.exists():
                make_private_folder(path.parent)
                path.touch(mode=0o600)
            self._db = sqlite3.connect(path or ":memory:", _BUSY_SECONDS, check_same_thread=False)
            try:
                self._create_tables()
            except BaseException:
                self._db.close()
                raise

    def _create_tables(self) -> None:
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        check_format(f"The search index {self._path}", found, FORMAT)
        self._db.executescript(_SCHEMA.format_map(self._tables))
        if found < FORMAT:
            self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def versions(self) -> dict[str, bytes]:
        with self._explained():
            return dict(self._run("SELECT name, version FROM {documents}"))

    def write(self, changed: Sequence[Document], removed: Sequence[str]) -> None:
        with self._explained(), self._db:
            outdated = json.dumps([*removed, *(document.name for document in changed)])
            named = "FROM {documents} WHERE " + _NAMED
            self._run("DELETE FROM {words} WHERE rowid IN (SELECT id " + named + ")", outdated)
            self._run("DELETE " + named, outdated)
            for document in changed:
                row = self._run(
                    "INSERT INTO {documents} VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                    *(document.name, version_of(document), digest(passage_of(document))),
                    *(document.kind, document.text, document.body),
                ).lastrowid
                words = " ".join(words_of(document.text))
                self._run("INSERT INTO {words} (rowid, words) VALUES (?, ?)", row, words)
            self._run(
                "DELETE FROM {vectors} "
                "WHERE passage_digest NOT IN (SELECT passage_digest FROM {documents})"
            )

    def read(self, names: Sequence[str] | None = None) -> list[Document]:
        select = "SELECT name, kind, text, body FROM {documents}"
        with self._explained():
            if names is None:
                rows = self._run(select)
            else:
                rows = self._run(select + " WHERE " + _NAMED, json.dumps(names))
            return [Document(*row) for row in rows]

    def without_vectors(self, model: str) -> list[Document]:
        with self._explained():
            rows = self._run(
                "SELECT name, kind, text, body FROM {documents} d WHERE NOT EXISTS (SELECT 1 "
                "FROM {vectors} WHERE passage_digest = d.passage_digest AND model = ?)",
                model,
            )
            return [Document(*row) for row in rows]

    def add_vectors(self, model: str, by_passage: Mapping[str, Vector]) -> None:
        with self._explained(), self._db:
            for passage, vector in by_passage.items():
                row = (digest(passage), model, vector.tobytes())
                self._run("INSERT OR REPLACE INTO {vectors} VALUES (?, ?, ?)", *row)

    def best_by_words(self, words: Sequence[str], limit: int) -> Scores:
        with self._explained():
            rows = self._run(
                "SELECT name, score FROM (SELECT rowid, -bm25({words}) AS score FROM {words} "
                "WHERE {words} MATCH ? ORDER BY score DESC, rowid LIMIT ?) AS best "
                "JOIN {documents} d ON d.id = best.rowid",
                " OR ".join(f'"{word}"' for word in words),
                limit,
            )
            return dict(rows)

    def best_by_meaning(self, model: str, vector: Vector, limit: int) -> list[str]:
        import numpy as np

        with self._explained():
            names, matrix = self._all_vectors(model)
        if not names:
            return []
        similarity = matrix.reshape(len(names), -1) @ vector
        nearest = np.argpartition(-similarity, min(limit, len(names)) - 1)[:limit]
        return [names[row] for row in nearest]

    def scores_by_word(self, words: Sequence[str], names: Sequence[str]) -> list[Scores]:
        # The plus sign makes SQLite run the match once, and not again for each row.
        select = (
            "SELECT rowid, -bm25({words}) FROM {words} "
            "WHERE {words} MATCH ? AND +rowid IN (SELECT value FROM json_each(?))"
        )
        with self._explained():
            named = "SELECT id, name FROM {documents} WHERE " + _NAMED
            name_of = dict(self._run(named, json.dumps(names)))
            ids = json.dumps(list(name_of))
            return [
                {name_of[row]: score for row, score in self._run(select, f'"{word}"', ids)}
                for word in words
            ]

    def vectors(self, model: str, names: Sequence[str]) -> dict[str, Vector]:
        import numpy as np

        with self._explained():
            rows = self._run(_VECTORS + " AND " + _NAMED, model, json.dumps(names))
            return {name: np.frombuffer(vector, np.float32) for name, vector in rows}

    def close(self) -> None:
        self._db.close()

    def _all_vectors(self, model: str) -> tuple[list[str], Vector]:
        """All of a model's vectors end to end, kept until this or another process writes."""
        import numpy as np

        state = (model, self._db.total_changes, self._run("PRAGMA data_version").fetchone())
        if self._loaded is None or self._loaded[0] != state:
            names, numbers = [], bytearray()
            for name, vector in self._run(_VECTORS, model):
                names.append(name)
                numbers += vector
            self._loaded = (state, names, np.frombuffer(numbers, np.float32))
        return self._loaded[1:]

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(statement.format_map(self._tables), values)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise WarmlineError(f"Cannot use the search index {self._path}: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise WarmlineError(
                f"The search index {self._path} is damaged ({error}). Delete it to have it rebuilt."
            ) from error
