"""Lets Ctrl-C stop work that blocks the event loop.

Keys and signals are both handled by the loop, so a blocked loop would hear neither. A timer's
signal still gets through, and its handler raises the cancellation inside the blocked task.
"""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar, copy_context

interruptible = ContextVar("interruptible", default=False)
"""Set by a task that may be stopped at any line. The tasks that it starts inherit it."""

_BEAT_SECONDS = 0.5
_STALL_SECONDS = 2.0
_LOOK_SECONDS = 0.2


@contextmanager
def watching_for_stalls(
    has_ctrl_c: Callable[[], bool], deliver: Callable[[], None]
) -> Iterator[None]:
    """Look for a typed Ctrl-C whenever the loop fails to push back the timer.

    `deliver` is called once the loop runs again, for the keys that were looked at.
    """
    loop = asyncio.get_running_loop()
    outside_the_work = copy_context()

    async def beat() -> None:
        while True:
            signal.setitimer(signal.ITIMER_REAL, _STALL_SECONDS, _LOOK_SECONDS)
            await asyncio.sleep(_BEAT_SECONDS)

    def on_stall(*_: object) -> None:
        if not (interruptible.get() and asyncio.current_task(loop)):
            return
        loop.call_soon_threadsafe(deliver, context=outside_the_work)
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


@asynccontextmanager
async def cancelled_by_signals() -> AsyncIterator[list[int]]:
    """Have SIGINT and SIGTERM cancel this task. Yields the signals not yet acted on."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    pending: list[int] = []

    def deliver() -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if task and pending:
            pending.clear()
            task.cancel()

    def on_signal(number: int, _: object) -> None:
        # The timer starts only now, since its signal could cut a write to a slow pipe short.
        if not pending:
            signal.setitimer(signal.ITIMER_REAL, _STALL_SECONDS, _STALL_SECONDS)
        pending.append(number)
        loop.call_soon_threadsafe(deliver)

    def on_stall(*_: object) -> None:
        if asyncio.current_task(loop):
            raise asyncio.CancelledError

    previous = {each: signal.signal(each, on_signal) for each in (signal.SIGINT, signal.SIGTERM)}
    previous[signal.SIGALRM] = signal.signal(signal.SIGALRM, on_stall)
    try:
        yield pending
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in previous.items():
            signal.signal(number, handler)
