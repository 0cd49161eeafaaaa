"""Searches the catalog without ever making the session wait long for an index or a database."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import cached_property, partial
from typing import TypeVar

from warmline.catalog.documents import COLLECTION, from_team, to_document
from warmline.catalog.entries import Entry, plain_name
from warmline.catalog.surroundings import Surroundings
from warmline.config.catalog import CatalogSettings
from warmline.errors import InputError, WarmlineError
from warmline.search import Document, Index, open_index
from warmline.session.store import project_folder

_T = TypeVar("_T")
# Time for a batch of embeddings to end: the interpreter may crash if it exits under one.
_CLOSING_SECONDS = 2
_TEAM_SEARCH_SECONDS = 5


class _ClosedError(Exception):
    pass


class Finder:
    def __init__(self, settings: CatalogSettings, surroundings: Surroundings) -> None:
        self._settings = settings
        self._file = project_folder(surroundings.home, surroundings.root) / "catalog.sqlite"
        self._loop = asyncio.get_running_loop()
        self._warn = surroundings.warn
        self._lock = asyncio.Lock()
        self._indexed: Sequence[Entry] = ()
        self._stamp: list[int] = []
        self._began = 0.0
        self._words: Index | None = None
        self._meaning: asyncio.Future[Index | None] | None = None
        self._team: Index | None = None
        self._closed = False

    @cached_property
    def team_entries(self) -> asyncio.Future[list[Entry]]:
        return _in_background(self._read_team)

    async def search(
        self, entries: Sequence[Entry], query: str, limit: int, patience: float
    ) -> list[str]:
        """Ranks by words alone while embeddings that began `patience` seconds ago are not ready."""
        async with self._lock:
            changed = entries is not self._indexed
            # Another session in this repository may have indexed other entries since.
            if self._words is None or changed or self._stamp != self._file_stamp():
                documents = [to_document(entry) for entry in entries]
                self._words = await asyncio.to_thread(self._index_words, documents)
                self._indexed, self._stamp = entries, self._file_stamp()
                if self._meaning is None or changed:
                    self._meaning = _in_background(partial(self._index_meaning, documents))
                    self._began = self._loop.time()
            words, meaning = self._words, self._meaning
        assert meaning
        await asyncio.wait([meaning], timeout=self._began + patience - self._loop.time())
        index = (meaning.result() if meaning.done() else None) or words
        found = await asyncio.to_thread(index.search, query, limit)
        if self._team:
            shared = _in_background(partial(self._with_team, found, query, limit, index.model))
            await asyncio.wait([shared], timeout=min(patience, _TEAM_SEARCH_SECONDS))
            found = shared.result() if shared.done() else found
        return [plain_name(document.name) for document in found]

    async def close(self) -> None:
        self._closed = True
        if self._meaning:
            await asyncio.wait([self._meaning], timeout=_CLOSING_SECONDS)
        if self._team:
            _in_background(self._team.close)

    def _file_stamp(self) -> list[int]:
        files = (self._file, self._file.with_name(f"{self._file.name}-wal"))
        return [file.stat().st_mtime_ns for file in files if file.is_file()]

    def _index_words(self, documents: list[Document]) -> Index:
        try:
            index = self._words or open_index(self._file, COLLECTION, "off")
            index.sync(documents)
        except WarmlineError as error:
            self._tell(f"{error} The catalog is indexed in memory for now.")
            index = open_index(None, COLLECTION, "off")
            index.sync(documents)
        return index

    def _index_meaning(self, documents: list[Document]) -> Index | None:
        def stop_if_closed(done: int, total: int) -> None:
            if self._closed:
                raise _ClosedError

        try:
            index = open_index(self._file, COLLECTION, self._settings.embeddings, self._tell)
            if index.model:
                index.sync(documents, stop_if_closed)
                return index
        except (WarmlineError, _ClosedError) as error:
            self._tell(f"{error} The catalog is searched by words alone.")
        return None

    def _read_team(self) -> list[Entry]:
        settings = self._settings
        try:
            team = open_index(settings.database, COLLECTION, settings.embeddings, self._tell)
            documents = team.documents()
        except WarmlineError as error:
            self._tell(f"{error} Carrying on without the team's catalog.")
            return []
        self._team = team
        entries = []
        for document in documents:
            try:
                entries.append(from_team(document))
            except InputError as error:
                self._tell(str(error))
        return entries

    def _with_team(
        self, local: list[Document], query: str, limit: int, model: str | None
    ) -> list[Document]:
        """Scores from two stores do not compare, so the best of both are ranked again together."""
        assert self._team
        try:
            shared = self._team.search(query, limit)
        except WarmlineError as error:
            self._tell(f"{error} Searched without the team's catalog.")
            return local
        with closing(open_index(None, COLLECTION, model or "off")) as finalists:
            finalists.sync({document.name: document for document in (*shared, *local)}.values())
            return finalists.search(query, limit)

    def _tell(self, text: str) -> None:
        """From any thread."""
        if not self._closed:
            self._loop.call_soon_threadsafe(self._warn, text)


def _in_background(work: Callable[[], _T]) -> asyncio.Future[_T]:
    """Unlike `asyncio.to_thread`, a download or a connection that hangs does not delay the exit."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 - raised again in whoever takes the result
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)
