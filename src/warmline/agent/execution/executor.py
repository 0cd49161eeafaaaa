"""Runs the model's calls. Modes, roles and permissions are enforced here, not in the tool list."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby, product
from typing import Protocol

import msgspec
from msgspec.structs import replace

from warmline.admission.calls import arguments_of, output_kind, strings_in
from warmline.admission.pipeline import Admission
from warmline.agent.execution.admitting import admitted_output
from warmline.agent.execution.authorising import Authoriser
from warmline.agent.execution.threads import in_daemon_thread
from warmline.agent.runtime import Runtime
from warmline.cache.waits import WaitKind
from warmline.errors import WarmlineError
from warmline.session.events import ToolFinished, ToolStarted
from warmline.session.live import ToolOutput
from warmline.session.log import LogWriteError
from warmline.session.recorder import Recorder
from warmline.text import one_line
from warmline.tools.base import Action, Tool, ToolContext, ToolError, ToolOutcome
from warmline.tools.change import intended_change
from warmline.tools.replacing import recover_replacements
from warmline.tools.traits import traits_of
from warmline.wire.messages import Json, ToolCall, ToolResult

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
        """Run a reply's calls. If it was `cut_off` by the output limit, the last may be partial."""
        for concurrent, group in groupby(calls, lambda call: traits_of(call.name).concurrent):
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
        action = await self._prepared(call, context, cut_off=False)
        await self._authoriser.authorise(call.id, action, context)
        for observer in self._observers:
            await observer.before(call, action)
        return (await admitted_output(self._admission, (await action.run()).text)).strip()

    def close_open_calls(self, cause: str) -> None:
        """Give each open call an error result, as providers refuse a call that has none."""
        conversation = self._recorder.conversation
        if conversation.history.open_calls:
            recover_replacements(self._context().journals_folder)
        for call_id in list(conversation.history.open_calls):
            text = _OUTCOME_UNKNOWN if call_id in conversation.started_calls else _NEVER_STARTED
            self._recorder.record(ToolFinished(ToolResult(call_id, text.format(cause=cause), True)))

    async def _answer(self, call: ToolCall, cut_off: bool) -> None:
        outcome = await self._outcome(call, cut_off)
        output = ""
        if outcome.recalled is None:
            output = await admitted_output(self._admission, outcome.text, output_kind(call))
        self._recorder.record(self._admission.result(call, outcome.answering(call), output))

    async def _outcome(self, call: ToolCall, cut_off: bool) -> ToolOutcome:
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
        return outcome

    def _show_output(self, call_id: str, text: str) -> None:
        self._recorder.show(ToolOutput(call_id, self._runtime.redact(text)))

    async def _carry_out(self, call: ToolCall, context: ToolContext, cut_off: bool) -> ToolOutcome:
        action = await self._prepared(call, context, cut_off)
        # First, so that nobody is asked to approve what would then not be run.
        self._hold(action)
        await self._authoriser.authorise(call.id, action, context)
        # Hooks see one file at a time, so that one which checks `path` misses none.
        parts = [
            (replace(call, arguments=msgspec.json.encode(arguments).decode()), part)
            for arguments, part in action.parts
        ] or [(call, action)]
        for observer, part in product(self._observers, parts):
            await observer.before(*part)
        self._recorder.record(ToolStarted(call.id, action.tool, action.subject))
        if action.effect != "read":
            self._recorder.log.sync()
        self._awaiting(traits_of(action.tool).wait)
        outcome = await action.run()
        for observer, part in product(self._observers, parts):
            await observer.after(*part, outcome)
        return await self._followed_by(action.then, call, outcome) if action.then else outcome

    async def _followed_by(self, command: str, call: ToolCall, first: ToolOutcome) -> ToolOutcome:
        """Add the outcome of a command, which goes the whole way of a `shell` call."""
        shell = ToolCall(call.id, "shell", msgspec.json.encode({"command": command}).decode())
        second = await self._outcome(shell, cut_off=False)
        output = await admitted_output(self._admission, second.text, output_kind(shell))
        text = f"{first.text}\n$ {one_line(command, 200)}\n{output}"
        return replace(first, text=text, is_error=second.is_error, job=second.job)

    async def _prepared(self, call: ToolCall, context: ToolContext, cut_off: bool) -> Action:
        kind = traits_of(call.name).kind
        if call.name not in self._tools or kind not in ("edit", "execute"):
            return self._prepare(call, context, cut_off)
        if kind == "edit" and (names := list(strings_in(arguments_of(call), "path"))):
            # First, since a failed match would quote a file that the call may not touch.
            intended = intended_change(call.name, names, context)
            self._hold(intended)
            self._authoriser.refuse_if_denied(intended, context)
        # Diffing a file, or listing what a command would read, takes a while. Ctrl-C must work.
        loop, warn = asyncio.get_running_loop(), context.warn

        def warn_on_loop(text: str) -> None:
            loop.call_soon_threadsafe(warn, text)

        context = replace(context, warn=warn_on_loop)
        return await in_daemon_thread(partial(self._prepare, call, context, cut_off))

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
