"""Holds the current session, and replaces it on resume, clear, fork and rewind."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Self

from msgspec.structs import replace

from warmline.agent.agent import Agent
from warmline.agent.execution.admitting import admitted_output
from warmline.agent.factory import open_agent
from warmline.agent.model.switching import break_warning
from warmline.agent.notes.plans import is_plan
from warmline.agent.notes.state import note
from warmline.agent.options import Options, Services
from warmline.agent.result import Ending
from warmline.agent.rewind.plan import FileRewind, plan_rewind
from warmline.agent.rewind.points import RewindPoint, rewind_points
from warmline.agent.rewind.restore import Restored, restore
from warmline.agent.rewind.snapshots import PrunedError, Snapshots
from warmline.config.places import Home, git_folders, repository_root
from warmline.config.settings import SandboxSettings
from warmline.errors import InputError, WarmlineError
from warmline.session.events import Snapshot
from warmline.session.live import AnyEvent, Listener, Notice
from warmline.tools.base import ToolError
from warmline.tools.permissions import Approvals
from warmline.tools.shell import Shell
from warmline.wire.messages import Image, Text

JOB_CHECK_SECONDS = 0.5
"""How often an idle front end looks for jobs that have ended."""

# The user's own command runs until they interrupt it, and never turns into a job.
_COMMAND_SECONDS = 86_400
# A model that starts a job at every wake must not spend all night with nobody there.
_MOST_WAKES = 20


class SessionManager:
    agent: Agent

    def __init__(self, options: Options, listener: Listener, services: Services) -> None:
        self.home = Home.find(services.environ)
        self._services = services
        self._options = options
        self._listener = listener
        self._stack = AsyncExitStack()
        self._approvals = Approvals()
        """An answer of "always" lasts until the user leaves, across sessions."""
        self._wakes_left = 0
        self._is_opening = False
        self._opening_warnings: set[str] = set()
        self._root = repository_root(options.workspace.resolve())

    async def __aenter__(self) -> Self:
        await self._open(self._options)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def turn(self, *content: Text | Image) -> Ending:
        """Run a turn that can be rewound."""
        wakes_left = _MOST_WAKES if content else self._wakes_left - 1
        # After an interruption or a failure, only the user starts the next turn.
        self._wakes_left = 0
        self.agent.parts.executor.close_open_calls("Warmline was stopped")
        await self._snapshot(before_turn=True)
        try:
            if not content:
                await self.agent.parts.background.append_news()
            ending = await self.agent.turn(*content)
        finally:
            await self._snapshot(before_turn=False)
        self._wakes_left = wakes_left
        return ending

    @property
    def should_wake(self) -> bool:
        """A job has finished since the last turn. A turn with no message would tell the model."""
        return self._wakes_left > 0 and self.agent.parts.background.has_finished_job

    @property
    def has_plan(self) -> bool:
        return self.agent.parts.notes.mode == "plan" and is_plan(self.agent.last_words)

    async def compact(self, agreed: Callable[[str], Awaitable[bool]]) -> str:
        """Summarise the history, and return a report. `agreed` is asked if the price is high."""
        agent = self._summarisable_agent()
        client, checkpoints = agent.parts.client, agent.parts.checkpoints
        rewritten = checkpoints.tokens_after() - client.head_tokens
        summary_price = checkpoints.writing_price()
        warning = break_warning(client, "Compacting", rewritten, extra_dollars=summary_price)
        if warning and not await agreed(warning):
            return "Keeping the full history."
        before = client.prepare().tokens
        async with _keeper_paused(agent):
            await checkpoints.compact("requested with /compact")
        return f"Compacted from about {before:,} tokens to {client.prepare().tokens:,}."

    async def checkpoint(self) -> bool:
        agent = self._summarisable_agent()
        async with _keeper_paused(agent):
            return await agent.parts.checkpoints.write()

    async def run_command(self, command: str, show_output: Callable[[str], None]) -> str:
        """Run the user's own command, outside the sandbox and the rules, and tell the model."""
        agent = self.agent
        context = replace(
            agent.parts.tool_context(),
            sandbox=SandboxSettings(enabled=False),
            warn=lambda _: None,
            show_output=show_output,
        )
        if not command.strip():
            raise InputError("Put a command after the !.")
        try:
            action = Shell().prepare({"command": command, "timeout": _COMMAND_SECONDS}, context)
            outcome = await action.run()
        except ToolError as error:
            raise InputError(str(error)) from error
        output = await admitted_output(agent.parts.admission, outcome.text)
        told = agent.parts.runtime.redact(f"The user ran `{command}`:\n{output}")
        agent.parts.executor.close_open_calls("Warmline was stopped")
        agent.parts.recorder.record(note("command", told, quotes=True))
        return output.rstrip()

    async def resume(self, session: str) -> None:
        if session != self.agent.id:
            await self._open(replace(self._carried_options, resume=session))

    async def clear(self) -> None:
        conversation = self.agent.parts.conversation
        route = conversation.route
        await self._open(
            replace(
                self._carried_options,
                model=route.model,
                # Passed as a flag, a repository's URL would outlast its trust.
                base_url=None if route.url_source == "repository" else route.base_url,
                effort=conversation.effort,
            )
        )

    async def fork(self, events: int | None = None) -> None:
        """Go on in a copy of the log, or of its start. The original stays as it is."""
        spent, is_planning = self.agent.parts.ledger, self.agent.parts.notes.mode == "plan"
        spent.name = f"session {self.agent.id}"
        await self.resume(self.agent.fork(events))
        self.agent.set_mode("plan" if is_planning else "build")
        # Going back refunds nothing, so the spend and its limit carry on.
        if spent.usage.prompt or spent.calls_without_usage:
            self.agent.parts.ledger.subagents.append(spent)

    def rewind_points(self) -> list[RewindPoint]:
        return rewind_points(self.agent.parts.recorder.log.events)

    async def files_to_rewind(self, point: RewindPoint) -> FileRewind | None:
        """None where there are no snapshots, as outside a git repository."""
        recorder = self.agent.parts.recorder
        try:
            return await plan_rewind(self._snapshots, recorder.log.events[point.events :])
        except PrunedError as error:
            recorder.warn(str(error))
            return None

    async def rewind(self, point: RewindPoint, files: FileRewind | None) -> Restored | None:
        """Ask about `files.at_risk` first, or pass `files.sparing()`."""
        restored = await restore(self._snapshots, files) if files else None
        await self.fork(point.events)
        # The mode is logged within the turn. A plan's request, sent again, must not make changes.
        self.agent.set_mode("plan" if point.was_planning else "build")
        return restored

    async def diff(self) -> str | None:
        """All that changed since the session's first turn; None without snapshots."""
        logged = self.agent.parts.recorder.log.events
        first = next((e.tree for e in logged if isinstance(e, Snapshot) and e.tree), None)
        return first and await self._snapshots.diff(first, await self._snapshots.take())

    @property
    def _carried_options(self) -> Options:
        """The options for a later session: without the flags that chose the first one."""
        return replace(
            self._options,
            resume=None,
            continue_latest=False,
            model=None,
            base_url=None,
            effort=None,
            mode=None,
        )

    @property
    def _snapshots(self) -> Snapshots:
        recorder = self.agent.parts.recorder
        store = recorder.project_folder / "snapshots"
        return Snapshots(self._root, store, self._services.environ, recorder.warn)

    def _summarisable_agent(self) -> Agent:
        if not self.agent.parts.checkpoints.possible:
            raise InputError("There is nothing to summarise yet.")
        self.agent.parts.executor.close_open_calls("Warmline was stopped")
        return self.agent

    async def _open(self, options: Options) -> None:
        """Switch to another session. The old one is closed only once the new one has opened."""
        stack = AsyncExitStack()
        self._is_opening = True
        try:
            agent = await stack.enter_async_context(open_agent(options, self._show, self._services))
        finally:
            self._is_opening = False
        stack.callback(_discard_if_unused, agent)
        agent.parts.runtime.permissions.approvals = self._approvals
        await self._stack.aclose()
        self._stack, self.agent = stack, agent
        # What ended before the session was opened waits for the user's first message.
        self._wakes_left = 0 if agent.ended_jobs() else _MOST_WAKES
        agent.parts.keeper.pick_up()

    def _show(self, event: AnyEvent) -> None:
        """Each session reads the settings afresh, but one warning about them is enough."""
        if self._is_opening and isinstance(event, Notice) and event.level == "warning":
            if event.text in self._opening_warnings:
                return
            self._opening_warnings.add(event.text)
        self._listener(event)

    async def _snapshot(self, *, before_turn: bool) -> None:
        tree = ""
        # Outside a repository nothing says what to ignore, and the folder might be a whole home.
        if git_folders(self._root):
            try:
                tree = await self._snapshots.take()
            except WarmlineError as error:
                self.agent.parts.recorder.warn(f"Files cannot be rewound to this turn: {error}")
        self.agent.parts.recorder.record(Snapshot(tree, before_turn))


@asynccontextmanager
async def _keeper_paused(agent: Agent) -> AsyncIterator[None]:
    await agent.parts.keeper.stop()
    try:
        yield
    finally:
        agent.parts.keeper.pick_up()


def _discard_if_unused(agent: Agent) -> None:
    """Delete a session with no messages, so that --continue never finds it."""
    if not agent.parts.conversation.history.turns:
        agent.parts.recorder.log.path.unlink(missing_ok=True)
