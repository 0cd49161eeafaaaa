"""The dialects that the agent speaks, by name."""

from collections.abc import Callable

import msgspec

from warmline.wire.dialects import anthropic, chat, responses
from warmline.wire.messages import Json
from warmline.wire.parser import ReplyParser
from warmline.wire.request import Capabilities, DialectName, Request


class Dialect(msgspec.Struct, frozen=True):
    path: str
    """Appended to the base URL, which ends in /v1 for the OpenAI dialects only."""
    headers: Callable[[Capabilities, str | None], dict[str, str]]
    body: Callable[[Request], Json]
    parser: Callable[[], ReplyParser]

    def encode(self, request: Request) -> bytes:
        return msgspec.json.encode(self.body(request))


DIALECTS: dict[DialectName, Dialect] = {
    "anthropic": Dialect(anthropic.PATH, anthropic.headers, anthropic.encode, anthropic.Parser),
    "responses": Dialect(responses.PATH, responses.headers, responses.encode, responses.Parser),
    "chat": Dialect(chat.PATH, responses.headers, chat.encode, chat.Parser),
}


def dialect_at(path: str) -> DialectName | None:
    """The dialect that a URL's path speaks, under whatever prefix a gateway gave it."""
    ends = {name: dialect.path.removeprefix("/v1") for name, dialect in DIALECTS.items()}
    return next((name for name, end in ends.items() if path.rstrip("/").endswith(end)), None)
