"""An index: a store kept in step with its documents, and the ranking of what it finds."""

import re
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from warmline.errors import InputError, WarmlineError
from warmline.search.store import Document, Scores, Store, version_of
from warmline.search.words import query_words

if TYPE_CHECKING:
    from warmline.search.embedder import Embedder

Progress = Callable[[int, int], None]
"""Told how many texts have been embedded, and of how many. It may raise to stop the work."""

# How many documents each ranking brings to the fusion.
_CANDIDATES = 100
# Vectors are saved this often, so that an interrupted sync keeps its work.
_TEXTS_PER_SAVE = 64
_LONGEST_QUERY = 10_000
# Neither UTF-8 nor PostgreSQL can hold these.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Changes(Struct, frozen=True):
    added: int
    changed: int
    removed: int


def open_index(
    place: Path | str | None,
    collection: str,
    embeddings: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> "Index":
    """Open a collection in a SQLite file (a Path), in PostgreSQL (a URL) or in memory (None).

    `embeddings` is a model's name on Hugging Face, a folder, "auto" (the default model where the
    extra is installed) or "off". It is loaded when first needed; if that fails, `warn` is told
    once and the index ranks by words alone. A failure of the database raises WarmlineError.
    """
    from warmline.search.models import chosen_model
    from warmline.search.sqlite import SqliteStore

    store = SqliteStore(Path(place) if place else None, collection)
    return Index(store, chosen_model(embeddings), warn)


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

    def sync(self, documents: Iterable[Document], progress: Progress | None = None) -> Changes:
        """Make the collection hold exactly these documents. Only what changed is indexed."""
        wanted: dict[str, Document] = {}
        for document in map(_storable, documents):
            if wanted.setdefault(document.name, document) != document:
                raise InputError(f"Two different entries are named {document.name!r}.")
        with self._lock:
            stored = self._store.versions()
            fresh = [new for name, new in wanted.items() if stored.get(name) != version_of(new)]
            removed = [name for name in stored if name not in wanted]
            if fresh or removed:
                self._store.write(fresh, removed)
        if wanted:
            self._embed_new_texts(progress)
        added = len(wanted.keys() - stored.keys())
        return Changes(added, len(fresh) - added, len(removed))

    def search(self, query: str, limit: int = 5) -> list[Document]:
        """The best documents first. The query is plain text: it has no operators."""
        query = _UNSTORABLE.sub(" ", query[:_LONGEST_QUERY])
        words = query_words(query)
        if not words or limit < 1:
            return []
        candidates = max(limit, _CANDIDATES)
        embedder = self._embedder()
        with self._lock:
            scores = self._store.by_words(words, candidates)
            if embedder:
                vector = embedder.embed_query(query)
                scores = _fuse(scores, self._store.by_meaning(embedder.id, vector, candidates))
            best = sorted(scores, key=lambda name: (-scores[name], name))[:limit]
            found = self._store.read(best)
        return sorted(found, key=lambda document: best.index(document.name))

    def documents(self) -> list[Document]:
        with self._lock:
            return sorted(self._store.read(), key=lambda document: document.name)

    def close(self) -> None:
        with self._lock:
            self._store.close()

    def _embed_new_texts(self, progress: Progress | None) -> None:
        """Searches from other threads go on meanwhile, with the vectors saved so far."""
        if not (embedder := self._embedder()):
            return
        with self._lock:
            texts = self._store.texts_without_vectors(embedder.id)
        for start in range(0, len(texts), _TEXTS_PER_SAVE):
            batch = texts[start : start + _TEXTS_PER_SAVE]
            vectors = {text: embedder.embed_document(text) for text in batch}
            with self._lock:
                self._store.add_vectors(embedder.id, vectors)
            if progress:
                progress(start + len(batch), len(texts))

    def _embedder(self) -> "Embedder | None":
        from warmline.search.models import load_model

        try:
            return load_model(self._model) if self._model else None
        except WarmlineError as error:
            self._model = None
            self._warn(f"{error} Searching by words alone.")
            return None


def _storable(document: Document) -> Document:
    return Document(*(_UNSTORABLE.sub("\ufffd", field) for field in structs.astuple(document)))


# The weight that Bruch, Gai and Ingber recommend ("An Analysis of Fusion Functions for Hybrid
# Retrieval", 2023), with each score scaled from its least possible value to the best one found.
_MEANING_WEIGHT = 0.8


def _fuse(by_words: Scores, by_meaning: Scores) -> Scores:
    """Mix scores, not ranks: ranks forget whether the first place was won by a mile or a hair."""
    if not by_words or not by_meaning:
        return by_words or by_meaning
    best_words = max(by_words.values())
    nearest, farthest = max(by_meaning.values()), min(by_meaning.values())
    return {
        name: _MEANING_WEIGHT * (by_meaning.get(name, farthest) + 1) / (nearest + 1)
        + (1 - _MEANING_WEIGHT) * by_words.get(name, 0) / best_words
        for name in by_words | by_meaning
    }
