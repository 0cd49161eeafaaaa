"""The `agent` tool. A subagent starts from its parent's head, or forks its whole history."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Protocol

from msgspec import Meta, Struct
from msgspec.structs import replace

from warmline.agent.execution.background import Background
from warmline.agent.model.lifetimes import longest_ttl, role_ttl
from warmline.agent.model.routes import new_route, same_server_route
from warmline.agent.result import Ending
from warmline.agent.runtime import Runtime
from warmline.agent.scope import AgentScope, Siblings
from warmline.catalog.entries import Entry
from warmline.config.settings import KINDS
from warmline.errors import InputError, WarmlineError
from warmline.session import events
from warmline.session.log import SessionLog
from warmline.session.recorder import Recorder
from warmline.session.store import create_log
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome, tool_spec
from warmline.wire.messages import Json, Text, ToolResult

_FORKED = "The result of this call goes to the agent that you were forked from."
_READY = "(Forked, and waiting for my own task.)"


class Subagent(Protocol):
    """A child's loop, as far as its parent uses it."""

    recorder: Recorder
    background: Background
    last_words: str

    async def turn(self, *content: Text) -> Ending: ...

    async def close(self) -> None: ...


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

    def __init__(
        self,
        runtime: Runtime,
        recorder: Recorder,
        scope: AgentScope,
        background: Background,
        spawn: Callable[[SessionLog, AgentScope], Subagent],
    ) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._scope = scope
        self._background = background
        self._spawn = spawn
        self._slots = asyncio.Semaphore(runtime.settings.limits.parallel_agents)
        self._siblings: dict[tuple[int, bool, str], Siblings] = {}

    @property
    def is_nested(self) -> bool:
        """Whether the agent that has this tool is itself a subagent."""
        return self._scope.depth > 0

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _Arguments)
        settings = self._runtime.settings
        if self._scope.depth >= settings.limits.agent_depth:
            raise ToolError("Subagents may not nest any deeper. Do this task yourself.")
        roles = [role for role in settings.roles if role not in KINDS]
        if wanted.role not in roles and not self._definition(wanted.role):
            raise ToolError(
                f"There is no role {wanted.role!r}. The roles are: {', '.join(roles)}, "
                "and the agents of the catalog."
            )

        async def run() -> ToolOutcome:
            # Made now, even if it must queue, so that a fork inherits this very moment.
            child = self._new_child(wanted, replace(self._scope, read_only=context.read_only))
            if not wanted.background:
                return await self._report(child, wanted.task)
            name = f"agent-{child.recorder.id}"
            self._background.adopt(
                name, f"{wanted.role}: {wanted.task}", self._report(child, wanted.task)
            )
            return ToolOutcome(f"Started {name}. A note will bring its report.", job=name)

        return Action("agent", "read", f"{wanted.role}: {wanted.task}", run)

    async def ask_aside(self, question: str) -> ToolOutcome:
        """Answer a question in a read-only fork, which leaves the parent's history alone."""
        task = f"A side question from the user. Answer it briefly, and do nothing else:\n{question}"
        wanted = _Arguments(task, "explore", fork=self._recorder.conversation.steps > 0)
        self._siblings = {}
        # The question is the user's own, so the turn's steps are not spent on it.
        inherited = replace(self._scope, read_only=True, total_steps=None)
        return await self._report(self._new_child(wanted, inherited), task)

    def _definition(self, role: str) -> Entry | None:
        entry = self._runtime.catalog.entries.get(role)
        return entry if entry and entry.kind == "agent" else None

    def _new_child(self, wanted: _Arguments, inherited: AgentScope) -> Subagent:
        step = self._recorder.conversation.steps
        self._siblings = {key: each for key, each in self._siblings.items() if key[0] == step}
        defined = self._definition(wanted.role)
        route = self._recorder.conversation.route
        # A fork is only worth having on the model whose cache holds its history.
        if defined and not wanted.fork:
            route = self._route_for(defined)
        siblings = self._siblings.setdefault((step, wanted.fork, route.model), Siblings())
        scope = replace(
            inherited,
            role=wanted.role,
            kind="subagent",
            depth=inherited.depth + 1,
            siblings=siblings,
            duties="",
        )
        if defined:
            from warmline.agent.execution.definitions import ToolLimit

            limit = ToolLimit(defined, self._runtime.workspace, self._recorder.warn)
            scope = replace(
                scope,
                duties=f"{defined.text()}\n\n{limit.describe()}".strip(),
                read_only=scope.read_only or defined.read_only,
                tool_checks=(*scope.tool_checks, limit.check),
            )
        log = self._forked_log(scope) if wanted.fork else self._fresh_log(scope, route)
        child = self._spawn(log, scope)
        if wanted.fork:
            detach_from_parent(child.recorder)
        return child

    def _route_for(self, defined: Entry) -> events.Route:
        """The route to a definition's own model or, with a warning if it is unusable, this one."""
        from warmline.agent.execution.definitions import chosen_model

        runtime, current = self._runtime, self._recorder.conversation.route
        try:
            if (model := chosen_model(defined, runtime, current.model)) == current.model:
                return current
            endpoint = runtime.endpoints.of(model)
            endpoint.check()
            if endpoint is runtime.endpoints.of(current.model):
                model = endpoint.in_region_of(model, current.model)
                route = same_server_route(runtime, current, model, defined.name, "subagent")
            else:
                route = new_route(runtime, model, None, defined.name, "subagent")
            return replace(route, head_ttl=None)
        except InputError as error:
            self._recorder.warn(
                f"The agent {defined.name} runs on {current.model}, not {defined.agent.model}: "
                f"{str(error).rstrip('.')}."
            )
            return current

    def _fresh_log(self, scope: AgentScope, route: events.Route) -> SessionLog:
        runtime, conversation = self._runtime, self._recorder.conversation
        # Another model has efforts of its own, and is left at its default.
        same_model = route.model == conversation.route.model
        ttl = role_ttl(runtime, route.model, scope.role, scope.kind)
        # A longer lifetime may not follow a shorter one.
        head_ttl = longest_ttl(runtime.rules(route.model), [route.head_ttl, ttl])
        route = replace(route, ttl=ttl, head_ttl=head_ttl)
        started = replace(
            conversation.started,
            route=route,
            effort=conversation.base_effort if same_model else None,
        )
        opening: list[events.LoggedEvent] = [replace(started, at=runtime.clock.now())]
        if same_model and conversation.effort and conversation.effort != conversation.base_effort:
            opening.append(events.EffortChanged(conversation.effort, appended=True))
        return self._log(opening, scope, inherited=0)

    def _forked_log(self, scope: AgentScope) -> SessionLog:
        """Copy the parent's log up to its last reply, with its route and cache lifetime."""
        logged = self._recorder.log.events
        end = 1 + max(
            index
            for index, event in enumerate(logged)
            if isinstance(event, events.Replied) and event.purpose == "step"
        )
        return self._log(logged[:end], scope, inherited=end)

    def _log(
        self, opening: list[events.LoggedEvent], scope: AgentScope, inherited: int
    ) -> SessionLog:
        return create_log(
            self._recorder.project_folder / "subagents",
            opening,
            workspace=self._runtime.workspace,
            role=scope.role,
            now=self._runtime.clock.now(),
            parent=self._recorder.id,
            inherited=inherited,
        )

    async def _report(self, child: Subagent, task: str) -> ToolOutcome:
        try:
            async with self._slots:
                ending = await child.turn(Text(task))
        except WarmlineError as error:
            partial = f"\nIts last words:\n{child.last_words}" if child.last_words else ""
            return ToolOutcome(f"The subagent failed: {error}{partial}", is_error=True)
        finally:
            await child.close()
        left = [f"{job} is still running." for job in child.background.running().values()]
        for text in left:
            self._recorder.warn(f"A subagent has ended, but its {text}")
        return ToolOutcome("\n".join([child.last_words, *left]), is_error=ending != "done")


def detach_from_parent(recorder: Recorder) -> None:
    """End the turn that a fork inherited, in words that keep its siblings' prefix identical."""
    for call_id in list(recorder.conversation.history.open_calls):
        recorder.record(events.ToolFinished(ToolResult(call_id, _FORKED)))
    if recorder.conversation.history.awaits_reply:
        recorder.record(events.Unanswered(_READY))
    recorder.record(events.Detached())
