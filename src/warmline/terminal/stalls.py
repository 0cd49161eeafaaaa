"""Lets Ctrl-C stop work that blocks the event loop.

Ctrl-C is a key like any other here, and keys are read by the loop. So the loop keeps pushing back
a timer, and if that ever fires, its signal handler looks at the keyboard itself.
"""

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context

interruptible = ContextVar("interruptible", default=False)
"""Set by a task that may be stopped at any line. The tasks that it starts inherit it."""

_BEAT_SECONDS = 0.5
_STALL_SECONDS = 2.0
_LOOK_SECONDS = 0.2


@contextmanager
def watching_for_stalls(
    has_ctrl_c: Callable[[], bool], deliver_keys: Callable[[], None]
) -> Iterator[None]:
    """`deliver_keys` is called once the loop runs again, for the keys that were looked at."""
    loop = asyncio.get_running_loop()
    outside_the_work = copy_context()

    async def beat() -> None:
        while True:
            signal.setitimer(signal.ITIMER_REAL, _STALL_SECONDS, _LOOK_SECONDS)
            await asyncio.sleep(_BEAT_SECONDS)

    def on_stall(*_: object) -> None:
        if not (interruptible.get() and asyncio.current_task(loop)):
            return
        loop.call_soon_threadsafe(deliver_keys, context=outside_the_work)
        if has_ctrl_c():
            # Time for the work to tidy up, before it is stopped again.
            signal.setitimer(signal.ITIMER_REAL, _STALL_SECONDS, _LOOK_SECONDS)
            raise asyncio.CancelledError

    previous = signal.signal(signal.SIGALRM, on_stall)
    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
