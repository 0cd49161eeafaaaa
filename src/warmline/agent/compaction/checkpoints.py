"""Writes checkpoints and swaps them in. Compaction is the two done at once, because it must be."""

from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from warmline.agent.compaction.checkpoint_text import compose
from warmline.agent.model.client import ModelClient
from warmline.agent.model.replies import EMPTY_REPLY
from warmline.agent.prompts import prompt
from warmline.cache.handoff import CHECKPOINT_TOKENS, writing_cost
from warmline.cache.markers import marked_turns
from warmline.errors import WarmlineError
from warmline.session.events import Compacted, Summarised
from warmline.session.live import Notice
from warmline.session.recorder import Recorder
from warmline.wire.failures import ProviderError
from warmline.wire.messages import AssistantTurn, Text, ToolResult, Turn, UserTurn

_RESULT_FOLLOWS = "The result is not shown here. It will follow the checkpoint."


class NoSummaryError(WarmlineError):
    pass


class Checkpoints:
    def __init__(
        self, recorder: Recorder, client: ModelClient, running: Callable[[], Sequence[str]]
    ) -> None:
        self._recorder = recorder
        self._conversation = recorder.conversation
        self._client = client
        self._describe_running = running

    @property
    def possible(self) -> bool:
        return self._conversation.history.accepted > 0

    def tokens_from(self, turn: int) -> int:
        """An estimate for the turns from this one on."""
        turns = self._conversation.history.turns[turn:]
        return self._client.tokens_in(len(msgspec.json.encode(turns)))

    def tokens_after(self) -> int:
        """The size of the prompt with the checkpoint swapped in, or with one written now."""
        if written := self._conversation.checkpoint:
            text, covers = self._client.tokens_in(len(written.text)), written.covers
        else:
            text, covers = CHECKPOINT_TOKENS, self._conversation.history.accepted - 1
        return self._client.head_tokens + text + self.tokens_from(covers)

    def writing_price(self) -> float:
        """Of one written now from a warm cache; 0 for an unpriced model."""
        tokens = self._client.prepare().tokens
        rates = self._client.rates(tokens)
        return writing_cost(tokens, rates) if rates else 0

    async def write(self) -> bool:
        """Write one that the work can do without. A failure is shown, and fails nothing else."""
        history = self._conversation.history
        try:
            summary = await self._summarise(max(history.sent, history.accepted))
        except WarmlineError as error:
            self._recorder.show(
                Notice(f"Keeping the full history: no checkpoint was written. {error}")
            )
            return False
        draft = compose(summary, self._recorder.log.events, self._describe_running())
        if draft.problem:
            reason = f"the checkpoint failed its recall check, as {draft.problem}"
            self._recorder.show(Notice(f"Keeping the full history: {reason}."))
            return False
        self._record(draft.text, history.accepted - 1)
        return True

    def swap_in(self, reason: str) -> None:
        rewritten = self.tokens_after() - self._client.head_tokens
        self._client.declare_break("compaction", reason, rewritten)
        self._recorder.record(Compacted())

    async def compact(self, reason: str, *, overflowed: bool = False) -> None:
        """The last reply and all after it stay, so no call is parted from its result."""
        history = self._conversation.history
        self._recorder.show(Notice(f"Compacting: {reason}.", "info"))
        shown = history.accepted if overflowed else max(history.sent, history.accepted)
        while True:
            try:
                summary = await self._summarise(shown) or await self._summarise(shown)
                break
            except ProviderError as error:
                if error.kind not in ("overflow", "too_large") or shown <= 2:
                    raise
                shown = _whole_exchanges(min(shown, history.accepted) // 2)
        if not summary and not overflowed:
            raise NoSummaryError("The model was asked twice for a summary, and wrote none.")
        draft = compose(summary, self._recorder.log.events, self._describe_running())
        if draft.problem:
            self._recorder.show(Notice(f"The summary is doubtful, as {draft.problem}."))
        self._record(draft.text, min(shown, history.accepted) - 1)
        self.swap_in(reason)

    def _record(self, text: str, covers: int) -> None:
        self._recorder.record(Summarised(text, covers, tuple(self._conversation.running)))

    async def _summarise(self, shown: int) -> str:
        """The request is the first `shown` turns and an instruction, so it is a cache read."""
        conversation, client = self._conversation, self._client
        turns = _with_instruction(conversation.history.turns[:shown])
        # Marked only up to what is cached: nothing will ever read what this request would write.
        last_entry = conversation.cached.turns if conversation.cached else 0
        cached = turns[: last_entry if last_entry <= shown else shown - 1]
        capabilities, look_back = conversation.route.capabilities, client.rules.look_back
        marked = marked_turns(cached, None, capabilities, look_back) if cached else frozenset()
        outgoing = client.prepare("summary", turns, marked)
        reply = await client.send(replace(outgoing, extends=shown >= conversation.history.sent))
        text = AssistantTurn(reply.parts).text
        return "" if reply.stop == "refusal" or text == EMPTY_REPLY else text


def _whole_exchanges(turns: int) -> int:
    """A count of turns that ends with a reply: they alternate, and a user turn comes first."""
    return max(turns - turns % 2, 2)


def _with_instruction(turns: list[Turn]) -> list[Turn]:
    instruction = (Text(prompt("checkpoint")),)
    last = turns[-1]
    if isinstance(last, UserTurn):
        return [*turns, AssistantTurn((Text("(Paused.)"),)), UserTurn(content=instruction)]
    results = tuple(ToolResult(call.id, _RESULT_FOLLOWS) for call in last.calls)
    return [*turns, UserTurn(results, instruction)]
