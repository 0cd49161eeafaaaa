"""Lets Ctrl-C stop work that blocks the event loop.

Keys and signals are both handled by the loop, so a blocked loop would hear neither. The loop keeps
pushing back a timer, and if that ever fires, its handler looks for a Ctrl-C itself.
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
    """`deliver` is called once the loop runs again, to handle what was looked at."""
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
        if task and pending:
            pending.clear()
            task.cancel()

    def on_signal(number: int, _: object) -> None:
        pending.append(number)
        loop.call_soon_threadsafe(deliver)

    previous = {each: signal.signal(each, on_signal) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        with watching_for_stalls(lambda: bool(pending), deliver):
            interruptible.set(True)
            yield pending
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
