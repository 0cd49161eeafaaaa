"""The worker's client for the coordinator. Asks before each request, and uploads its work."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from warmline.errors import WarmlineError
from warmline.fleet.messages import (
    Admit,
    Ask,
    AwaitPing,
    Begin,
    FetchCommit,
    Message,
    Question,
    Save,
    Settle,
    Start,
)
from warmline.fleet.worker.worktree import Worktree
from warmline.session.events import ToolFinished, ToolStarted
from warmline.session.live import AnyEvent, Notice, SubagentEvent
from warmline.tools.traits import traits_of
from warmline.wire.failures import ProviderError

_SLOW_DOWN = (429, 529)


class FleetLimitError(WarmlineError):
    pass


class CoordinatorClient:
    def __init__(self, ask: Ask, worktree: Worktree) -> None:
        self._ask = ask
        self._worktree = worktree
        self._attempt = os.urandom(8).hex()
        self._requests = count()
        self._saved: dict[Path, int] = {}
        self._warnings: list[str] = []
        self._changing_calls: set[str] = set()
        self._files_changed = False
        self._one_save = asyncio.Lock()
        self._unsaved = asyncio.Event()

    async def begin(self) -> Start:
        return msgspec.convert(await self._call(Begin()), Start)

    async def fetch_commit(self) -> bytes:
        return bytes(await self._call(FetchCommit()))

    async def next_ping(self, message: AwaitPing) -> str | None:
        await self.save()
        suffix: str | None = await self._call(message)
        return suffix

    def note_restored(self, log: Path) -> None:
        """Mark a restored log as saved, since the coordinator already has it."""
        self._saved[log] = log.stat().st_size

    def listen(self, event: AnyEvent) -> None:
        match event:
            case SubagentEvent():
                self.listen(event.event)
            case Notice(level="warning"):
                self._warnings.append(event.text)
                self._unsaved.set()
            case ToolStarted() if not traits_of(event.name).read_only:
                self._changing_calls.add(event.call_id)
                self._unsaved.set()
            case ToolFinished() if event.result.call_id in self._changing_calls:
                self._files_changed = True

    @asynccontextmanager
    async def saving(self) -> AsyncIterator[None]:
        """Save while commands run too, so that the next attempt knows that it started."""

        async def save_news() -> None:
            while await self._unsaved.wait():
                self._unsaved.clear()
                # A command can pull files from under git. The save before the next request counts.
                with suppress(WarmlineError):
                    await self.save()

        saver = asyncio.create_task(save_news())
        try:
            yield
        finally:
            # Never in the middle of a save, which the coordinator may or may not have heard.
            async with self._one_save:
                saver.cancel()
            await asyncio.gather(saver, return_exceptions=True)

    async def save(self, *, with_files: bool = False) -> None:
        """Upload what is new. Logs are read first, so they never tell of a change not saved."""
        await asyncio.shield(self._save(with_files))

    @asynccontextmanager
    async def gate(self, estimate: Callable[[], float], *, priced: bool) -> AsyncIterator[None]:
        request = next(self._requests)
        settle = Settle(request, answered=False)
        try:
            await self.save()
            if refusal := await self._call(Admit(request, estimate() if priced else 0)):
                raise FleetLimitError(refusal)
            yield
            settle = Settle(request, answered=True)
        except ProviderError as error:
            limited = error.retryable and error.status in _SLOW_DOWN
            settle = Settle(request, False, limited, error.retry_after)
            raise
        finally:
            try:
                await self.save()
            finally:
                await self._call(settle)

    async def _save(self, with_files: bool) -> None:
        async with self._one_save:
            added = self._added_to_logs()
            with_files, self._files_changed = with_files or self._files_changed, False
            try:
                work = await self._worktree.snapshot() if with_files else None
            except WarmlineError:
                self._files_changed = True
                raise
            warnings, self._warnings = self._warnings, []
            if added or work or warnings:
                logs = {f"{path.parent.name}/{path.name}": lines for path, lines in added.items()}
                await self._call(Save(logs, work, warnings))
            for path, lines in added.items():
                self._saved[path] = self._saved.get(path, 0) + len(lines)

    def _added_to_logs(self) -> dict[Path, bytes]:
        added = {}
        for kind in ("sessions", "subagents"):
            for path in self._worktree.project_folder.glob(f"{kind}/*.jsonl"):
                with path.open("rb") as file:
                    file.seek(self._saved.get(path, 0))
                    added[path] = file.read()
        return {path: lines for path, lines in added.items() if lines}

    async def _call(self, message: Message) -> Any:
        question = msgspec.msgpack.encode(Question(self._attempt, message))
        if answer := await self._ask(question):
            return msgspec.msgpack.decode(answer)
        raise ConnectionError("the order was given to another worker")
