"""Progress of long indexing, at a pace that suits a scrolling terminal."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0


class ProgressMeter:
    """Reports nothing for quick work, and ever less often for slow work."""

    def __init__(self, title: str, unit: str, tell: Callable[[str], None]) -> None:
        self._title = title
        self._unit = unit
        self._tell = tell
        self._pause = _FIRST_PAUSE_SECONDS
        self._due = time.monotonic() + self._pause

    def show(self, done: int, total: int) -> None:
        if time.monotonic() >= self._due:
            self._tell(f"{self._title}: {done:,} of {total:,} {self._unit}")
            self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)
            self._due = time.monotonic() + self._pause


def from_any_thread(listener: Callable[[str], None]) -> Callable[[str], None]:
    """Wrap a listener so that an indexing thread can call it on the event loop."""
    loop = asyncio.get_running_loop()

    def tell(text: str) -> None:
        # The loop is closed if the thread outlived the session.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(listener, text)

    return tell
