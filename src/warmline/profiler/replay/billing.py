"""Bills one stream under one strategy, by cause."""

import math
from collections import Counter
from itertools import pairwise
from typing import Literal, TypeAlias, get_args

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.handoff import CHECKPOINT_TOKENS, REREAD_TOKENS, should_hand_off
from warmline.cache.policy import Situation, ping_interval
from warmline.cache.simulator import Entry
from warmline.cache.waits import Wait
from warmline.profiler.replay.strategies import Strategy
from warmline.profiler.replay.streams import Step, Stream
from warmline.wire.usage import Usage

Cause: TypeAlias = Literal[
    "cold_start", "new", "read", "history_edit", "expired", "keepalive", "checkpoint", "restart"
]
CAUSES: tuple[Cause, ...] = get_args(Cause)

# The tools and system prompt of a usual session in the public traces.
HEAD_TOKENS = 15_000
RESTART_TOKENS = HEAD_TOKENS + CHECKPOINT_TOKENS + REREAD_TOKENS


class Bill(Struct, frozen=True):
    causes: dict[Cause, float]
    pings: int
    checkpoints: int
    handoffs: int

    @property
    def cost(self) -> float:
        return sum(self.causes.values())


def bill(stream: Stream, strategy: Strategy, setting: Situation) -> Bill:
    """`setting` holds what all the waits share: rules, rates, lifetime and history."""
    meter = _Meter(strategy, setting, stream.steps[0].tokens)
    for (step, following), wait in zip(pairwise(stream.steps), stream.waits, strict=False):
        warm, written = meter.wait(wait)
        if written and not warm:
            meter.hand_off(step, following, warm)
        elif warm and not written and meter.is_dearer_to_carry():
            meter.write_checkpoint()
            meter.hand_off(step, following, warm)
        else:
            meter.carry_on(step, following, warm)
    meter.wait(stream.waits[-1])
    return meter.total()


class _Meter:
    def __init__(self, strategy: Strategy, setting: Situation, tokens: int) -> None:
        assert setting.rates
        self._strategy = strategy
        self._setting = replace(setting, tokens_after=HEAD_TOKENS + CHECKPOINT_TOKENS)
        self._rates = setting.rates
        self._lifetime = setting.rules.seconds(setting.ttl) or math.inf
        self._interval = ping_interval(self._lifetime)
        self._tokens = tokens
        """The context, which after a handoff is shorter than the recorded one."""
        self._read: Counter[Cause] = Counter()
        self._written: Counter[Cause] = Counter({"cold_start": tokens})
        self._pings = self._checkpoints = self._handoffs = 0

    def wait(self, wait: Wait) -> tuple[bool, bool]:
        """Whether the cache is warm at the end, and whether a checkpoint was written."""
        if wait.seconds < self._interval:
            return True, False
        entry = Entry(self._setting.ttl, 0, self._lifetime)
        start = replace(self._setting, kind=wait.kind, tokens=self._tokens)
        written = False
        for action, at in self._strategy.touches(start, wait):
            entry.expires_at = at + self._lifetime
            if action == "checkpoint":
                self.write_checkpoint()
                written = True
            else:
                self._read["keepalive"] += self._tokens
                self._pings += 1
        return entry.is_live(wait.seconds), written

    def is_dearer_to_carry(self) -> bool:
        setting = self._setting
        return setting.checkpoint == "allowed" and should_hand_off(
            self._tokens, setting.tokens_after, self._rates, setting.ttl
        )

    def hand_off(self, last: Step, step: Step, warm: bool) -> None:
        """New input comes out of the allowance for reading again, as far as that goes."""
        self._handoffs += 1
        excess = max(step.tokens - last.tokens - REREAD_TOKENS, 0)
        self._tokens = min(RESTART_TOKENS + excess, step.tokens)
        head = min(HEAD_TOKENS, step.shared) if warm else 0
        self._read["read"] += head
        self._written["restart"] += self._tokens - head

    def carry_on(self, last: Step, step: Step, warm: bool) -> None:
        """What handoffs dropped came just after the head, and stays dropped."""
        dropped = last.tokens - self._tokens
        tokens = max(step.tokens - dropped, min(step.tokens, RESTART_TOKENS))
        shared = min(max(step.shared - dropped, min(step.shared, HEAD_TOKENS)), tokens)
        new = max(tokens - max(self._tokens, shared), 0)
        if warm:
            self._read["read"] += shared
        else:
            self._written["expired"] += shared
        self._written["new"] += new
        self._written["history_edit"] += tokens - shared - new
        self._tokens = tokens

    def total(self) -> Bill:
        causes = {cause: self._rates.cost(self._usage(cause)) for cause in CAUSES}
        return Bill(causes, self._pings, self._checkpoints, self._handoffs)

    def write_checkpoint(self) -> None:
        self._read["checkpoint"] += self._tokens
        self._checkpoints += 1

    def _usage(self, cause: Cause) -> Usage:
        return Usage(
            cache_write=self._written[cause],
            cache_read=self._read[cause],
            output=self._checkpoints * CHECKPOINT_TOKENS if cause == "checkpoint" else 0,
            writes_by_ttl={self._setting.ttl or "": self._written[cause]},
        )
