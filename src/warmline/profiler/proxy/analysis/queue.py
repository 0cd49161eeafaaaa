"""The thread that analyses finished exchanges, and the backlog that waits for it."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from warmline.profiler.calls import ProxiedCall
from warmline.profiler.proxy.exchange import Exchange

# Past the first backlog new requests wait. Past the second they go unanalysed.
_SLOW_DOWN_BYTES = 64_000_000
_MOST_WAITING_BYTES = 512_000_000
# A stalled analysis, as on a full disk, must not stop the relay.
_STALLED_SECONDS = 10
# What an exchange holds besides its bodies, which also bounds a backlog of small ones.
_BYTES_PER_EXCHANGE = 16_000
# Analysis and relay share one interpreter, so a burst of requests is relayed first, for a while.
_QUIET_SECONDS = 0.015
_LONGEST_DEFERRAL = 0.5


class AnalysisQueue:
    def __init__(self, analyse: Callable[[Exchange], ProxiedCall]) -> None:
        self.waiting_bytes = 0
        self._analyse = analyse
        self._thread = ThreadPoolExecutor(1, "warmline-analysis")
        self._lock = threading.Lock()
        self._last_traffic = 0.0
        self._busy_since: float | None = None
        self._awaited = threading.Event()

    async def admit(self) -> None:
        """Take note of a new request, and hold it back while the backlog is long."""
        self.note_traffic()
        while self.waiting_bytes > _SLOW_DOWN_BYTES and not self._is_stalled():
            await asyncio.sleep(0.02)

    def note_traffic(self) -> None:
        self._last_traffic = time.monotonic()

    def add(self, exchange: Exchange) -> Future[ProxiedCall]:
        with self._lock:
            if self.waiting_bytes > _MOST_WAITING_BYTES:
                exchange.drop_bodies("requests came faster than they could be analysed")
            size = exchange.size + _BYTES_PER_EXCHANGE
            self.waiting_bytes += size
        self._last_traffic = now = time.monotonic()
        return self._thread.submit(self._run, exchange, size, now + _LONGEST_DEFERRAL)

    def run(self, work: Callable[[], object]) -> None:
        """Queue other work that must not run beside an analysis."""
        self._thread.submit(work)

    def wait_until_empty(self) -> None:
        self._awaited.set()
        with suppress(RuntimeError):  # After `close` there is nothing left to wait for.
            self._thread.submit(self._awaited.clear).result()

    def close(self) -> None:
        self._thread.shutdown()

    def _run(self, exchange: Exchange, size: int, latest_start: float) -> ProxiedCall:
        self._wait_for_quiet(latest_start)
        self._busy_since = time.monotonic()
        try:
            return self._analyse(exchange)
        finally:
            self._busy_since = None
            with self._lock:
                self.waiting_bytes -= size

    def _is_stalled(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > _STALLED_SECONDS

    def _wait_for_quiet(self, deadline: float) -> None:
        while self.waiting_bytes < _SLOW_DOWN_BYTES / 2:
            pause = min(self._last_traffic + _QUIET_SECONDS, deadline) - time.monotonic()
            if pause <= 0 or self._awaited.wait(pause):
                return
