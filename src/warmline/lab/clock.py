"""A clock that moves only when it is told to."""

import asyncio
import threading
from contextlib import suppress

from warmline.clock import SystemClock

# 2026-12-01 09:00 UTC
_START = 1_796_115_600.0


class ManualClock:
    """Safe to share between threads and event loops."""

    def __init__(self, now: float = _START) -> None:
        self._now = now
        self._lock = threading.Lock()
        self._sleepers: dict[asyncio.Event, tuple[float, asyncio.AbstractEventLoop]] = {}

    def now(self) -> float:
        return self._now

    @property
    def sleepers(self) -> list[float]:
        """The times at which someone wants waking."""
        with self._lock:
            return sorted(due for due, _ in self._sleepers.values() if due > self._now)

    async def sleep(self, seconds: float) -> None:
        if seconds <= 0:
            return
        woken = asyncio.Event()
        with self._lock:
            self._sleepers[woken] = (self._now + seconds, asyncio.get_running_loop())
        try:
            await woken.wait()
        finally:
            with self._lock:
                del self._sleepers[woken]

    def advance(self, seconds: float) -> None:
        """Jump, as a machine does when it wakes from a suspend."""
        self.advance_to(self._now + seconds)

    def advance_to(self, moment: float) -> None:
        with self._lock:
            self._now = moment
            for woken, (due, loop) in self._sleepers.items():
                if due <= moment:
                    with suppress(RuntimeError):  # Its loop has closed.
                        loop.call_soon_threadsafe(woken.set)


class SkippingClock(SystemClock):
    """Keeps real time, for clients that run their own timers, but can also jump ahead."""

    def __init__(self) -> None:
        self._skipped = 0.0

    def now(self) -> float:
        return super().now() + self._skipped

    def skip(self, seconds: float) -> None:
        self._skipped += seconds
