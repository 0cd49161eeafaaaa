"""Runs the model's calls. Modes, roles and permissions are enforced here, not in the tool list."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Protocol

import msgspec
from msgspec.structs import replace

from warmline.admission.pipeline import Admission
from warmline.agent.execution.authorising import Authoriser
from warmline.agent.runtime import Runtime
from warmline.cache.waits import WaitKind
from warmline.errors import WarmlineError
from warmline.session.events import ToolFinished, ToolStarted
from warmline.session.live import ToolOutput
from warmline.session.log import LogWriteError
from warmline.session.recorder import Recorder
from warmline.text import one_line
from warmline.tools.base import Action, Tool, ToolContext, ToolError, ToolOutcome
from warmline.wire.messages import Json, ToolCall, ToolResult

# These run together; workers that touch one file are caught by the check for stale edits.
_CONCURRENT = frozenset({"agent", "discover", "glob", "grep", "read"})
_WAITS: dict[str, WaitKind] = {"agent": "subagent", "job": "job"}
_NEVER_STARTED = "This call never started: {cause} first. Nothing was changed."
_OUTCOME_UNKNOWN = (
    "This call started, but {cause} before it finished, so its outcome is unknown. "
    "Check what it did before you repeat it."
)


class Observer(Protocol):
    """Told of each permitted call. It can refuse the call or append notes, and nothing else."""

    async def before(self, call: ToolCall, action: Action) -> None:
        """Raise `ToolError` to refuse."""

    async def after(self, call: ToolCall, action: Action, outcome: ToolOutcome) -> None: ...


class Executor:
    def __init__(
        self,
        runtime: Runtime,
        recorder: Recorder,
        admission: Admission,
        tools: Mapping[str, Tool],
        context: Callable[[], ToolContext],
        awaiting: Callable[[WaitKind], None],
        observers: Sequence[Observer],
        hold: Callable[[Action], None],
        subagent: str | None,
    ) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._admission = admission
        self._tools = tools
        self._context = context
        self._awaiting = awaiting
        self._observers = observers
        self._hold = hold
        self._authoriser = Authoriser(runtime, recorder, lambda: awaiting("approval"), subagent)

    async def run(self, calls: Sequence[ToolCall], *, cut_off: bool) -> None:
        """`cut_off` says that the reply hit the output limit, so its last call may be partial."""
        for concurrent, group in groupby(calls, lambda call: call.name in _CONCURRENT):
            for batch in [list(group)] if concurrent else [[call] for call in group]:
                try:
                    async with asyncio.TaskGroup() as tasks:
                        for call in batch:
                            tasks.create_task(self._answer(call, cut_off and call is calls[-1]))
                except ExceptionGroup as failures:
                    raise failures.exceptions[0] from None

    async def run_aside(self, tool: str, arguments: Json) -> str:
        """Make a call for a command that the user typed: checked like the model's, but not logged.

        Raises `ToolError` if it is refused.
        """
        call, context = ToolCall("", tool, msgspec.json.encode(arguments).decode()), self._context()
        action = self._prepare(call, context, cut_off=False)
        await self._authoriser.authorise(call.id, action, context)
        for observer in self._observers:
            await observer.before(call, action)
        return self._admission.output((await action.run()).text).strip()

    def close_open_calls(self, cause: str) -> None:
        """A provider accepts no history in which a call lacks its result."""
        conversation = self._recorder.conversation
        for call_id in list(conversation.history.open_calls):
            text = _OUTCOME_UNKNOWN if call_id in conversation.started_calls else _NEVER_STARTED
            self._recorder.record(ToolFinished(ToolResult(call_id, text.format(cause=cause), True)))

    async def _answer(self, call: ToolCall, cut_off: bool) -> None:
        context = replace(self._context(), show_output=partial(self._show_output, call.id))
        try:
            outcome = await self._carry_out(call, context, cut_off)
        except LogWriteError:
            raise
        except (ToolError, WarmlineError, OSError) as error:
            outcome = ToolOutcome(str(error), is_error=True)
        except Exception as error:
            if self._runtime.strict:
                raise
            outcome = ToolOutcome(f"{call.name} failed unexpectedly: {error!r}", is_error=True)
        self._recorder.record(self._admission.result(call, outcome.answering(call)))

    def _show_output(self, call_id: str, text: str) -> None:
        self._recorder.show(ToolOutput(call_id, self._runtime.redact(text)))

    async def _carry_out(self, call: ToolCall, context: ToolContext, cut_off: bool) -> ToolOutcome:
        action = self._prepare(call, context, cut_off)
        # First, so that nobody is asked to approve what would then not be run.
        self._hold(action)
        await self._authoriser.authorise(call.id, action, context)
        for observer in self._observers:
            await observer.before(call, action)
        self._recorder.record(ToolStarted(call.id, action.tool, action.subject))
        if action.effect != "read":
            self._recorder.log.sync()
        self._awaiting(_WAITS.get(action.tool, "tool"))
        outcome = await action.run()
        for observer in self._observers:
            await observer.after(call, action, outcome)
        return outcome

    def _prepare(self, call: ToolCall, context: ToolContext, cut_off: bool) -> Action:
        if cut_off and (call.malformed or call.arguments == "{}"):
            raise ToolError(
                "Your reply hit the output limit in the middle of this call, so it was not run. "
                "Make it again in smaller pieces."
            )
        if call.malformed:
            raise ToolError(
                f"The arguments are not a valid JSON object: {one_line(call.malformed, 200)}\n"
                "Nothing was run. Make the call again with valid JSON."
            )
        arguments = msgspec.json.decode(call.arguments)
        if call.name in self._tools:
            return self._tools[call.name].prepare(arguments, context)
        # On some routes `discover` defines a tool, which the model then calls by its own name.
        if call.name in self._runtime.catalog.entries and "use" in self._tools:
            return self._tools["use"].prepare({"name": call.name, "arguments": arguments}, context)
        names = ", ".join(spec.name for spec in self._recorder.conversation.head.tools)
        raise ToolError(f"There is no tool {call.name!r} here. The tools are: {names}.")
