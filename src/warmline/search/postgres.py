"""The shared store: PostgreSQL with pgvector. Reading it needs no right to write."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from warmline.errors import InputError, WarmlineError
from warmline.search.passages import passage_of
from warmline.search.store import Document, Scores, Vector, digest, version_of
from warmline.search.words import words_of
from warmline.storage import check_format
from warmline.text import one_line

FORMAT = 1
# After a write of this size, the planner's statistics cannot wait for autovacuum.
_MANY_DOCUMENTS = 500
# A database that is unreachable must not hold up the agent. The URL can override these.
_PATIENCE = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}

_SCHEMA = f"""
CREATE EXTENSION IF NOT EXISTS vector;
CREATE TABLE warmline_format AS SELECT {FORMAT} AS format;
CREATE TABLE warmline_documents (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    collection text NOT NULL, name text NOT NULL, version bytea NOT NULL,
    passage_digest bytea NOT NULL, length integer NOT NULL,
    kind text NOT NULL, text text NOT NULL, body text NOT NULL,
    UNIQUE (collection, name)
);
CREATE INDEX ON warmline_documents (collection, passage_digest) INCLUDE (length);
CREATE TABLE warmline_words (
    document bigint NOT NULL, collection text NOT NULL, stem text NOT NULL,
    uses integer NOT NULL, length integer NOT NULL
);
CREATE INDEX ON warmline_words (collection, stem) INCLUDE (document, uses, length);
CREATE INDEX ON warmline_words (document);
CREATE TABLE warmline_vectors (
    collection text, model text, passage_digest bytea, vector vector NOT NULL,
    PRIMARY KEY (collection, model, passage_digest)
);
"""
_STEM = "coalesce((ts_lexize('english_stem', word))[1], word)"
_INSERT = f"""
WITH new AS (
    INSERT INTO warmline_documents VALUES (
        DEFAULT, %(collection)s, %(name)s, %(version)s, %(passage_digest)s, %(length)s,
        %(kind)s, %(text)s, %(body)s
    ) RETURNING id
)
INSERT INTO warmline_words
SELECT id, %(collection)s, {_STEM} AS stem, count(*), %(length)s
FROM new, unnest(string_to_array(%(words)s, ' ')) AS word GROUP BY id, stem
"""
_DELETE = """
WITH gone AS (
    DELETE FROM warmline_documents WHERE collection = %(collection)s AND name = ANY(%(names)s)
    RETURNING id
)
DELETE FROM warmline_words WHERE document = ANY(ARRAY(SELECT id FROM gone))
"""
_DELETE_UNUSED_VECTORS = """
DELETE FROM warmline_vectors v WHERE collection = %(collection)s AND NOT EXISTS (
    SELECT FROM warmline_documents
    WHERE collection = v.collection AND passage_digest = v.passage_digest
)
"""
# PostgreSQL's own ts_rank ignores how rare a word is. This is BM25 with the constants of FTS5
# (k1 = 1.2, b = 0.75), so that both stores rank alike.
_HITS = f"""
WITH whole AS MATERIALIZED (
    SELECT count(*)::float AS size, avg(length)::float AS usual_length
    FROM warmline_documents WHERE collection = %(collection)s
), hits AS (
    SELECT word, document,
        greatest(ln((size - holders + 0.5) / (holders + 0.5)), 1e-6)
        * uses * 2.2 / (uses + 1.2 * (0.25 + 0.75 * length / usual_length)) AS score
    FROM whole, unnest(%(words)s::text[]) AS word, LATERAL (
        SELECT document, uses, length, (count(*) OVER ())::float AS holders
        FROM warmline_words WHERE collection = %(collection)s AND stem = {_STEM}
    ) AS hit
)
"""
_BEST_BY_WORDS = f"""{_HITS}
SELECT name, total FROM (
    SELECT document, sum(score) AS total FROM hits
    GROUP BY document ORDER BY total DESC, document LIMIT %(limit)s
) AS best JOIN warmline_documents ON id = document
"""
_SCORES_BY_WORD = f"""{_HITS}
SELECT word, name, score FROM hits JOIN warmline_documents ON id = document
WHERE collection = %(collection)s AND name = ANY(%(names)s)
"""
_BEST_BY_MEANING = """
SELECT name FROM (
    SELECT collection, passage_digest, vector <#> %(vector)s::real[]::vector AS distance
    FROM warmline_vectors WHERE collection = %(collection)s AND model = %(model)s
    ORDER BY distance LIMIT %(limit)s
) AS nearest JOIN warmline_documents USING (collection, passage_digest)
ORDER BY distance, name LIMIT %(limit)s
"""
_VECTORS = """
SELECT name, vector_send(vector)
FROM warmline_documents JOIN warmline_vectors USING (collection, passage_digest)
WHERE collection = %(collection)s AND model = %(model)s AND name = ANY(%(names)s)
"""
_WITHOUT_VECTORS = """
SELECT name, kind, text, body FROM warmline_documents d
WHERE collection = %(collection)s AND NOT EXISTS (
    SELECT FROM warmline_vectors
    WHERE collection = d.collection AND model = %(model)s AND passage_digest = d.passage_digest
)
"""


class PostgresStore:
    def __init__(self, url: str, collection: str) -> None:
        try:
            self._settings: dict[str, Any] = _PATIENCE | conninfo_to_dict(url)
        except psycopg.Error:
            # The library's message may quote the password.
            raise InputError(
                "The database URL is malformed. Write postgresql://USER@HOST:PORT/DATABASE, with "
                "special characters percent-encoded."
            ) from None
        self._collection = collection
        self._has_tables = False
        with self._explained():
            self._db = self._connect()
            try:
                self._find_tables()
            except BaseException:
                self._db.close()
                raise

    def versions(self) -> dict[str, bytes]:
        select = "SELECT name, version FROM warmline_documents WHERE collection = %(collection)s"
        return dict(self._select(select))

    def write(self, changed: Sequence[Document], removed: Sequence[str]) -> None:
        outdated = [*removed, *(document.name for document in changed)]
        with self._writing() as cursor:
            cursor.execute(_DELETE, {"collection": self._collection, "names": outdated})
            cursor.executemany(_INSERT, map(self._row, changed))
            if len(outdated) >= _MANY_DOCUMENTS:
                cursor.execute("ANALYZE warmline_documents, warmline_words")
            cursor.execute(_DELETE_UNUSED_VECTORS, {"collection": self._collection})

    def read(self, names: Sequence[str] | None = None) -> list[Document]:
        select = (
            "SELECT name, kind, text, body FROM warmline_documents "
            "WHERE collection = %(collection)s"
        )
        named = "" if names is None else " AND name = ANY(%(names)s)"
        return [Document(*row) for row in self._select(select + named, names=names)]

    def without_vectors(self, model: str) -> list[Document]:
        return [Document(*row) for row in self._select(_WITHOUT_VECTORS, model=model)]

    def add_vectors(self, model: str, by_passage: Mapping[str, Vector]) -> None:
        with self._writing() as cursor:
            cursor.executemany(
                "INSERT INTO warmline_vectors VALUES (%s, %s, %s, %s::real[]::vector) "
                "ON CONFLICT DO NOTHING",
                [
                    (self._collection, model, digest(passage), vector.tolist())
                    for passage, vector in by_passage.items()
                ],
            )

    def best_by_words(self, words: Sequence[str], limit: int) -> Scores:
        return dict(self._select(_BEST_BY_WORDS, words=words, limit=limit))

    def best_by_meaning(self, model: str, vector: Vector, limit: int) -> list[str]:
        rows = self._select(_BEST_BY_MEANING, model=model, vector=vector.tolist(), limit=limit)
        return [name for (name,) in rows]

    def scores_by_word(self, words: Sequence[str], names: Sequence[str]) -> list[Scores]:
        scores: dict[str, Scores] = {word: {} for word in words}
        for word, name, score in self._select(_SCORES_BY_WORD, words=words, names=names):
            scores[word][name] = score
        return list(scores.values())

    def vectors(self, model: str, names: Sequence[str]) -> dict[str, Vector]:
        import numpy as np

        # pgvector's binary form is a header of four bytes, then big-endian floats.
        return {
            name: np.frombuffer(sent, ">f4", offset=4).astype(np.float32)
            for name, sent in self._select(_VECTORS, model=model, names=names)
        }

    def close(self) -> None:
        self._db.close()

    def _row(self, document: Document) -> dict[str, object]:
        words = words_of(document.text)
        return {
            "collection": self._collection,
            "name": document.name,
            "version": version_of(document),
            "passage_digest": digest(passage_of(document)),
            "length": len(words),
            "kind": document.kind,
            "text": document.text,
            "body": document.body,
            "words": " ".join(words),
        }

    def _select(self, query: str, **values: object) -> list[Any]:
        with self._explained():
            self._reconnect_if_dropped()
            if not self._find_tables():
                return []
            return self._db.execute(query, values | {"collection": self._collection}).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[psycopg.Cursor[Any]]:
        """One transaction, and one writer at a time."""
        with self._explained():
            self._reconnect_if_dropped()
            with self._db.transaction(), self._db.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(hashtext('warmline'))")
                if not self._find_tables():
                    cursor.execute(_SCHEMA)
                yield cursor

    def _find_tables(self) -> bool:
        """Look for the tables. Until the first write creates them, every collection is empty."""
        if self._has_tables:
            return True
        exists = "SELECT 1 FROM pg_class WHERE relname = %s AND pg_table_is_visible(oid)"
        if not self._db.execute(exists, ["warmline_format"]).fetchone():
            return False
        [(found,)] = self._db.execute("SELECT format FROM warmline_format")
        check_format(self._title, found, FORMAT)
        self._has_tables = True
        return True

    def _connect(self) -> psycopg.Connection[Any]:
        # Prepared statements would outlive their plans as tables grow, and upset some poolers.
        return psycopg.connect(**self._settings, autocommit=True, prepare_threshold=None)

    def _reconnect_if_dropped(self) -> None:
        """Reopen the connection, since a session idles for hours and servers restart."""
        try:
            self._db.execute("")
        except psycopg.OperationalError:
            self._db = self._connect()

    @property
    def _title(self) -> str:
        host, name = self._settings.get("host"), self._settings.get("dbname")
        return "PostgreSQL" + (f" at {host}" if host else "") + (f" ({name})" if name else "")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = one_line(str(error).partition("\n")[0], 200).rstrip(".")
            if 'extension "vector"' in cause:
                cause += ". Have its administrator install pgvector and run CREATE EXTENSION vector"
            elif isinstance(error, psycopg.OperationalError):
                cause += ". Check the URL, and that the server is running"
            raise WarmlineError(f"Cannot use {self._title}: {cause}.") from error
