"""The `recall` built-in: brings back from the log what a fold or a checkpoint replaced."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from warmline.catalog.builtins.handles import restore
from warmline.session.events import (
    LoggedEvent,
    Note,
    Replied,
    ToolFinished,
    ToolStarted,
    UserMessage,
)
from warmline.session.transcript import user_text
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome, tool_spec
from warmline.wire.messages import Json, Text, ToolCall

_MOST_MATCHES = 8
_EXCERPT = 300


class _Arguments(Struct, forbid_unknown_fields=True):
    query: str = ""
    event: int | None = None
    handle: int | None = None


class Recall:
    spec = tool_spec(
        "recall",
        "Bring back text from this session's log, including all that a fold or a checkpoint "
        "replaced. Give a folded call's handle for its exact text, query for excerpts, or an "
        "excerpt's event number for its whole text.",
        required=0,
        handle="integer",
        query="string",
        event="integer",
    )

    def __init__(self, logged: Sequence[LoggedEvent]) -> None:
        self._logged = logged

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _Arguments)
        if wanted.handle is None and wanted.event is None and not wanted.query.strip():
            raise ToolError("Give `handle` or `event`, a number, or `query`, words to search for.")

        async def run() -> ToolOutcome:
            if wanted.handle is not None:
                return restore(self._logged, wanted.handle)
            if wanted.event is None:
                return ToolOutcome(self._search(wanted.query))
            texts = [text for number, _, text in self._entries() if number == wanted.event]
            return ToolOutcome("\n".join(texts) or f"Event {wanted.event} holds no text.")

        number = f"event {wanted.event}" if wanted.handle is None else f"#{wanted.handle}"
        return Action("recall", "read", wanted.query or number, run)

    def _search(self, query: str) -> str:
        words = query.lower().split()
        matches = []
        for number, speaker, text in self._entries():
            lowered = text.lower()
            if found := [word for word in words if word in lowered]:
                phrase = lowered.find(query.lower())
                place = phrase if phrase >= 0 else lowered.find(max(found, key=len))
                excerpt = text[max(place - _EXCERPT, 0) : place + _EXCERPT]
                rank = (phrase >= 0, len(found), speaker == "user", number)
                matches.append((rank, f"[event {number}, {speaker}]\n{excerpt}"))
        best = [entry for _, entry in sorted(matches, reverse=True)[:_MOST_MATCHES]]
        return "\n\n".join(best) or "Nothing in the log matches. Try other words."

    def _entries(self) -> Iterator[tuple[int, str, str]]:
        """Earlier recalls are left out: they would match their own queries."""
        tools: dict[str, str] = {}
        for number, event in enumerate(self._logged):
            match event:
                case UserMessage():
                    yield number, "user", user_text(event)
                case Note():
                    yield number, "note", event.text
                case Replied(purpose="step"):
                    for part in event.parts:
                        if isinstance(part, Text):
                            yield number, "you", part.text
                        elif isinstance(part, ToolCall) and '"recall"' not in part.arguments:
                            yield number, f"{part.name} call", part.arguments
                case ToolStarted():
                    tools[event.call_id] = event.name
                case ToolFinished() if (name := tools.get(event.result.call_id)) != "recall":
                    yield number, f"{name or 'tool'} result", event.full_text
