"""What the provider saw of one harness's day. It is kept, since a peer's day takes minutes."""

from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
import zstandard
from msgspec import Struct

from warmline.cache.simulator import tokens_of
from warmline.wire.prompt import Prompt
from warmline.wire.usage import Usage

Purpose: TypeAlias = Literal["step", "keepalive", "summary", "side", "recall"]
"""`recall` is the extra request that brings back what a step missed."""


class Sent(Struct, frozen=True):
    at: float
    """Seconds into the day."""
    purpose: Purpose
    prompt: Prompt
    usage: Usage

    @property
    def head(self) -> int:
        """The tokens of tools and system prompt."""
        return sum(tokens_of(each) for each in self.prompt.blocks if each.section != "messages")


class Record(Struct, frozen=True):
    model: str
    sessions: list[list[Sent]]

    @property
    def requests(self) -> list[Sent]:
        return [sent for session in self.sessions for sent in session]

    def save(self, path: Path) -> None:
        path.write_bytes(zstandard.compress(msgspec.msgpack.encode(self)))

    @classmethod
    def load(cls, path: Path) -> "Record":
        return msgspec.msgpack.decode(zstandard.decompress(path.read_bytes()), type=cls)
