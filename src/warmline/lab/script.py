"""The steps of a lab script, and the record of each request that the lab received."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct

from warmline.wire.messages import Json
from warmline.wire.prompt import Prompt
from warmline.wire.usage import Usage

_HeaderName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9-]+\Z")]
_HeaderValue = Annotated[str, Meta(pattern=r"\A[ -~]*\Z")]


class ScriptedCall(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    arguments: Json | str
    """A string is sent as it stands, even if it is not JSON."""
    namespace: str | None = None
    custom: bool = False
    """A call of a tool that takes free text. Only the Responses API has these, and namespaces."""
    id: str | None = None
    """In place of a new one that is well formed."""

    @property
    def text(self) -> str:
        given = self.arguments
        return given if isinstance(given, str) else msgspec.json.encode(given).decode()


class Answer(Struct, frozen=True, forbid_unknown_fields=True):
    text: str = ""
    calls: Sequence[ScriptedCall] = ()
    reasoning: str = ""
    stop: Literal["length", "refusal"] | None = None
    seconds: Annotated[float, Meta(ge=0)] = 0
    """How long the reply takes on the lab's clock, after its first event."""
    prefill: Annotated[float, Meta(ge=0)] = 0
    """Seconds before its first event. Until then, what the request writes cannot be read."""
    stop_reason: str | None = None
    """The API's word for why the reply stopped, sent as it stands."""
    signed: bool = True
    """False leaves out the reasoning's signature or encrypted content, as some gateways do."""


class Fault(Struct, frozen=True, forbid_unknown_fields=True):
    status: Annotated[int, Meta(ge=400, le=599)] = 500
    message: str = "scripted failure"
    headers: dict[_HeaderName, _HeaderValue] = {}
    stream: Literal["error", "cut", "hang", "pings"] | None = None
    """Fail in this way after HTTP 200 and some output."""


class Exchange(Struct):
    """One request as the lab received it. The later fields are filled in as it is answered."""

    dialect: str
    headers: dict[str, str]
    body: bytes
    json: Json
    prompt: Prompt
    at: float
    keepalive: bool
    status: int = 200
    rejection: str | None = None
    """Why the real API would have refused it."""
    usage: Usage | None = None


Step: TypeAlias = Answer | Fault
Script: TypeAlias = list[Step] | Callable[[Exchange], Step]
