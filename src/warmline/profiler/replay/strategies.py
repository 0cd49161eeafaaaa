"""The ways of spending a wait that a replay compares."""

import math
from collections.abc import Iterator
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.policy import Action, Situation, decide, ping_interval
from warmline.cache.waits import Wait


class Strategy(Protocol):
    def touches(self, start: Situation, wait: Wait) -> Iterator[tuple[Action, float]]:
        """What is sent during the wait, and how long after its start."""


class FixedPings(Struct, frozen=True):
    count: int

    def touches(self, start: Situation, wait: Wait) -> Iterator[tuple[Action, float]]:
        for number in range(1, self.count + 1):
            if (at := number * _interval(start)) <= wait.seconds:
                yield "keepalive", at


class Foresight(Struct, frozen=True):
    """Knows how each wait will end, so it pings exactly when that is cheaper than a miss."""

    def touches(self, start: Situation, wait: Wait) -> Iterator[tuple[Action, float]]:
        lifetime = start.rules.seconds(start.ttl)
        assert start.rates and lifetime
        if wait.returned and wait.seconds >= lifetime:
            count = int((wait.seconds - lifetime) // _interval(start)) + 1
            if count * start.rates.read < start.rates.miss(1, start.ttl) * wait.reused:
                yield from FixedPings(count).touches(start, wait)


class Keeper(Struct, frozen=True):
    """Asks the agent's own policy, which is never told how long the wait will be."""

    def touches(self, start: Situation, wait: Wait) -> Iterator[tuple[Action, float]]:
        assert start.rates
        now = start
        while (decision := decide(now)).action != "nothing":
            now = replace(now, waited=now.waited + decision.at)
            if now.waited > wait.seconds:
                return
            yield decision.action, now.waited
            if decision.action == "checkpoint":
                now = replace(now, checkpoint="written")
            else:
                spent = now.spent + now.tokens * start.rates.read
                now = replace(now, pings=now.pings + 1, spent=spent)


def _interval(situation: Situation) -> float:
    return ping_interval(situation.rules.seconds(situation.ttl) or math.inf)
