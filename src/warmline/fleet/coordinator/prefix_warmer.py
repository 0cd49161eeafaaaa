"""Tracks a shared prefix in the provider's cache, and decides when to ping it."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from warmline.cache.policy import Situation, decide, ping_interval
from warmline.cache.price_list import tariff_for
from warmline.cache.rules import Rules
from warmline.fleet.messages import AwaitPing

# An assumption: a step, with its tools, every fifteen seconds. `--cache-keys` overrides the result.
_REQUESTS_PER_MINUTE_OF_A_TASK = 4


def keys_needed(rules: Rules, workers: int) -> int:
    limit = rules.key_requests_per_minute
    return math.ceil(workers * _REQUESTS_PER_MINUTE_OF_A_TASK / limit) if limit else 1


class Entry:
    """The prefix under one cache key."""

    def __init__(self, key_suffix: str, rules: Rules) -> None:
        self.key_suffix = key_suffix
        self.lifetime: float | None = None
        self.touched_at = -math.inf
        """When the last request that was answered began."""
        self.pings = 0
        """Since a task last read it."""
        self._answered_at = -math.inf
        # A cache of units holds a prefix only once two requests have parted there.
        self._answers_needed = 2 if rules.caching == "units" else 1

    @property
    def is_warm(self) -> bool:
        """Counted from the answer, or replies that outlast the cache would go out one by one."""
        idle = time.time() - self._answered_at
        return self._answers_needed <= 0 and idle < (self.lifetime or math.inf)

    def note_answer(self, began: float, *, by_task: bool) -> None:
        self._answers_needed -= 1
        self._answered_at = time.time()
        self.touched_at = max(self.touched_at, began)
        self.pings = 0 if by_task else self.pings + 1


class PrefixWarmer:
    def __init__(
        self, model: str, rules: Rules, keys: int, *, warms: bool, keeps: bool, cap: float
    ) -> None:
        self.entries = [Entry(f"-{number}" if number else "", rules) for number in range(keys)]
        self.ready = asyncio.Event()
        """Tasks may fork the prefix."""
        self.pinged: Entry | None = None
        self._model = model
        self._rules = rules
        self._warms = warms and rules.keepalive
        self._keeps = self._warms and keeps
        self._cap = cap
        self._queued: set[str] = set()
        self._drained = asyncio.Event()
        self._pings = self._ping_schedule()
        self._state = AwaitPing(0, None)

    def enqueue(self, key: str) -> Entry:
        self._queued.add(key)
        return self.entries[(len(self._queued) - 1) % len(self.entries)]

    def dequeue(self, key: str) -> None:
        self._queued.discard(key)
        if not self._queued:
            self._drained.set()

    def close(self) -> None:
        self._drained.set()

    def restart(self) -> None:
        """The worker that sent the pings has died, and another takes over."""
        self._pings = self._ping_schedule()

    async def next_ping(self, state: AwaitPing) -> str | None:
        self._state = state
        for entry in self.entries:
            entry.lifetime = self._rules.seconds(state.ttl)
        self.pinged = await anext(self._pings, None)
        return self.pinged.key_suffix if self.pinged else None

    async def _ping_schedule(self) -> AsyncIterator[Entry]:
        # With a single task, or no request that generates nothing, a task's first step writes it.
        if self._warms and len(self._queued) > 1 and self._state.tokens >= self._rules.min_tokens:
            for entry in self.entries[: len(self._queued)]:
                yield entry
        self.ready.set()
        lifetime = self._rules.seconds(self._state.ttl)
        if not (self._keeps and lifetime):
            return
        interval = ping_interval(lifetime)
        while not self._drained.is_set():
            due = {entry: entry.touched_at + interval - time.time() for entry in self.entries}
            paying = [each for each in due if due[each] <= 0 and self._ping_pays(each, interval)]
            if not paying:
                # An entry that has gone cold is looked at again, since a task may write it anew.
                pause = min(seconds if seconds > 0 else interval / 2 for seconds in due.values())
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._drained.wait(), pause)
                continue
            yield paying[0]
            if self._state.missed:
                return

    def _ping_pays(self, entry: Entry, interval: float) -> bool:
        """The agent's own wait policy. A queued task is a return that is certain."""
        now, tokens = time.time(), self._state.tokens
        tariff = tariff_for(self._model, self._rules, now)
        rates = tariff.rates(tokens) if tariff else None
        situation = Situation(
            kind="subagent",
            tokens=tokens,
            rules=self._rules,
            ttl=self._state.ttl,
            rates=rates,
            can_ping=True,
            waited=now - entry.touched_at + entry.pings * interval,
            since_touch=now - entry.touched_at,
            pings=entry.pings,
            spent=entry.pings * tokens * rates.read if rates else 0,
            cap=self._cap,
        )
        return decide(situation).action == "keepalive"
