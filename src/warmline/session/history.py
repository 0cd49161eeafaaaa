"""The turns that the model sees, and what they tell it."""

from collections.abc import Sequence

from msgspec.structs import replace

from warmline.session.events import FileView
from warmline.wire.messages import (
    AssistantTurn,
    Image,
    NoteText,
    ReplyPart,
    Text,
    ToolCall,
    ToolResult,
    Turn,
    UserTurn,
)


class History:
    """User turns and replies, strictly alternating. A turn that was sent never grows.

    `replace_start`, `withdraw` and `strip_reasoning` serve declared breaks. All else appends.
    """

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.sent = 0
        """How many turns the last request held."""
        self.accepted = 0
        """How many turns end with the last real reply."""
        self.notes: dict[str, str] = {}
        """The value of the latest visible note on each topic."""
        self.open_calls: dict[str, ToolCall] = {}
        self._views: dict[str, list[tuple[int, FileView]]] = {}
        self._next_effort: str | None = None

    @property
    def awaits_reply(self) -> bool:
        return len(self.turns) % 2 == 1

    @property
    def sealed(self) -> bool:
        """The last turn was sent and got no reply."""
        return self.awaits_reply and self.sent == len(self.turns)

    @property
    def images(self) -> list[Image]:
        return images_in(self.turns)

    def visible_views(self, path: str) -> list[FileView]:
        return [view for _, view in self._views.get(path, ())]

    def add_content(self, *parts: Text | Image | NoteText) -> None:
        turn = self._open_turn()
        self.turns[-1] = replace(turn, content=turn.content + parts)

    def add_result(self, result: ToolResult, view: FileView | None) -> None:
        turn = self._open_turn()
        reply = self.turns[-2]
        assert isinstance(reply, AssistantTurn)
        order = [call.id for call in reply.calls]
        results = sorted((*turn.results, result), key=lambda each: order.index(each.call_id))
        self.turns[-1] = replace(turn, results=tuple(results))
        del self.open_calls[result.call_id]
        if view:
            self._views.setdefault(view.path, []).append((len(self.turns) - 1, view))

    def add_effort(self, effort: str) -> None:
        """It rides on the turn being put together, or else on the next one."""
        self._next_effort = effort
        if self.awaits_reply and not self.sealed:
            self.turns[-1] = self._open_turn()

    def add_reply(self, parts: tuple[ReplyPart, ...], *, real: bool) -> None:
        reply = AssistantTurn(parts)
        self.turns.append(reply)
        self.open_calls = {call.id: call for call in reply.calls}
        if real:
            self.accepted = len(self.turns)

    def replace_start(self, covers: int, text: str) -> None:
        """Put a summary in place of the first `covers` turns, which end before a reply."""
        self.turns = [UserTurn(content=(Text(text),)), *self.turns[covers:]]
        self.accepted = self.accepted - covers + 1 if self.accepted > covers else 0
        self._after_break(range(covers, covers + len(self.turns)), shift=1 - covers)

    def withdraw(self, text: str) -> None:
        """Put `text` in place of all that followed the last real reply."""
        del self.turns[self.accepted :]
        last = self.turns[-1] if self.turns else None
        calls = last.calls if isinstance(last, AssistantTurn) else []
        results = tuple(ToolResult(call.id, text, is_error=True) for call in calls)
        self.open_calls = {}
        self.turns.append(UserTurn(results, () if results else (NoteText(text),)))
        self._after_break(range(self.accepted), shift=0)

    def strip_reasoning(self) -> None:
        """Leave only what any model accepts after any prefix."""
        self.turns = [_portable(turn, index) for index, turn in enumerate(self.turns)]

    def restore(self, earlier: list[Turn]) -> None:
        """Undo `strip_reasoning` and `drop_efforts`, keeping the content added since."""
        for index, turn in enumerate(earlier):
            now = self.turns[index]
            self.turns[index] = (
                replace(turn, content=now.content) if isinstance(now, UserTurn) else turn
            )

    def drop_efforts(self) -> None:
        self._next_effort = None
        self.turns = [
            replace(turn, effort=None) if isinstance(turn, UserTurn) else turn
            for turn in self.turns
        ]

    def _open_turn(self) -> UserTurn:
        if not self.awaits_reply:
            self.turns.append(UserTurn())
        turn = self.turns[-1]
        assert isinstance(turn, UserTurn)
        effort, self._next_effort = self._next_effort, None
        return replace(turn, effort=effort) if effort else turn

    def _after_break(self, kept: range, shift: int) -> None:
        self.sent = 0
        self.notes = {}
        self._views = {
            path: [(index + shift, view) for index, view in views if index in kept]
            for path, views in self._views.items()
        }


def images_in(turns: Sequence[Turn]) -> list[Image]:
    found: list[Image] = []
    for turn in turns:
        if isinstance(turn, UserTurn):
            for result in turn.results:
                found += result.images
            found += [part for part in turn.content if isinstance(part, Image)]
    return found


def _portable(turn: Turn, index: int) -> Turn:
    """Calls are renumbered, because one provider's ids are illegal or repeated at another."""
    if isinstance(turn, UserTurn):
        results = [
            replace(result, call_id=f"call_{index - 1}_{number}")
            for number, result in enumerate(turn.results)
        ]
        return replace(turn, results=tuple(results))
    texts = [Text(part.text) for part in turn.parts if isinstance(part, Text)]
    calls = [
        ToolCall(f"call_{index}_{number}", call.name, call.arguments)
        for number, call in enumerate(turn.calls)
    ]
    return AssistantTurn((*texts, *calls))
