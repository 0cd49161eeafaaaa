"""Admits a fleet's requests. Holds them for a cold prefix or a 429, and enforces the budget."""

import asyncio
import math
import time
from contextlib import suppress

from warmline.fleet.coordinator.prefix_warmer import Entry
from warmline.fleet.messages import Settle
from warmline.text import dollars

# Where a 429 names no time, the pause doubles from this with each one in a row.
_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 120.0


class Ticket:
    """One request, from asking for permission until it is settled."""

    def __init__(self, estimate: float = 0, entry: Entry | None = None) -> None:
        self.estimate = estimate
        self.entry = entry
        """The shared prefix, if the request reads or writes it."""
        self.admitted_at = math.inf
        self.settled = False


class Gate:
    def __init__(self, limit: float | None, spent: float) -> None:
        self.limit = limit
        self.spent = spent
        self.refusal: str | None = None
        """Once set, no more requests go out."""
        self.paused_until = 0.0
        self.window = math.inf
        """How many requests may be under way. A 429 halves it, and answers let it grow again."""
        self._slowed_at = 0.0
        self._pause = 0.0
        self._under_way: set[Ticket] = set()
        self._changed = asyncio.Event()

    async def admit(self, ticket: Ticket) -> str | None:
        """Wait until the request may go out. Returns the reason if it never may."""
        while not (self.refusal or ticket.settled):
            if (pause := self.paused_until - time.time()) > 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), pause)
            elif self._under_way and (self._must_follow(ticket) or self._overdraws(ticket)):
                await self._changed.wait()
            elif self._overdraws(ticket):
                self.refusal = (
                    f"Stopped at the limit of {dollars(self.limit)}: {dollars(self.spent)} is "
                    f"spent, and the next request would add about {dollars(ticket.estimate)}. "
                    "Raise --max-dollars to go on."
                )
                self._wake()
            else:
                ticket.admitted_at = time.time()
                self._under_way.add(ticket)
                return None
        return self.refusal or "The request was withdrawn."

    def settle(self, ticket: Ticket, ending: Settle | None = None) -> None:
        if ending and ending.rate_limited:
            self._slow_down(ticket, ending.retry_after)
        elif ending and ending.answered and ticket.admitted_at >= self._slowed_at:
            self.window += 1 / self.window
            self._pause = 0
        ticket.settled = True
        self._under_way.discard(ticket)
        self._wake()

    def _must_follow(self, ticket: Ticket) -> bool:
        """Sent together, requests with a cold prefix would each pay to write it."""
        entry = ticket.entry
        if entry and not entry.is_warm and any(each.entry is entry for each in self._under_way):
            return True
        return len(self._under_way) + 1 > self.window

    def _overdraws(self, ticket: Ticket) -> bool:
        held = sum(each.estimate for each in self._under_way)
        return self.limit is not None and self.spent + held + ticket.estimate > self.limit

    def _slow_down(self, ticket: Ticket, retry_after: float | None) -> None:
        now = time.time()
        # Requests that went out together are refused together, which is one signal and not many.
        if ticket.admitted_at >= self._slowed_at:
            self._slowed_at = now
            self.window = max(len(self._under_way) / 2, 1)
            self._pause = 2 * self._pause or _FIRST_PAUSE
        pause = self._pause if retry_after is None else retry_after
        self.paused_until = max(self.paused_until, now + min(pause, _LONGEST_PAUSE))

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
