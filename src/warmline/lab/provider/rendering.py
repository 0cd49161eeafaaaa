"""What the dialects' renderers share: the reply to render, and the framing of events."""

from collections.abc import Callable, Iterator

import msgspec
from msgspec import Struct

from warmline.lab.script import Answer, Exchange
from warmline.wire.messages import Json
from warmline.wire.usage import Usage


class BilledReply(Struct, frozen=True):
    id: str
    provider: str
    exchange: Exchange
    answer: Answer
    usage: Usage
    dropped: list[str]
    """The paths of reasoning blocks that were dropped from the prompt."""


class Renderer(Struct, frozen=True):
    whole: Callable[[BilledReply], Json]
    stream: Callable[[BilledReply], Iterator[bytes]]
    stream_error: Callable[[str], bytes]
    overflow: str
    """A format with the fields `tokens` and `window`."""


def event(data: Json) -> bytes:
    name = f"event: {data['type']}\n".encode() if "type" in data else b""
    return name + b"data: " + msgspec.json.encode(data) + b"\n\n"


def pieces(text: str) -> list[str]:
    """A few fragments, so that clients have to join them."""
    size = max(len(text) // 3, 12)
    return [text[start : start + size] for start in range(0, len(text), size)]
