"""The components of one agent. `wiring.py` builds them, and front ends never touch them."""

from collections.abc import Callable

from msgspec import Struct

from warmline.admission.pipeline import Admission
from warmline.agent.compaction.checkpoints import Checkpoints
from warmline.agent.compaction.folds import Folds
from warmline.agent.compaction.recovery import Recovery
from warmline.agent.costs.ledger import Ledger
from warmline.agent.costs.steps import StepLimit
from warmline.agent.execution.background import Background
from warmline.agent.execution.executor import Executor
from warmline.agent.execution.hooks import Hooks
from warmline.agent.execution.subagents import Subagents
from warmline.agent.model.client import ModelClient
from warmline.agent.notes.catalog_notes import CatalogNotes
from warmline.agent.notes.state import StateNotes
from warmline.agent.runtime import Runtime
from warmline.agent.scope import AgentScope
from warmline.agent.waits.handoffs import Handoffs
from warmline.agent.waits.keeper import Keeper
from warmline.session.conversation import Conversation
from warmline.session.recorder import Recorder
from warmline.tools.base import ToolContext


class Parts(Struct, frozen=True, kw_only=True):
    runtime: Runtime
    scope: AgentScope
    recorder: Recorder
    admission: Admission
    ledger: Ledger
    steps: StepLimit
    client: ModelClient
    notes: StateNotes
    catalog_notes: CatalogNotes
    background: Background
    checkpoints: Checkpoints
    folds: Folds
    recovery: Recovery
    keeper: Keeper
    handoffs: Handoffs
    subagents: Subagents
    hooks: Hooks
    executor: Executor
    tool_context: Callable[[], ToolContext]

    @property
    def conversation(self) -> Conversation:
        return self.recorder.conversation
