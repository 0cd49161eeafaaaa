"""A session for people to read."""

import re
from collections.abc import Iterator, Sequence

from warmline.session import events
from warmline.session.events import LoggedEvent
from warmline.text import one_line
from warmline.wire.messages import Text, ToolCall


def user_text(message: events.UserMessage) -> str:
    return "\n".join(part.text if isinstance(part, Text) else "[image]" for part in message.content)


def typed_text(message: events.UserMessage) -> str:
    """Attached files and skills come after it."""
    return next((part.text for part in message.content if isinstance(part, Text)), "[image]")


def as_markdown(logged: Sequence[LoggedEvent], *, whole: bool) -> str:
    """`whole` gives every call, result and note in full; else each call is one line."""
    return "\n\n".join(piece for event in logged for piece in _pieces(event, whole))


def _pieces(event: LoggedEvent, whole: bool) -> Iterator[str]:
    match event:
        case events.UserMessage():
            yield f"## User\n\n{user_text(event)}\n\n## Warmline"
        case events.Replied(purpose="step"):
            for part in event.parts:
                if isinstance(part, Text):
                    yield part.text
                elif isinstance(part, ToolCall) and whole:
                    yield f"▸ {part.name}\n{fenced(part.arguments)}"
                elif isinstance(part, ToolCall):
                    yield f"▸ {part.name} {one_line(part.arguments, 90)}"
        case events.ToolFinished() if whole:
            yield fenced(event.full_text)
        case events.Note() | events.Summarised() if whole:
            yield fenced(event.text)
        case events.Break():
            yield f"*Cache break: {event.reason}.*"
        case events.RequestFailed(purpose="step"):
            yield f"*Request failed: {event.reason}*"


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
