"""The `agent` tool. A subagent starts from its parent's head, or forks its whole history."""

import asyncio
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from warmline.agent.model.lifetimes import longest_ttl, role_ttl
from warmline.agent.scope import AgentScope, Siblings
from warmline.catalog.entries import Entry
from warmline.config.settings import KINDS
from warmline.errors import WarmlineError
from warmline.session import events
from warmline.session.live import SubagentEvent
from warmline.session.log import SessionLog
from warmline.session.store import create_log
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome, tool_spec
from warmline.wire.messages import Json, Text, ToolResult

if TYPE_CHECKING:
    from warmline.agent.agent import Agent

_FORKED = "The result of this call goes to the agent that you were forked from."
_READY = "(Forked, and waiting for my own task.)"


class _Arguments(Struct, forbid_unknown_fields=True):
    task: Annotated[str, Meta(pattern=r"\S")]
    role: str = "worker"
    fork: bool = False
    background: bool = False


class Subagents:
    spec = tool_spec(
        "agent",
        "Give a task to a subagent and get its final report; what it reads stays out of your "
        "context. role is explore (read-only, for broad searches), worker (the default), or one "
        "that a note names. It knows only the task, so make that complete, unless fork gives it "
        "this whole conversation. Several in one reply run in parallel. With background you carry "
        "on, and its report arrives as a note.",
        required=1,
        task="string",
        role="string",
        fork="boolean",
        background="boolean",
    )

    def __init__(self, parent: "Agent") -> None:
        self._parent = parent
        self._slots = asyncio.Semaphore(parent.runtime.settings.limits.parallel_agents)
        self._siblings: dict[tuple[int, bool], Siblings] = {}

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _Arguments)
        settings = self._parent.runtime.settings
        if self._parent.place.depth >= settings.limits.agent_depth:
            raise ToolError("Subagents may not nest any deeper. Do this task yourself.")
        roles = [role for role in settings.roles if role not in KINDS]
        if wanted.role not in roles and not self._definition(wanted.role):
            raise ToolError(
                f"There is no role {wanted.role!r}. The roles are: {', '.join(roles)}, "
                "and the agents of the catalog."
            )

        async def run() -> ToolOutcome:
            # Made now, even if it must queue, so that a fork inherits this very moment.
            child = self._spawn(wanted)
            if not wanted.background:
                return await self._report(child, wanted.task)
            name = f"agent-{child.recorder.id}"
            self._parent.background.adopt(
                name, f"{wanted.role}: {wanted.task}", self._report(child, wanted.task)
            )
            return ToolOutcome(f"Started {name}. A note will bring its report.", job=name)

        return Action("agent", "read", f"{wanted.role}: {wanted.task}", run)

    async def ask_aside(self, question: str) -> ToolOutcome:
        """A question answered by a read-only fork, of which the parent's history learns nothing."""
        task = f"A side question from the user. Answer it briefly, and do nothing else:\n{question}"
        wanted = _Arguments(task, "explore", fork=self._parent.conversation.steps > 0)
        self._siblings = {}
        return await self._report(self._spawn(wanted), task)

    def _definition(self, role: str) -> Entry | None:
        entry = self._parent.runtime.catalog.entries.get(role)
        return entry if entry and entry.kind == "agent" else None

    def _spawn(self, wanted: _Arguments) -> "Agent":
        parent = self._parent
        step = parent.conversation.steps
        self._siblings = {key: each for key, each in self._siblings.items() if key[0] == step}
        siblings = self._siblings.setdefault((step, wanted.fork), Siblings())
        depth = parent.place.depth + 1
        place = AgentScope(
            wanted.role, "subagent", depth, parent.read_only, parent.budget, siblings
        )
        if defined := self._definition(wanted.role):
            read_only = place.read_only or defined.read_only
            place = replace(place, duties=defined.text(), read_only=read_only)
        log = self._forked_log(place) if wanted.fork else self._fresh_log(place)
        child = type(parent)(parent.runtime, log, place)
        if wanted.fork:
            close_the_parents_turn(child)
        parent.ledger.subagents.append(child.ledger)
        child.recorder.listeners.append(
            lambda event: parent.recorder.show(SubagentEvent(child.recorder.id, place.role, event))
        )
        return child

    def _fresh_log(self, place: AgentScope) -> SessionLog:
        runtime, conversation = self._parent.runtime, self._parent.conversation
        route = conversation.route
        ttl = role_ttl(runtime, route.model, place.role, place.kind)
        # A longer lifetime may not follow a shorter one.
        head_ttl = longest_ttl(runtime.rules(route.model), [route.head_ttl, ttl])
        route = replace(route, ttl=ttl, head_ttl=head_ttl)
        started = replace(conversation.started, route=route, effort=conversation.base_effort)
        opening: list[events.LoggedEvent] = [replace(started, at=runtime.clock.now())]
        if conversation.effort and conversation.effort != conversation.base_effort:
            opening.append(events.EffortChanged(conversation.effort, appended=True))
        return self._log(opening, place, inherited=0)

    def _forked_log(self, place: AgentScope) -> SessionLog:
        """Up to the parent's last reply. The route comes along, and with it the lifetime."""
        logged = self._parent.recorder.log.events
        end = 1 + max(
            index
            for index, event in enumerate(logged)
            if isinstance(event, events.Replied) and event.purpose == "step"
        )
        return self._log(logged[:end], place, inherited=end)

    def _log(
        self, opening: list[events.LoggedEvent], place: AgentScope, inherited: int
    ) -> SessionLog:
        parent = self._parent
        return create_log(
            parent.recorder.project_folder / "subagents",
            opening,
            workspace=parent.runtime.workspace,
            role=place.role,
            now=parent.runtime.clock.now(),
            parent=parent.recorder.id,
            inherited=inherited,
        )

    async def _report(self, child: "Agent", task: str) -> ToolOutcome:
        try:
            async with self._slots:
                ending = await child.turn(Text(task))
        except WarmlineError as error:
            partial = f"\nIts last words:\n{child.last_words}" if child.last_words else ""
            return ToolOutcome(f"The subagent failed: {error}{partial}", is_error=True)
        finally:
            await child.close()
        left = [f"{job} is still running." for job in child.background.describe(running=True)]
        for text in left:
            self._parent.recorder.warn(f"A subagent has ended, but its {text}")
        return ToolOutcome("\n".join([child.last_words, *left]), is_error=ending != "done")


def close_the_parents_turn(child: "Agent") -> None:
    """In the same words for every sibling, so that they share the prefix up to their tasks."""
    for call_id in list(child.conversation.history.open_calls):
        child.recorder.record(events.ToolFinished(ToolResult(call_id, _FORKED)))
    if child.conversation.history.awaits_reply:
        child.recorder.record(events.Unanswered(_READY))
    child.recorder.record(events.Detached())
