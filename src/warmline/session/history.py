"""The turns that the model sees, and what they tell it."""

from collections.abc import Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from warmline.session.events import FileView, Folded, Note, ToolFinished, UserMessage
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
    legal_name,
)


class Addition(Struct, frozen=True):
    """A message, a note or a result that the model can see."""

    turn: int
    handle: int
    """The number of its event in the log."""
    event: UserMessage | Note | ToolFinished | Folded
    position: int = 0
    """For a result: which call of the reply before it it answers. Call ids can be renumbered."""


class History:
    """User turns and replies, strictly alternating. A turn that was sent never grows.

    `replace_start`, `fold`, `unfold`, `withdraw` and `strip_reasoning` serve declared breaks.
    All else appends.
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
        self.additions: list[Addition] = []
        """In order. A break replaces the list, so that whoever indexed it knows to start again."""
        self._folded: list[tuple[list[Turn], list[Addition]]] = []
        self._admitted: dict[str, int] = {}
        self._views: dict[str, list[tuple[int, FileView]]] = {}
        """Each with the turn that the model must have answered to know it."""
        self._next_effort: str | None = None

    @property
    def awaits_reply(self) -> bool:
        return len(self.turns) % 2 == 1

    @property
    def sealed(self) -> bool:
        """The last turn was sent and got no reply."""
        return self.awaits_reply and self.sent == len(self.turns)

    @property
    def is_folded(self) -> bool:
        return bool(self._folded)

    @property
    def tools(self) -> list[ToolSpec]:
        """Those defined after the head."""
        return list(_tools_in(self.turns))

    def shows(self, key: str) -> bool:
        """What was admitted under this key is still in the history."""
        return key in self._admitted

    def shown_keys(self) -> list[str]:
        return list(self._admitted)

    def was_read(self, key: str) -> bool:
        """And the model has replied since."""
        return self.shows(key) and self._admitted[key] < self.accepted

    def visible_views(self, path: str) -> list[FileView]:
        """Without a read in the reply under way, whose result the model has yet to get."""
        return [view for turn, view in self._views.get(path, ()) if turn < self.accepted]

    def call_of(self, result: Addition) -> ToolCall:
        reply = self.turns[result.turn - 1]
        assert isinstance(reply, AssistantTurn)
        return reply.calls[result.position]

    def standing_text(self) -> tuple[Text | Image | NoteText, ...]:
        """What a summary or a fold put in the first turn, without anything added to it since."""
        first = self.turns[0]
        assert isinstance(first, UserTurn)
        events = (each.event for each in takewhile(lambda each: each.turn == 0, self.additions))
        added = sum(
            len(event.content) if isinstance(event, UserMessage) else isinstance(event, Note)
            for event in events
        )
        return first.content[: len(first.content) - added]

    def add_message(self, handle: int, message: UserMessage) -> None:
        self._add_content(*message.content)
        self._add(Addition(len(self.turns) - 1, handle, message))

    def add_note(self, handle: int, note: Note) -> None:
        self._add_content(Text(note.text) if note.quotes else NoteText(note.text))
        self.notes[note.topic] = note.value
        self._add(Addition(len(self.turns) - 1, handle, note))

    def add_result(self, handle: int, finished: ToolFinished) -> None:
        turn, result = self._open_turn(), finished.result
        reply = self.turns[-2]
        assert isinstance(reply, AssistantTurn)
        order = [call.id for call in reply.calls]
        results = sorted((*turn.results, result), key=lambda each: order.index(each.call_id))
        self.turns[-1] = replace(turn, results=tuple(results), tools=turn.tools + finished.tools)
        del self.open_calls[result.call_id]
        self._add(Addition(len(self.turns) - 1, handle, finished, order.index(result.call_id)))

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
        self._folded = []
        self._replace_start(covers, UserTurn(content=(Text(text),)), [])

    def fold(self, handle: int, folded: Folded) -> None:
        """A summary or an earlier fold stays at the start, and so do tools that were defined."""
        turns = self.turns[: folded.covers]
        additions = [each for each in self.additions if each.turn < folded.covers]
        self._folded.append((turns, additions))
        tools = _tools_in(turns)
        results = (each.event for each in additions if isinstance(each.event, ToolFinished))
        spelled_out = (Text(tool.text) for r in results for tool in r.tools if tool not in tools)
        content = (*self.standing_text(), *spelled_out, *folded.content)
        first = UserTurn(content=content, tools=tools)
        folds = [each for each in additions if isinstance(each.event, Folded)]
        self._replace_start(folded.covers, first, [*folds, Addition(0, handle, folded)])

    def unfold(self) -> None:
        """Reasoning goes: it belongs to another prefix now, and perhaps to another model."""
        additions = self.additions
        while self._folded:
            turns, earlier = self._folded.pop()
            shift = len(turns) - 1
            later = [replace(each, turn=each.turn + shift) for each in additions if each.turn]
            self.turns, additions = [*turns, *self.turns[1:]], [*earlier, *later]
            self.accepted += shift
        self.strip_reasoning()
        self.drop_efforts()
        self._after_break(additions)

    def withdraw(self, text: str) -> None:
        """Put `text` in place of all that followed the last real reply."""
        del self.turns[self.accepted :]
        last = self.turns[-1] if self.turns else None
        calls = last.calls if isinstance(last, AssistantTurn) else []
        results = tuple(ToolResult(call.id, text, is_error=True) for call in calls)
        self.open_calls = {}
        self.turns.append(UserTurn(results, () if results else (NoteText(text),)))
        self._after_break([each for each in self.additions if each.turn < self.accepted])

    def strip_reasoning(self) -> None:
        """Leave only what any model accepts after any prefix."""
        self.turns = [_portable(turn, index) for index, turn in enumerate(self.turns)]

    def simplify(self) -> None:
        self.strip_reasoning()
        self.turns = [_mended(turn) for turn in self.turns]

    def restore(self, earlier: list[Turn]) -> None:
        """Undo what a switch of model did to these turns, keeping the content added since."""
        for index, turn in enumerate(earlier):
            now = self.turns[index]
            if isinstance(now, UserTurn) and isinstance(turn, UserTurn):
                spelled_out = 0 if now.tools else len(turn.tools)
                self.turns[index] = replace(turn, content=now.content[spelled_out:])
            else:
                self.turns[index] = turn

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

    def _add_content(self, *parts: Text | Image | NoteText) -> None:
        turn = self._open_turn()
        self.turns[-1] = replace(turn, content=turn.content + parts)

    def _add(self, addition: Addition) -> None:
        self.additions.append(addition)
        event = addition.event
        if not isinstance(event, UserMessage):
            self._admitted |= dict.fromkeys(event.admitted, addition.turn)
        for view in event.views if isinstance(event, ToolFinished | UserMessage) else ():
            is_own_change = isinstance(event, ToolFinished) and event.diff is not None
            turn = -1 if is_own_change else addition.turn
            self._views.setdefault(view.path, []).append((turn, view))
        if isinstance(event, Note) and event.listed:
            self.listed = {name: new for name, new in (self.listed | event.listed).items() if new}

    def _replace_start(self, covers: int, first: UserTurn, additions: list[Addition]) -> None:
        kept = [each for each in self.additions if each.turn >= covers]
        kept = [self._without_dead_pointers(each, covers) for each in kept]
        self.turns = [first, *self.turns[covers:]]
        self.accepted = self.accepted - covers + 1 if self.accepted > covers else 0
        self._after_break([*additions, *(replace(e, turn=e.turn - covers + 1) for e in kept)])

    def _without_dead_pointers(self, addition: Addition, covers: int) -> Addition:
        """A result that points into the turns before `covers` gets its full text back."""
        event, turn = addition.event, self.turns[addition.turn]
        if not (isinstance(event, ToolFinished) and points_before(event, addition.turn, covers)):
            return addition
        assert isinstance(turn, UserTurn)
        results = list(turn.results)
        results[addition.position] = full = replace(
            results[addition.position], text=event.full_text
        )
        self.turns[addition.turn] = replace(turn, results=tuple(results))
        return replace(addition, event=replace(event, result=full, unshortened=None))

    def _after_break(self, kept: list[Addition]) -> None:
        """What the model knows is worked out again, from what it can still see."""
        listings = _listings(self.additions)
        self.sent = 0
        self.notes, self.listed, self.additions, self._admitted, self._views = {}, {}, [], {}, {}
        for addition in kept:
            self._add(addition)
        # Each note of changes to the catalog builds on all those before it.
        if listings != _listings(kept):
            self.listed = {}


def points_before(result: ToolFinished, turn: int, covers: int) -> bool:
    """Whether the result in `turn` has a pointer into the first `covers` turns."""
    return result.unshortened is not None and turn - 2 * result.unshortened.reach <= covers


def _listings(additions: Sequence[Addition]) -> list[int]:
    return [each.handle for each in additions if isinstance(each.event, Note) and each.event.listed]


def _tools_in(turns: Sequence[Turn]) -> tuple[ToolSpec, ...]:
    return tuple(tool for turn in turns if isinstance(turn, UserTurn) for tool in turn.tools)


def images_in(turns: Sequence[Turn]) -> list[Image]:
    found: list[Image] = []
    for turn in turns:
        if isinstance(turn, UserTurn):
            for result in turn.results:
                found += result.images
            found += [part for part in turn.content if isinstance(part, Image)]
    return found


def _mended(turn: Turn) -> Turn:
    """Without what the first release logged as it came: illegal names and blank text."""
    if isinstance(turn, UserTurn):
        return turn
    texts = [part for part in turn.parts if isinstance(part, Text) and part.text.strip()]
    calls = [replace(call, name=legal_name(call.name)) for call in turn.calls]
    return AssistantTurn((*texts, *calls) or turn.parts)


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
