"""Finds where one request stops extending another, for the guard, the proxy and `diff`."""

from collections.abc import Sequence
from itertools import compress, count
from operator import ne
from typing import Literal

from msgspec import Struct

from warmline.wire.messages import Json
from warmline.wire.prompt import Prompt


class Outline(Struct, frozen=True):
    """All that must be remembered of a request to compare a later one with it. Holds no text."""

    model: str
    parameters: Json
    digests: Sequence[str]

    @classmethod
    def of(cls, prompt: Prompt) -> "Outline":
        return cls(prompt.model, prompt.parameters, [block.digest for block in prompt.blocks])


class Difference(Struct, frozen=True):
    where: Literal["model", "parameter", "block"]
    shared_blocks: int
    """How many leading blocks are the same in both requests."""
    parameter: str | None = None


def first_difference(earlier: Outline, later: Outline) -> Difference | None:
    """None when `later` extends `earlier`, markers aside."""
    shared = shared_length(earlier.digests, later.digests)
    if earlier.model != later.model:
        return Difference("model", shared)
    if shared < len(earlier.digests):
        return Difference("block", shared)
    for name in earlier.parameters | later.parameters:
        if earlier.parameters.get(name) != later.parameters.get(name):
            return Difference("parameter", shared, name)
    return None


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    if first == second[: len(first)]:
        return len(first)
    return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))


def shared_bytes(old: bytes, new: bytes) -> int:
    """The length of the common prefix, by halving, so that no byte is compared from Python."""
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        if old[low:middle] == new[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
