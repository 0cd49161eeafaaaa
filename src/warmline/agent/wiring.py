"""Builds the components of one agent or subagent, and connects them."""

from msgspec.structs import replace

from warmline.agent.compaction.checkpoints import Checkpoints
from warmline.agent.compaction.folds import Folds
from warmline.agent.compaction.recovery import Recovery
from warmline.agent.costs.budget import Budget
from warmline.agent.costs.ledger import Ledger
from warmline.agent.costs.steps import StepLimit
from warmline.agent.execution.admitting import session_admission
from warmline.agent.execution.background import Background
from warmline.agent.execution.commits import Commits
from warmline.agent.execution.executor import Executor, Observer
from warmline.agent.execution.hooks import Hooks
from warmline.agent.execution.subagents import Subagents
from warmline.agent.execution.toolbox import session_tools, tool_context
from warmline.agent.loop import Loop
from warmline.agent.model.client import ModelClient
from warmline.agent.notes.catalog_notes import CatalogNotes
from warmline.agent.notes.state import StateNotes
from warmline.agent.parts import Parts
from warmline.agent.runtime import Runtime
from warmline.agent.scope import AgentScope
from warmline.agent.waits.handoffs import Handoffs
from warmline.agent.waits.keeper import Keeper
from warmline.session.live import SubagentEvent
from warmline.session.log import SessionLog
from warmline.session.recorder import Recorder
from warmline.tools.base import Action, ToolContext


def build_parts(runtime: Runtime, log: SessionLog, scope: AgentScope) -> Parts:
    recorder = Recorder(log, runtime.clock)
    role = runtime.settings.role(scope.role, scope.kind)
    is_subagent = scope.kind == "subagent"

    route = recorder.conversation.route
    ledger = Ledger(f"{scope.role} {recorder.id}", route, runtime.tariff, runtime.rules)
    recorder.listeners.append(ledger.add)
    limits = runtime.settings.limits
    budget = scope.budget or Budget(limits.dollars, ledger)
    steps = scope.total_steps or StepLimit(limits.total_steps or limits.steps)
    scope = replace(scope, budget=budget, total_steps=steps if limits.total_steps else None)
    client = ModelClient(runtime, recorder, budget)

    notes = StateNotes(runtime, recorder, scope.role, scope.briefing(role))
    catalog_notes = CatalogNotes(runtime, recorder)
    admission = session_admission(recorder, runtime.workspace, runtime.redact)
    background = Background(recorder, admission)
    checkpoints = Checkpoints(recorder, client, background.describe)
    folds = Folds(recorder, client, runtime.clock, runtime.workspace, role.fold)
    commands = {
        "interactive": "/recover",
        "headless": f"`warmline run --resume {recorder.id} --recover`",
    }
    recovery = Recovery(
        recorder,
        lambda draft: ModelClient(runtime, draft, budget),
        background.describe,
        # A fleet's task is gated by its coordinator, and goes on only in the fleet's own checkout.
        None if runtime.gate else commands.get(scope.kind),
    )
    keeper = Keeper(runtime, recorder, client, checkpoints, folds, scope.role, role)
    handoffs = Handoffs(
        recorder, client, checkpoints, folds, keeper, background, role.checkpoint, runtime.ask
    )

    def spawn(child_log: SessionLog, child_scope: AgentScope) -> Loop:
        child = build_parts(runtime, child_log, child_scope)
        ledger.subagents.append(child.ledger)
        child.recorder.listeners.append(
            lambda event: recorder.show(SubagentEvent(child.recorder.id, child_scope.role, event))
        )
        return Loop(child)

    def current_context() -> ToolContext:
        read_only = notes.mode == "plan" or role.read_only or scope.read_only
        return tool_context(runtime, recorder, read_only=read_only)

    def hold(action: Action) -> None:
        for check in (*scope.tool_checks, catalog_notes.hold):
            check(action)

    subagents = Subagents(runtime, recorder, scope, background, spawn)
    hooks = Hooks(runtime, recorder, scope.role if is_subagent else None, lambda: notes.mode)
    observers: list[Observer] = [notes, catalog_notes, hooks]
    if runtime.settings.auto_commit:
        observers.append(Commits(recorder, current_context))
    executor = Executor(
        runtime,
        recorder,
        admission,
        session_tools(runtime, recorder, subagents, background, budget),
        current_context,
        keeper.awaiting,
        observers,
        hold,
        scope.role if is_subagent else None,
    )
    return Parts(
        runtime=runtime,
        scope=scope,
        recorder=recorder,
        admission=admission,
        ledger=ledger,
        steps=steps,
        client=client,
        notes=notes,
        catalog_notes=catalog_notes,
        background=background,
        checkpoints=checkpoints,
        folds=folds,
        recovery=recovery,
        keeper=keeper,
        handoffs=handoffs,
        subagents=subagents,
        hooks=hooks,
        executor=executor,
        tool_context=current_context,
    )
