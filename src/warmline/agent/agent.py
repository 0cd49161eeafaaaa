"""The loop: send the history, run the calls that come back, and repeat until none do."""

import asyncio
from typing import Literal

from warmline.agent.compaction.checkpoints import Checkpoints
from warmline.agent.compaction.overflow import OverflowHandler
from warmline.agent.costs.budget import Budget, LimitReachedError
from warmline.agent.costs.ledger import Ledger
from warmline.agent.execution.background import Background
from warmline.agent.execution.commits import Commits
from warmline.agent.execution.executor import Executor, Observer
from warmline.agent.execution.hooks import Hooks
from warmline.agent.execution.subagents import Subagents
from warmline.agent.execution.toolbox import session_tools, tool_context
from warmline.agent.model import switching
from warmline.agent.model.client import ModelClient
from warmline.agent.notes.catalog_notes import CatalogNotes
from warmline.agent.notes.state import StateNotes
from warmline.agent.result import ENDINGS, Ending, Result
from warmline.agent.runtime import Runtime
from warmline.agent.scope import AgentScope
from warmline.agent.waits.handoffs import Handoffs
from warmline.agent.waits.keeper import Keeper
from warmline.errors import InputError
from warmline.session.events import Replied, UserMessage
from warmline.session.log import SessionLog
from warmline.session.recorder import Recorder
from warmline.text import valid_text
from warmline.tools.base import ToolContext
from warmline.wire.failures import ProviderError
from warmline.wire.messages import AssistantTurn, Image, Text

# A hook that is never satisfied must not keep the model at work for ever.
_MOST_OBJECTIONS = 3


class Agent:
    """One session at work. A subagent is another of these, with a place under its parent."""

    def __init__(self, runtime: Runtime, log: SessionLog, place: AgentScope) -> None:
        self.runtime = runtime
        self.place = place
        self.recorder = recorder = Recorder(log, runtime.clock)
        self.conversation = recorder.conversation
        self.role = runtime.settings.role(place.role, place.kind)
        self.ledger = Ledger(
            f"{place.role} {recorder.id}", self.conversation.route, runtime.tariff, runtime.rules
        )
        recorder.listeners.append(self.ledger.add)
        self.budget = place.budget or Budget(runtime.settings.limits.dollars, self.ledger)
        self.client = ModelClient(runtime, recorder, self.budget)
        self.notes = StateNotes(runtime, recorder, place.role, place.briefing(self.role))
        self.admission = CatalogNotes(runtime, recorder)
        self.background = Background(recorder, runtime.redact)
        self.checkpoints = Checkpoints(recorder, self.client, self.background.describe)
        self.keeper = Keeper(
            runtime, recorder, self.client, self.checkpoints, place.role, self.role
        )
        self.handoffs = Handoffs(
            recorder,
            self.client,
            self.checkpoints,
            self.keeper,
            self.background,
            self.role.checkpoint,
            runtime.ask,
        )
        self.subagents = Subagents(self)
        self._hooks = Hooks(runtime, recorder, is_subagent=place.kind == "subagent")
        observers: list[Observer] = [self.notes, self.admission, self._hooks]
        if runtime.settings.auto_commit:
            observers.append(Commits(runtime, recorder))
        tools = session_tools(runtime, recorder, self.subagents, self.background)
        self.executor = Executor(
            runtime,
            recorder,
            tools,
            self.tool_context,
            self.keeper.awaiting,
            observers,
            self.admission.hold,
            place.role if place.kind == "subagent" else None,
        )
        self.queued: list[tuple[Text | Image, ...]] = []
        """Messages typed during a turn. They join the history at its next step."""
        self.last_words = ""
        self._working = False

    @property
    def read_only(self) -> bool:
        return self.notes.mode == "plan" or self.role.read_only or self.place.read_only

    async def turn(self, *content: Text | Image) -> Ending:
        """Work on a message or, given none, carry on from where the session was cut off."""
        self._require_idle()
        if content:
            self._hear(content)
        elif not self.conversation.history.awaits_reply:
            raise InputError("This session has nothing left to finish. Give it a prompt.")
        self._working = True
        try:
            return await self._work()
        except BaseException as error:
            await self.background.cancel_subagents()
            interrupted = isinstance(error, asyncio.CancelledError)
            self.executor.close_open_calls(
                "the user interrupted" if interrupted else "the run failed"
            )
            self.background.append_news()
            raise
        finally:
            self._working = False
            self.keeper.awaiting("user")

    async def _work(self) -> Ending:
        steps = self.runtime.settings.limits.steps
        objections = 0
        for _ in range(steps):
            replied = await self._step()
            reply = AssistantTurn(replied.parts)
            self.last_words = reply.text
            if reply.calls:
                self.keeper.awaiting("tool")
                await self.executor.run(reply.calls, cut_off=replied.stop in ENDINGS)
            elif self.background.has_subagents:
                self.keeper.awaiting("subagent")
                await self.background.wait_for_a_subagent()
            elif self.queued:
                continue
            elif objections < _MOST_OBJECTIONS and await self._hooks.object_to_ending(reply.text):
                objections += 1
            else:
                return ENDINGS.get(replied.stop, "done")
        raise LimitReachedError(
            f"Stopped at the limit of {steps} steps. Go on with --continue, or raise --max-steps."
        )

    async def _step(self) -> Replied:
        await self.handoffs.consider()
        await self.keeper.end_wait()
        while self.queued:
            self._hear(self.queued.pop(0))
        await self.admission.suggest()
        fitting = OverflowHandler(self.recorder, self.client, self.checkpoints)
        while True:
            self.background.append_news()
            self.notes.append_changes()
            self.admission.append_changes()
            outgoing = self.client.prepare()
            if await fitting.make_room(outgoing):
                continue
            try:
                async with self.place.in_turn(self.client.rules) as on_start:
                    self.keeper.begin_wait(outgoing.tokens)
                    return await self.client.send(outgoing, on_start)
            except ProviderError as error:
                await self.keeper.stop()
                await fitting.mend(error, outgoing)

    def set_mode(self, mode: Literal["build", "plan"]) -> None:
        self.notes.mode = mode

    def set_effort(self, effort: str) -> None:
        self._require_idle()
        switching.switch_effort(self.recorder, self.client, effort)

    def set_model(self, model: str, base_url: str | None = None) -> None:
        self._require_idle()
        switching.switch_route(
            self.runtime, self.recorder, self.client, self.place, model, base_url
        )

    def skills(self) -> dict[str, str]:
        """Each one's description, by name."""
        return {name: skill.description for name, skill in self.runtime.catalog.skills().items()}

    def skill_text(self, name: str) -> str:
        if not (skill := self.runtime.catalog.skills().get(name)):
            raise InputError(f"There is no skill named {name!r}.")
        return skill.text()

    def result(self, ending: Ending, error: str | None = None) -> Result:
        statement = self.ledger.statement()
        return Result(
            self.recorder.id, self.last_words, statement.total.usage, ending, statement, error
        )

    async def close(self) -> None:
        try:
            await self.background.cancel_subagents()
            # Only a person can leave a wait unanswered. Any other run has simply ended.
            if self.place.kind == "interactive":
                await self.keeper.end_wait(returned=False)
            await self.keeper.stop()
        finally:
            self.recorder.log.close()

    def _require_idle(self) -> None:
        if self._working:
            raise InputError("A turn is under way. Interrupt it, or wait for it to end.")
        self.executor.close_open_calls("Warmline was stopped")

    def _hear(self, content: tuple[Text | Image, ...]) -> None:
        self.notes.append_changes()
        message = UserMessage(tuple(map(self._redacted, content)))
        self.admission.before_message(message)
        self.recorder.record(message)

    def _redacted(self, part: Text | Image) -> Text | Image:
        if isinstance(part, Image):
            return part
        return Text(self.runtime.redact(valid_text(part.text)))

    def tool_context(self) -> ToolContext:
        return tool_context(self.runtime, self.recorder, read_only=self.read_only)
