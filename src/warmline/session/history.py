"""The turns that the model sees, and what they tell it."""

from collections.abc import Mapping, Sequence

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
    ToolSpec,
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
        self.listed: dict[str, str] = {}
        """The version of each catalog entry, as the visible notes have it."""
        self._listed_in: list[int] = []
        self._admitted: dict[str, int] = {}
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

    @property
    def tools(self) -> list[ToolSpec]:
        """Those defined after the head."""
        return [tool for turn in self.turns if isinstance(turn, UserTurn) for tool in turn.tools]

    def shows(self, key: str) -> bool:
        """What was admitted under this key is still in the history."""
        return key in self._admitted

    def shown_keys(self) -> list[str]:
        return list(self._admitted)

    def was_read(self, key: str) -> bool:
        """And the model has replied since."""
        return self.shows(key) and self._admitted[key] < self.accepted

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

    def add_tools(self, tools: tuple[ToolSpec, ...]) -> None:
        turn = self._open_turn()
        self.turns[-1] = replace(turn, tools=turn.tools + tools)

    def admit(self, keys: Sequence[str]) -> None:
        """The last turn shows these."""
        self._admitted |= dict.fromkeys(keys, len(self.turns) - 1)

    def add_listing(self, changes: Mapping[str, str]) -> None:
        self.listed = {name: new for name, new in {**self.listed, **changes}.items() if new}
        self._listed_in.append(len(self.turns) - 1)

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

    def spell_out_tools(self) -> None:
        """For a route that takes no definitions after the head."""
        for index, turn in enumerate(self.turns):
            if isinstance(turn, UserTurn) and turn.tools:
                texts = (Text(tool.text) for tool in turn.tools)
                self.turns[index] = replace(turn, tools=(), content=(*texts, *turn.content))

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
        self._admitted = {key: at + shift for key, at in self._admitted.items() if at in kept}
        # Each note of changes builds on all those before it.
        if not all(index in kept for index in self._listed_in):
            self.listed, self._listed_in = {}, []
        self._listed_in = [index + shift for index in self._listed_in]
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
