"""Watches a reply for a server that keeps the connection open and sends nothing of use."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from warmline.text import duration
from warmline.wire.failures import ProviderError
from warmline.wire.parser import ReplyParser

# Shares of the limit: with the usual 240 seconds, a look every 4 and a first notice after 30.
_LOOK_EVERY = 1 / 60
_FIRST_NOTICE = 1 / 8
# Reasoning or a call that is held back can rightly take as long as the whole output limit lasts.
_WORKING_FACTOR = 15


@asynccontextmanager
async def stall_watch(
    parser: ReplyParser, limit: float, tell: Callable[[str], None]
) -> AsyncIterator[None]:
    """Tell of a long wait, and fail a stream that has held only pings for `limit` seconds.

    Pings restart the connection's own timeout, which ends a wait for a server that is silent.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle
    events = chunks = 0
    progress_at, notice_after = loop.time(), limit * _FIRST_NOTICE

    def look() -> None:
        nonlocal events, chunks, progress_at, notice_after, timer
        if parser.events > events:
            events, chunks = parser.events, parser.chunks
            progress_at, notice_after = loop.time(), limit * _FIRST_NOTICE
        waited, only_pings = loop.time() - progress_at, parser.chunks > chunks
        if only_pings and waited >= limit * (_WORKING_FACTOR if parser.is_working else 1):
            deadline.reschedule(loop.time())
            return
        if waited >= notice_after:
            notice_after *= 2
            state = (
                "The model has been at work"
                if parser.is_working
                else (f"The server has sent {'only pings' if only_pings else 'nothing'}")
            )
            tell(f"{state} for {duration(waited)}. Still waiting.")
        timer = loop.call_later(limit * _LOOK_EVERY, look)

    timer = loop.call_later(limit * _LOOK_EVERY, look)
    try:
        async with asyncio.timeout(None) as deadline:
            yield
    except TimeoutError as error:
        if not deadline.expired():
            raise
        waited = duration(loop.time() - progress_at)
        failure = ProviderError("transient", f"the server sent only pings for {waited}")
        failure.most_retries = 1
        raise failure from error
    finally:
        timer.cancel()
