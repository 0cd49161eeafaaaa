"""A conversation, in terms that all dialects share. These structs are stored in session logs."""

import re
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from warmline.wire.usage import Usage

Json: TypeAlias = dict[str, Any]


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: Json

    @property
    def text(self) -> str:
        """For where it cannot be given as a definition."""
        schema = msgspec.json.encode(self.parameters).decode()
        return f"{self.name} (tool): {self.description}\nArguments: {schema}"


class Part(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class Text(Part, frozen=True, tag="text"):
    text: str
    native: Json | None = None
    """Fields that the provider attached and wants back, such as an item id."""


class Image(Part, frozen=True, tag="image"):
    media_type: str
    data: str
    """Base64, exactly as first sent."""

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


class Reasoning(Part, frozen=True, tag="reasoning"):
    native: Json
    """The provider's own block, replayed verbatim."""


class ToolCall(Part, frozen=True, tag="tool_call"):
    id: str
    name: str
    arguments: str
    """A JSON object, as the model wrote it: key order is part of the cached prefix."""
    native: Json | None = None
    malformed: str | None = None
    """What the model wrote, where that was no JSON object and `arguments` stands in for it."""


class ToolResult(Part, frozen=True, tag="tool_result"):
    call_id: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()

    @property
    def parts(self) -> tuple[Text, *tuple[Image, ...]]:
        """Claude refuses a blank text block, on any route, and a marker needs a block to sit on."""
        return Text(self.text if self.text.strip() else "(no output)"), *self.images


class NoteText(Part, frozen=True, tag="note"):
    """Words from Warmline itself: a system message where the route has them, else user text."""

    text: str


def legal_name(name: str) -> str:
    """A tool's name or a call's id, within what every provider takes."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name[:64]) or "unnamed"


def is_json_object(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=Json)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return False
    return True


ReplyPart: TypeAlias = Text | Reasoning | ToolCall


class UserTurn(Struct, frozen=True):
    """Everything that is added between one reply and the next request."""

    results: tuple[ToolResult, ...] = ()
    content: tuple[Text | Image | NoteText, ...] = ()
    effort: str | None = None
    """An effort switch that is appended, on routes that take one."""
    tools: tuple[ToolSpec, ...] = ()
    """Definitions that are appended, on routes that take them."""

    def split(self, system_notes: bool) -> tuple[list[Text | Image | NoteText], list[NoteText]]:
        """What travels as user content, and what follows it as a system message."""
        spoken = [part for part in self.content if not isinstance(part, NoteText)]
        # A system message is legal only after a user turn.
        if not system_notes or not (spoken or self.results):
            return list(self.content), []
        return list(spoken), [part for part in self.content if isinstance(part, NoteText)]


class AssistantTurn(Struct, frozen=True):
    parts: tuple[ReplyPart, ...]

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, Text))


Turn: TypeAlias = UserTurn | AssistantTurn
Stop: TypeAlias = Literal["end", "tool_calls", "length", "refusal", "overflow"]


class Reply(Struct, frozen=True):
    parts: tuple[ReplyPart, ...]
    stop: Stop
    usage: Usage | None
    unknown_stop: str | None = None
    """The server's word for why it stopped, where that is not known to mean success."""


class Delta(Struct, frozen=True, tag="delta", tag_field="type"):
    """A piece of a reply as it streams. For display only."""

    kind: Literal["text", "reasoning", "tool_call"]
    text: str
