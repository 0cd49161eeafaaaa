"""Keeps the search index in step with the working files, in the background."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from hashlib import sha256

from warmline.errors import WarmlineError
from warmline.search import Document, Index, open_index
from warmline.text import plural
from warmline.workspace.checkout import Checkout
from warmline.workspace.chunks import chunks
from warmline.workspace.context import WorkspaceContext
from warmline.workspace.progress import ProgressMeter, from_any_thread
from warmline.workspace.secrets import is_secret_file

# Leaving waits this long for a write under way. One that is abandoned is rolled back.
_CLOSING_SECONDS = 10


class _StoppedError(Exception):
    pass


class _IndexingRun:
    """One run of the indexer."""

    def __init__(self, work: Callable[["_IndexingRun"], None]) -> None:
        self.searchable: Future[None] = Future()
        """Done once the words are in. Embedding may go on for much longer."""
        self.searchable.set_running_or_notify_cancel()
        self.stopping = False
        self.thread = threading.Thread(target=work, args=(self,), daemon=True)
        self.thread.start()

    def check(self) -> None:
        if self.stopping:
            raise _StoppedError

    def release(self) -> None:
        if not self.searchable.done():
            self.searchable.set_result(None)


class CodeIndex:
    def __init__(self, context: WorkspaceContext) -> None:
        self._context = context
        self._checkout = Checkout(context)
        self._warn, self._progress = context.warn, context.progress
        self._index: Index | None = None
        self._database = context.search.database
        self._pass: _IndexingRun | None = None
        self._indexed: dict[str, str] | None = None
        """The stamps of the files that the index holds. None after a failure."""
        self._chunks: dict[tuple[str, str], list[Document]] = {}
        self._searching = asyncio.Lock()

    def start(self) -> _IndexingRun:
        if not self._pass:
            self._warn = from_any_thread(self._context.warn)
            self._progress = from_any_thread(self._context.progress)
            self._pass = _IndexingRun(self._update)
        return self._pass

    async def search(self, query: str, limit: int) -> list[Document]:
        """Index whatever changed, then search."""
        async with self._searching:
            try:
                return await self._search(query, limit)
            except WarmlineError:
                self._indexed = None
                if not self._database:
                    raise
            # The database has gone since the last pass. The next one gives way to a local index.
            return await self._search(query, limit)

    async def close(self) -> None:
        if await self._stop(_CLOSING_SECONDS) and self._index:
            self._index.close()

    async def _search(self, query: str, limit: int) -> list[Document]:
        with suppress(WarmlineError, OSError):
            await asyncio.wrap_future(self.start().searchable)
        if await asyncio.to_thread(self._sources) != self._indexed:
            await self._stop(None)
        await asyncio.wrap_future(self.start().searchable)
        assert self._index
        return await asyncio.to_thread(self._index.search, query, limit)

    async def _stop(self, seconds: float | None) -> bool:
        if self._pass:
            self._pass.stopping = True
            await asyncio.to_thread(self._pass.thread.join, seconds)
            if self._pass.thread.is_alive():
                return False
        self._pass = None
        return True

    def _sources(self) -> dict[str, str]:
        sources = self._checkout.sources()
        return {name: stamp for name, stamp in sources.items() if not is_secret_file(name)}

    def _update(self, this: _IndexingRun) -> None:
        self._indexed = None
        try:
            sources = self._sources()
            try:
                self._sync(sources, this)
            except WarmlineError as error:
                if not self._database:
                    raise
                self._warn(f"{error} Indexing the code on this machine instead.")
                if self._index:
                    self._index.close()
                self._index = self._database = None
                self._sync(sources, this)
        except _StoppedError:
            self._indexed = None
        except Exception as error:  # noqa: BLE001  A search that waits must be told, whatever it is.
            self._indexed = None
            self._warn(f"The code index is not up to date: {error}")
            if not this.searchable.done():
                this.searchable.set_exception(error)
        finally:
            this.release()

    def _sync(self, sources: dict[str, str], this: _IndexingRun) -> None:
        self._index = self._index or self._open()
        meter = ProgressMeter("Embedding code", "chunks", self._progress)

        def embedded(done: int, total: int) -> None:
            self._indexed = sources
            this.release()
            this.check()
            meter.show(done, total)

        is_first = not self._chunks
        changes = self._index.sync(self._documents(sources, this), embedded)
        self._indexed = sources
        if is_first and (fresh := changes.added + changes.changed):
            self._progress(f"Indexed {plural(fresh, 'chunk')} of code.")

    def _documents(self, sources: dict[str, str], this: _IndexingRun) -> Iterator[Document]:
        meter = ProgressMeter("Indexing code", "files", self._progress)
        current = {}
        for done, source in enumerate(sources.items(), 1):
            this.check()
            if (pieces := self._chunks.get(source)) is None:
                pieces = chunks(source[0], self._checkout.read(source[0]))
            current[source] = pieces
            yield from pieces
            meter.show(done, len(sources))
        self._chunks = current

    def _open(self) -> Index:
        """Each working copy has a collection of its own, since each holds different files."""
        context = self._context
        copy = sha256(os.fsencode(f"{os.uname().nodename}:{context.workspace}")).hexdigest()[:16]
        if self._database:
            return open_index(self._database, f"code {copy}", context.search.embeddings, self._warn)
        # A container gets a new host name at every start, and must keep its local index.
        collection = f"code {os.fsencode(context.workspace).hex()}"
        file = context.index_folder / "code.sqlite"
        return open_index(file, collection, context.search.embeddings, self._warn)
