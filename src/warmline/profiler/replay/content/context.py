"""A real `Conversation`, driven by a recording. Its size is counted in the recording's tokens."""

from collections.abc import Iterable, Sequence

import msgspec

from warmline.admission.calls import arguments_of, strings_in
from warmline.admission.fold import FoldWriter
from warmline.admission.numbering import numbered
from warmline.admission.pipeline import Admission
from warmline.cache.rules import Rules
from warmline.profiler.replay.content.needs import clues_in
from warmline.profiler.replay.content.recording import IMAGE_TOKENS, Input, Recording
from warmline.profiler.replay.content.script import Piece, ScriptCall, ScriptStep
from warmline.session import events
from warmline.session.conversation import Conversation
from warmline.wire.messages import (
    AssistantTurn,
    Image,
    Reasoning,
    ReplyPart,
    Text,
    ToolCall,
    ToolResult,
    Turn,
)
from warmline.wire.request import Head

HEAD_TOKENS = 4_000
"""Tools, system prompt and project instructions."""
_IMAGE = Image("image/png", "")
# Warmline's tighter cut would hide text, so results keep the length that the baseline gives them.
_NO_CUT = 1 << 30


class Context:
    """The history since the last compaction. `admits` is false for the baseline."""

    def __init__(self, recording: Recording, rules: Rules, *, admits: bool) -> None:
        capabilities = msgspec.structs.replace(rules.capabilities, binds_reasoning=True)
        route = events.Route("replay/model", "anthropic", "", capabilities)
        self._conversation = Conversation([events.Started(route, Head((), "", ""), shortens=True)])
        self._rates = recording.rates
        self._admission = (
            Admission(self._conversation, recording.workspace, str, str, _NO_CUT)
            if admits
            else None
        )
        # With no reference back to the context, a session's text is freed as soon as it ends.
        self.folds = FoldWriter(self._conversation, recording.workspace, self._rates.tokens_in)
        self.tokens: float = HEAD_TOKENS
        self._visible: set[str] = set()
        self._said: set[str] = set()
        """The clues in text that no fold removes."""
        self._shown_by_step: list[set[str]] = []
        """Those in the calls and results of each step that is not folded."""
        self._holders: dict[str, Piece] = {}
        """The latest text to have held each clue."""

    def hear(self, said: Input, piece: Piece) -> None:
        text = Text(piece.text + " " * said.unknown_characters)
        self._conversation.apply(events.UserMessage((text, *[_IMAGE] * said.images)))
        self.tokens += len(text.text) * self._rates.per_character + said.images * IMAGE_TOKENS
        self._said |= self._show([piece])

    def take_step(self, step: ScriptStep) -> None:
        """Add the reply, and the results of its calls."""
        characters = round(step.reasoning_tokens / self._rates.per_character)
        parts: list[ReplyPart] = [Reasoning({"text": " " * characters}), Text(step.text.text)]
        calls = [
            ToolCall(str(number), call.recorded.tool, _json(call.recorded.arguments))
            for number, call in enumerate(step.calls)
        ]
        self._show([step.reasoning])
        self._said |= self._show([step.text])
        shown = self._show(piece for call in step.calls for piece in (call.arguments, call.result))
        self._reply([*parts, *calls], shown)
        self.answer(zip(calls, step.calls, strict=True))

    def answer(self, calls: Iterable[tuple[ToolCall, ScriptCall]]) -> None:
        for call, scripted in calls:
            finished = self._finished(call, scripted)
            self._add_result(
                self._admission.result(call, finished) if self._admission else finished
            )

    def hidden(self, step: ScriptStep) -> set[str]:
        """What the step uses that the baseline could see, and this context cannot."""
        return {clue for clue in step.uses - self._visible if clue in self._holders}

    def recall(self, hidden: set[str]) -> None:
        """One more step, which brings back whole each text that holds a hidden clue."""
        pieces = []
        while hidden:
            holders = dict.fromkeys(self._holders[clue] for clue in sorted(hidden))
            pieces.append(max(holders, key=lambda piece: len(piece.clues & hidden)))
            hidden = hidden - pieces[-1].clues
        calls = [ToolCall(str(number), "use", '{"name":"recall"}') for number in range(len(pieces))]
        self._reply(calls, self._show(pieces))
        for call, piece in zip(calls, pieces, strict=True):
            self._add_result(events.ToolFinished(ToolResult(call.id, piece.text), recalled=0))

    def fold(self, folded: events.Folded) -> None:
        self._conversation.apply(folded)
        turns = self._conversation.history.turns
        self.tokens = HEAD_TOKENS + sum(map(self._tokens_of, turns))
        self._said |= clues_in("\n".join(p.text for p in folded.content if isinstance(p, Text)))
        del self._shown_by_step[: folded.covers // 2]
        self._visible = self._said.union(*self._shown_by_step)

    def _finished(self, call: ToolCall, scripted: ScriptCall) -> events.ToolFinished:
        recorded, text, view = scripted.recorded, scripted.result.text, None
        if self._admission and call.name == "read" and not recorded.is_error:
            lines = enumerate(text.split("\n"), recorded.first_line)
            text = "\n".join(numbered(number, line) for number, line in lines)
            view = events.FileView("", "", (recorded.first_line, recorded.first_line))
        result = ToolResult(call.id, text, recorded.is_error, (_IMAGE,) * recorded.images)
        return events.ToolFinished(result, view)

    def _reply(self, parts: Sequence[ReplyPart], shown: set[str]) -> None:
        if not self._conversation.history.awaits_reply:
            self._conversation.apply(events.UserMessage((Text(""),)))
        self._conversation.apply(events.RequestSent("step", 0, "", {}, 0, ()))
        self._conversation.apply(events.Replied("step", tuple(parts), "end", None))
        self.tokens += self._tokens_of(AssistantTurn(tuple(parts)))
        self._shown_by_step.append(shown)

    def _add_result(self, finished: events.ToolFinished) -> None:
        self._conversation.apply(finished)
        result = finished.result
        self.tokens += len(result.text) * self._rates.per_character
        self.tokens += len(result.images) * IMAGE_TOKENS

    def _show(self, pieces: Iterable[Piece]) -> set[str]:
        clues: set[str] = set()
        for piece in pieces:
            clues |= piece.clues
            self._holders |= dict.fromkeys(piece.clues, piece)
        self._visible |= clues
        return clues

    def _tokens_of(self, turn: Turn) -> float:
        rates = self._rates
        if isinstance(turn, AssistantTurn):
            texts = [part.native["text"] for part in turn.parts if isinstance(part, Reasoning)]
            texts += ["\n".join(strings_in(arguments_of(call))) for call in turn.calls]
            characters = len(turn.text) + sum(map(len, texts))
            return characters * rates.per_character + len(turn.calls) * rates.per_call
        parts = [*turn.content, *turn.results]
        characters = sum(len(part.text) for part in parts if not isinstance(part, Image))
        images = turn.content.count(_IMAGE) + sum(len(each.images) for each in turn.results)
        return characters * rates.per_character + images * IMAGE_TOKENS


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
