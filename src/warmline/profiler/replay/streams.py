"""The timing of one conversation: all that a replay needs to know of it."""

import math
from functools import cached_property
from itertools import zip_longest

from msgspec import Struct

from warmline.cache.waits import Wait, WaitKind


class Step(Struct, frozen=True):
    """One request."""

    at: float
    """Its start, in seconds."""
    tokens: int
    shared: int
    """The leading tokens that it has in common with the request before, cached or not."""
    then: WaitKind
    """What the agent waited for afterwards, as far as it could tell at the time."""


class Stream(Struct, frozen=True, dict=True):
    steps: tuple[Step, ...]
    trace: int
    """Streams of one trace are never used to fit each other's policy."""
    role: str = "main"
    """Each role has its own history of waits."""
    subagent: bool = False

    @cached_property
    def waits(self) -> list[Wait]:
        """One after each step. After the last, nobody comes back."""
        return [_wait(*pair) for pair in zip_longest(self.steps, self.steps[1:])]


def _wait(step: Step, following: Step | None) -> Wait:
    added = step.tokens - step.shared
    if following is None:
        return Wait(step.then, math.inf, False, step.tokens, added)
    reused = following.shared / max(step.tokens, 1)
    return Wait(step.then, following.at - step.at, True, step.tokens, added, reused)
