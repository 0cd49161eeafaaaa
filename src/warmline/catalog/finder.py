"""Searches the catalog without ever making the session wait long for a model or a database.

The team's entries join the local ones in one index, since the scores of two do not compare.
"""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from typing import TypeVar

from msgspec.structs import replace

from warmline.catalog.context import CatalogContext
from warmline.catalog.documents import COLLECTION, from_team, to_document
from warmline.catalog.entries import TEAM, Entry
from warmline.config.catalog import CatalogSettings
from warmline.errors import InputError, WarmlineError
from warmline.search import Document, Index, open_index
from warmline.session.store import project_folder

_T = TypeVar("_T")
# Time for a batch of embeddings to end: the interpreter may crash if it exits under one.
_CLOSING_SECONDS = 2


class _StoppedError(Exception):
    pass


class Finder:
    def __init__(self, settings: CatalogSettings, context: CatalogContext) -> None:
        self._settings = settings
        self._file = project_folder(context.home, context.root) / "catalog.sqlite"
        self._loop = asyncio.get_running_loop()
        self._warn = context.warn
        self._lock = asyncio.Lock()
        self._index: Index | None = None
        self._indexed: Mapping[str, Entry] = {}
        self._stamp = 0
        self._embedding: asyncio.Future[None] | None = None
        self._embedding_began = 0.0
        self._stop_embedding = threading.Event()
        self._team: Index | None = None
        self._published: dict[str, Document] = {}
        self._closed = False

    @cached_property
    def team_entries(self) -> asyncio.Future[list[Entry]]:
        return _in_background(self._read_team)

    async def search(
        self, entries: Mapping[str, Entry], query: str, limit: int, wait_seconds: float
    ) -> dict[str, bool]:
        """Find names, the best first, each with whether it matches closely.

        Rank by words alone if embeddings that began `wait_seconds` ago are not ready.
        """
        async with self._lock:
            # Another session in this repository may have indexed other entries since.
            if entries is not self._indexed or self._stamp != self._file_stamp():
                changed = await asyncio.to_thread(self._store, entries)
                self._indexed, self._stamp = entries, self._file_stamp()
                if changed or not self._embedding:
                    self._start_embedding()
            index, embedding = self._index, self._embedding
        assert index
        assert embedding
        waited = self._loop.time() - self._embedding_began
        await asyncio.wait([embedding], timeout=wait_seconds - waited)
        by_meaning = embedding.done()
        found = await asyncio.to_thread(index.search, query, limit, by_meaning=by_meaning)
        names = [document.name for document in found]
        close = await asyncio.to_thread(index.close_matches, query, names, by_meaning=by_meaning)
        return {name: name in close for name in names}

    async def close(self) -> None:
        self._closed = True
        self._stop_embedding.set()
        if self._embedding:
            await asyncio.wait([self._embedding], timeout=_CLOSING_SECONDS)
        for index in filter(None, (self._index, self._team)):
            _in_background(index.close)

    def _file_stamp(self) -> int:
        with suppress(OSError):
            return self._file.stat().st_mtime_ns
        return 0

    def _store(self, entries: Mapping[str, Entry]) -> bool:
        """Index the entries, and say whether that changed anything."""
        documents = [
            self._published[name] if entry.group == TEAM else to_document(entry)
            for name, entry in entries.items()
        ]
        model = self._settings.embeddings
        try:
            self._index = self._index or open_index(self._file, COLLECTION, model, self._tell)
            changes = self._index.store(documents)
        except WarmlineError as error:
            self._tell(f"{error} The catalog is indexed in memory for now.")
            self._index = open_index(None, COLLECTION, model, self._tell)
            changes = self._index.store(documents)
        return bool(changes.added or changes.changed)

    def _start_embedding(self) -> None:
        self._stop_embedding.set()
        self._stop_embedding = threading.Event()
        self._embedding = _in_background(partial(self._embed, self._stop_embedding))
        self._embedding_began = self._loop.time()

    def _embed(self, stop: threading.Event) -> None:
        def check(done: int, total: int) -> None:
            if stop.is_set():
                raise _StoppedError

        assert self._index
        if self._team:
            # This only saves work: what does not arrive is embedded here.
            with suppress(WarmlineError):
                self._index.copy_vectors(self._team)
        try:
            with suppress(_StoppedError):
                self._index.embed(check)
        except WarmlineError as error:
            self._tell(f"{error} Some entries can be found only by their words.")

    def _read_team(self) -> list[Entry]:
        try:
            self._team = open_index(self._settings.database, COLLECTION)
            documents = self._team.documents()
        except WarmlineError as error:
            self._tell(f"{error} Carrying on without the team's catalog.")
            return []
        entries = []
        for document in documents:
            try:
                entry = from_team(document)
            except InputError as error:
                self._tell(str(error))
            else:
                entries.append(entry)
                self._published.setdefault(entry.name, replace(document, name=entry.name))
        return entries

    def _tell(self, text: str) -> None:
        """Warn the user, from any thread."""
        if not self._closed:
            self._loop.call_soon_threadsafe(self._warn, text)


def _in_background(work: Callable[[], _T]) -> asyncio.Future[_T]:
    """Run in a daemon thread, so that a download or connection that hangs cannot delay the exit."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 - raised again in whoever takes the result
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)
