"""The loop: send the history, run the calls that come back, and repeat until none do."""

import asyncio
from typing import TypeAlias

from warmline.agent.compaction.overflow import OverflowHandler
from warmline.agent.execution.hooks import MessageRefusedError
from warmline.agent.notes.mentions import attached_views
from warmline.agent.parts import Parts
from warmline.agent.result import ENDINGS, Ending
from warmline.errors import InputError
from warmline.session.events import Replied, UserMessage
from warmline.session.live import Notice
from warmline.text import valid_text
from warmline.wire.failures import ProviderError
from warmline.wire.messages import AssistantTurn, Image, Text

Message: TypeAlias = tuple[Text | Image, ...]

# A hook that is never satisfied must not keep the model at work for ever.
_MOST_OBJECTIONS = 3


class Loop:
    """Runs the turns of one session. Each subagent has its own."""

    def __init__(self, parts: Parts) -> None:
        self.recorder = parts.recorder
        self.background = parts.background
        self.queued: list[Message] = []
        """Messages typed during a turn. They join the history at its next step."""
        self.last_words = ""
        self._parts = parts
        self._working = False

    async def turn(self, *content: Text | Image) -> Ending:
        """Work on a message or, given none, carry on from where the session was cut off."""
        parts = self._parts
        self.require_idle()
        await parts.hooks.before_message(content)
        if content:
            self._append_message(content)
        elif not parts.conversation.history.awaits_reply:
            raise InputError("This session has nothing left to finish. Give it a prompt.")
        # A turn that a job started goes on counting from the user's last message.
        if content and parts.scope.kind != "subagent":
            parts.steps.restart()
        self._working = True
        try:
            return await self._work()
        except BaseException as error:
            await parts.background.cancel_subagents()
            interrupted = isinstance(error, asyncio.CancelledError)
            parts.executor.close_open_calls(
                "the user interrupted" if interrupted else "the run failed"
            )
            parts.background.append_subagents_news()
            raise
        finally:
            self._working = False
            parts.recovery.end()
            parts.keeper.awaiting("user")

    def queue(self, message: Message) -> None:
        """Add a message to the turn under way, and end any wait for a job or a subagent."""
        self.queued.append(message)
        self.background.message_waiting.set()

    async def _work(self) -> Ending:
        parts = self._parts
        objections = 0
        while True:
            parts.steps.take()
            try:
                replied = await self._step()
            except ProviderError as error:
                replied = await parts.recovery.reply_despite(error)
                parts.keeper.pick_up()
            reply = AssistantTurn(replied.parts)
            self.last_words = reply.text
            if reply.calls:
                parts.keeper.awaiting("tool")
                await parts.executor.run(reply.calls, cut_off=replied.stop in ENDINGS)
            elif parts.background.has_subagents:
                parts.keeper.awaiting("subagent")
                await parts.background.wait_for_a_subagent()
            elif self.queued:
                continue
            elif objections < _MOST_OBJECTIONS and await parts.hooks.object_to_ending(reply.text):
                objections += 1
            else:
                return ENDINGS.get(replied.stop, "done")

    async def _step(self) -> Replied:
        parts = self._parts
        await parts.handoffs.consider()
        await parts.keeper.end_wait()
        parts.folds.consider()
        parts.background.message_waiting.clear()
        while self.queued:
            await self._append_queued()
        await parts.catalog_notes.suggest()
        overflow = OverflowHandler(parts.recorder, parts.client, parts.checkpoints, parts.folds)
        while True:
            await parts.background.append_news()
            parts.notes.append_changes()
            parts.catalog_notes.append_changes()
            outgoing = parts.client.prepare()
            if await overflow.make_room(outgoing):
                continue
            try:
                async with parts.scope.after_first_sibling(parts.client.rules) as on_start:
                    parts.keeper.begin_wait(outgoing.tokens)
                    return await parts.client.send(outgoing, on_start)
            except ProviderError as error:
                await parts.keeper.stop()
                await overflow.recover(error, outgoing)

    def require_idle(self) -> None:
        """Refuse during a turn. Otherwise answer any calls that a crash left open."""
        if self._working:
            raise InputError("A turn is under way. Interrupt it, or wait for it to end.")
        self._parts.executor.close_open_calls("Warmline was stopped")

    async def close(self) -> None:
        parts = self._parts
        try:
            await parts.background.cancel_subagents()
            # Only a person can leave a wait unanswered. Any other run has simply ended.
            if parts.scope.kind == "interactive":
                await parts.keeper.end_wait(returned=False)
            await parts.keeper.stop()
            await parts.hooks.close()
        finally:
            parts.recorder.log.close()

    async def _append_queued(self) -> None:
        """Append the first queued message. A hook that refuses it does not end the turn."""
        try:
            await self._parts.hooks.before_message(self.queued[0])
        except MessageRefusedError as error:
            self.queued.pop(0)
            self.recorder.show(Notice(str(error)))
        else:
            self._append_message(self.queued.pop(0))

    def _append_message(self, content: Message) -> None:
        parts = self._parts
        parts.notes.append_changes()
        content, runtime = tuple(map(self._redacted, content)), parts.runtime
        views = attached_views(
            content, runtime.workspace, runtime.permissions.may_read, runtime.redact
        )
        message = UserMessage(content, views)
        parts.catalog_notes.before_message(message)
        parts.recorder.record(message)

    def _redacted(self, part: Text | Image) -> Text | Image:
        if isinstance(part, Image):
            return part
        return Text(self._parts.runtime.redact(valid_text(part.text)))
