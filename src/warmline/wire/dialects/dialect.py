"""The record that holds everything particular to one provider API."""

import re
from collections.abc import Callable, Iterator
from typing import TypeAlias
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from warmline.wire.adapting import adapted
from warmline.wire.messages import Json
from warmline.wire.parser import ReplyParser
from warmline.wire.prompt import Block, Section
from warmline.wire.request import Capabilities, Request
from warmline.wire.sse import event_payloads
from warmline.wire.usage import Usage

ItemReader: TypeAlias = Callable[[Json, str, Section], Iterator[Block]]


class Codec(Struct, frozen=True):
    """What the agent needs to speak a dialect, and not only to observe it."""

    path: str
    """Appended to the base URL, which ends in /v1 for the OpenAI dialects only."""
    headers: Callable[[Capabilities, str | None], dict[str, str]]
    body: Callable[[Request], Json]
    parser: Callable[[], ReplyParser]
    history_field: str = "messages"
    """The list in the body that ends with the turns."""

    def encode(self, request: Request) -> bytes:
        return msgspec.json.encode(self.body(adapted(request)))


class Dialect(Struct, frozen=True, kw_only=True):
    name: str
    usual_provider: str
    """Whose cache rules apply when neither the host nor the model's name says."""
    path_pattern: str
    """Searched for in a URL's path. Its group `model` is for APIs that name the model there."""
    recognises: Callable[[Json, bytes], bool]
    """Whether a body, given decoded and raw, shows signs of this dialect."""
    layout: tuple[tuple[str, Section, ItemReader], ...]
    """The fields that hold the prompt, in the order in which the provider caches them."""
    has_attribution: bool = False
    """The system prompt may open with Claude Code's billing line."""
    error_body: Callable[[int, str], Json]
    """An error with this status and message, in the shape that clients expect."""
    stream_payloads: Callable[[bytes], Iterator[bytes]] = event_payloads
    """Splits a whole streamed reply into its events."""
    event_usage: Callable[[Json], Usage | None] = lambda _: None
    """The usage in a reply or an event, for a dialect that has no codec to parse it."""
    keepalive: Callable[[Json], Json | None] = lambda _: None
    """Any client's body, changed to generate nothing. None where the API would refuse that."""
    lifetime_holders: Callable[[Json], list[Json]] = lambda _: []
    """The objects in any client's body whose `ttl` sets a cache lifetime, to be edited in place."""
    sells_lifetimes: bool = False
    """The API takes a lifetime even from a client that places no markers."""
    parts_field: str = "content"
    """The field of a message that lists its parts."""
    text_part: Callable[[str], Json] = lambda text: {"type": "text", "text": text}
    marked_part: Callable[[Json, str], list[Json]] | None = None
    """What stands in place of a part, to mark its end with a lifetime ("" for the default)."""
    free_system_messages: bool = False
    """A system message may follow a message of any role."""
    codec: Codec | None = None

    def model_at(self, path: str) -> str | None:
        """The model that a path names: "" if it names none, None if the path is not this API's."""
        match = re.search(self.path_pattern, path)
        return unquote(match.groupdict().get("model") or "") if match else None


def has_messages(fields: Json) -> bool:
    return isinstance(fields.get("messages"), list)


def unstreamed(body: Json) -> Json:
    return {key: value for key, value in body.items() if key not in ("stream", "stream_options")}
