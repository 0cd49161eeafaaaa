"""Writes checkpoints and swaps them in. Compaction is the two done at once, because it must be."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec

from warmline.agent.client import ModelClient
from warmline.agent.handoff import compose
from warmline.agent.prompts import prompt
from warmline.agent.replies import EMPTY_REPLY
from warmline.cache.markers import marked_turns
from warmline.session.events import Compacted, Summarised
from warmline.session.live import Notice
from warmline.session.recorder import Recorder
from warmline.wire.failures import ProviderError
from warmline.wire.messages import AssistantTurn, Text, ToolResult, Turn, UserTurn

_RESULT_FOLLOWS = "The result is not shown here. It will follow the checkpoint."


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

    def tokens_after(self, checkpoint: Summarised) -> int:
        """The size of the prompt once the checkpoint is swapped in."""
        text = self._client.tokens_in(len(checkpoint.text))
        return self._client.head_tokens + text + self.tokens_from(checkpoint.covers)

    async def write(self) -> Summarised | None:
        """Write one that may never be needed. None, with the reason shown, if it is unsound."""
        history = self._conversation.history
        summary = await self._summarise(max(history.sent, history.accepted))
        handoff = compose(summary, self._recorder.log.events, self._describe_running())
        if handoff.problem:
            text = (
                f"Keeping the full history: the checkpoint failed its check, as {handoff.problem}."
            )
            self._recorder.show(Notice(text))
            return None
        return self._record(handoff.text, history.accepted - 1)

    def swap_in(self, reason: str) -> None:
        checkpoint = self._conversation.checkpoint
        assert checkpoint
        rewritten = self.tokens_after(checkpoint) - self._client.head_tokens
        self._client.declare_break("compaction", reason, rewritten)
        self._recorder.record(Compacted())

    async def compact(self, reason: str, *, overflowed: bool = False) -> None:
        """The last reply and all after it stay, so no call is parted from its result."""
        history = self._conversation.history
        self._recorder.show(Notice(f"Compacting: {reason}.", "info"))
        shown = history.accepted if overflowed else max(history.sent, history.accepted)
        while True:
            try:
                summary = await self._summarise(shown)
                break
            except ProviderError as error:
                if error.kind not in ("overflow", "too_large") or shown <= 2:
                    raise
                shown = max(min(shown, history.accepted) // 4 * 2, 2)
        handoff = compose(summary, self._recorder.log.events, self._describe_running())
        if handoff.problem:
            self._recorder.show(Notice(f"The summary is doubtful, as {handoff.problem}."))
        self._record(handoff.text, min(shown, history.accepted) - 1)
        self.swap_in(reason)

    def _record(self, text: str, covers: int) -> Summarised:
        checkpoint = Summarised(text, covers, tuple(self._conversation.running))
        self._recorder.record(checkpoint)
        return checkpoint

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


def _with_instruction(turns: list[Turn]) -> list[Turn]:
    instruction = (Text(prompt("checkpoint")),)
    last = turns[-1]
    if isinstance(last, UserTurn):
        return [*turns, AssistantTurn((Text("(Paused.)"),)), UserTurn(content=instruction)]
    results = tuple(ToolResult(call.id, _RESULT_FOLLOWS) for call in last.calls)
    return [*turns, UserTurn(results, instruction)]
