"""An index: a store kept in step with its documents, and the ranking of what it finds."""

import re
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from warmline.errors import InputError, WarmlineError, install_extra
from warmline.search.models import chosen_model, load_model
from warmline.search.passages import passage_of
from warmline.search.store import Document, Store, version_of
from warmline.search.words import query_words

if TYPE_CHECKING:
    from warmline.search.embedder import Embedder

Progress = Callable[[int, int], None]
"""Told how many texts have been embedded, and of how many. It may raise to stop the work."""

# How many documents each of words and meaning puts forward.
_CANDIDATES = 50
# A close match has most of the query's words, or this many.
_CLOSE_WORDS = 3
# Or this cosine. With the default model, unrelated needs score up to 0.24 against the built-in
# tools, and their paraphrases from 0.34.
_CLOSE_MEANING = 0.33
# Vectors are saved this often, so that an interrupted sync keeps its work.
_PASSAGES_PER_SAVE = 64
_LONGEST_QUERY = 10_000
# Neither UTF-8 nor PostgreSQL can hold these.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Changes(Struct, frozen=True):
    added: int
    changed: int
    removed: int


def open_index(
    location: Path | str | None,
    collection: str,
    embeddings: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> "Index":
    """Open a collection in a SQLite file (a Path), in PostgreSQL (a URL) or in memory (None).

    `embeddings` is a model's name on Hugging Face, a folder, "auto" (the default model where the
    extra is installed) or "off". It is loaded when first needed; if that fails, `warn` is told
    once and the index ranks by words alone. A failure of the database raises WarmlineError.
    """
    return Index(_open_store(location, _cleaned(collection)), chosen_model(embeddings), warn)


def check_url(url: str) -> None:
    if not url.startswith(("postgresql://", "postgres://")):
        raise InputError("The database URL must start with postgresql://.")


def _open_store(location: Path | str | None, collection: str) -> Store:
    if not isinstance(location, str):
        from warmline.search.sqlite import SqliteStore

        return SqliteStore(location, collection)
    check_url(location)
    try:
        from warmline.search.postgres import PostgresStore
    except ImportError as error:
        raise WarmlineError(f"PostgreSQL needs an extra. {install_extra('postgres')}") from error
    return PostgresStore(location, collection)


class Index:
    def __init__(self, store: Store, model: str | None, warn: Callable[[str], None]) -> None:
        self._store = store
        self._model = model
        self._warn = warn
        self._lock = threading.Lock()

    @property
    def model(self) -> str | None:
        """The embedding model in use. None from the moment that it fails."""
        return self._model

    def sync(
        self, documents: Iterable[Document], progress: Progress | None = None, prune: bool = True
    ) -> Changes:
        changes = self.store(documents, prune)
        self.embed(progress)
        return changes

    def store(self, documents: Iterable[Document], prune: bool = True) -> Changes:
        """Hold these documents and, with `prune`, no others. Only what changed is indexed."""
        wanted: dict[str, Document] = {}
        for document in map(_storable, documents):
            if wanted.setdefault(document.name, document) != document:
                raise InputError(f"Two different entries are named {document.name!r}.")
        with self._lock:
            stored = self._store.versions()
            fresh = [new for name, new in wanted.items() if stored.get(name) != version_of(new)]
            removed = [name for name in stored if prune and name not in wanted]
            if fresh or removed:
                self._store.write(fresh, removed)
        added = len(wanted.keys() - stored.keys())
        return Changes(added, len(fresh) - added, len(removed))

    def embed(self, progress: Progress | None = None) -> None:
        """Embed what has no vector yet. Other threads can search meanwhile."""
        if not (embedder := self._embedder()):
            return
        with self._lock:
            documents = self._store.without_vectors(embedder.id)
        passages = list(dict.fromkeys(map(passage_of, documents)))
        for start in range(0, len(passages), _PASSAGES_PER_SAVE):
            batch = passages[start : start + _PASSAGES_PER_SAVE]
            vectors = {passage: embedder.embed_passage(passage) for passage in batch}
            with self._lock:
                self._store.add_vectors(embedder.id, vectors)
            if progress:
                progress(start + len(batch), len(passages))

    def copy_vectors(self, source: "Index") -> None:
        """Copy the vectors of documents that both hold, if the source used the same model."""
        if not (embedder := self._embedder()):
            return
        with self._lock:
            lacking = self._store.without_vectors(embedder.id)
        names, passages = [each.name for each in lacking], set(map(passage_of, lacking))
        with source._lock:
            theirs, vectors = source._store.read(names), source._store.vectors(embedder.id, names)
        offered = {passage_of(each): vectors[each.name] for each in theirs if each.name in vectors}
        with self._lock:
            self._store.add_vectors(embedder.id, {p: offered[p] for p in passages & offered.keys()})

    def search(self, query: str, limit: int = 5, *, by_meaning: bool = True) -> list[Document]:
        """The best documents first. The query is plain text: it has no operators."""
        query = _cleaned(query[:_LONGEST_QUERY])
        words = query_words(query)
        if not words or limit < 1:
            return []
        embedder = self._embedder() if by_meaning else None
        with self._lock:
            scores = self._store.best_by_words(words, max(limit, _CANDIDATES))
            best = sorted(scores, key=lambda name: (-round(scores[name], 9), name))
            if embedder:
                best = self._with_meaning(embedder, query, best, limit)
            found = self._store.read(best[:limit])
        return sorted(found, key=lambda document: best.index(document.name))

    def close_matches(self, query: str, names: list[str], *, by_meaning: bool = True) -> set[str]:
        """Those of some results that share more with the query than a stray word or a topic."""
        query = _cleaned(query[:_LONGEST_QUERY])
        words = query_words(query)
        if not (words and names):
            return set()
        embedder = self._embedder() if by_meaning else None
        with self._lock:
            by_word = self._store.scores_by_word(words, names)
            vectors = self._store.vectors(embedder.id, names) if embedder else {}
        enough = min(len(words) // 2 + 1, _CLOSE_WORDS)
        close = {name for name in names if sum(name in scores for scores in by_word) >= enough}
        if embedder and vectors.keys() - close:
            meaning = embedder.embed_query(query)
            close |= {name for name, each in vectors.items() if each @ meaning >= _CLOSE_MEANING}
        return close

    def documents(self) -> list[Document]:
        with self._lock:
            return sorted(self._store.read(), key=lambda document: document.name)

    def close(self) -> None:
        with self._lock:
            self._store.close()

    def _with_meaning(
        self, embedder: "Embedder", query: str, by_words: list[str], limit: int
    ) -> list[str]:
        from warmline.search.ranking import rank

        vector = embedder.embed_query(query)
        by_meaning = self._store.best_by_meaning(embedder.id, vector, max(limit, _CANDIDATES))
        if not by_meaning:
            return by_words
        names = sorted({*by_words, *by_meaning})
        vectors = self._store.vectors(embedder.id, names)
        scores_by_word = self._store.scores_by_word(query_words(query), names)
        return rank(vector, names, vectors, scores_by_word, limit)

    def _embedder(self) -> "Embedder | None":
        try:
            return load_model(self._model, self._warn) if self._model else None
        except WarmlineError as error:
            self._model = None
            self._warn(f"{error} Searching by words alone.")
            return None


def _storable(document: Document) -> Document:
    return Document(*map(_cleaned, structs.astuple(document)))


def _cleaned(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)
