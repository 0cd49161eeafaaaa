"""A person's time with the agent, which may pass through several sessions."""

from contextlib import AsyncExitStack
from typing import Self

from msgspec.structs import replace

from warmline.agent.agent import Agent
from warmline.agent.notes import note
from warmline.agent.opening import Options, open_agent
from warmline.agent.result import Ending
from warmline.agent.rewind import FileRewind, RewindPoint, file_rewind
from warmline.agent.snapshots import Snapshots
from warmline.config.places import git_folders, repository_root
from warmline.config.settings import SandboxSettings
from warmline.errors import InputError, WarmlineError
from warmline.session.events import Snapshot
from warmline.session.live import Listener
from warmline.session.store import fork_log
from warmline.tools.base import ToolError
from warmline.tools.output import bound_output
from warmline.tools.shell import Shell
from warmline.wire.messages import Image, Text


class Sitting:
    agent: Agent

    def __init__(self, options: Options, listener: Listener) -> None:
        self._options = options
        self._listener = listener
        self._stack = AsyncExitStack()
        self._approved: set[tuple[str, str]] = set()
        """An answer of "always" lasts for the sitting, not the session."""
        self._root = repository_root(options.workspace.resolve())

    async def __aenter__(self) -> Self:
        await self._open(self._options)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def turn(self, *content: Text | Image) -> Ending:
        """A turn that can be rewound."""
        self.agent.executor.close_open_calls("Warmline was stopped")
        await self._snapshot(before_turn=True)
        try:
            return await self.agent.turn(*content)
        finally:
            await self._snapshot(before_turn=False)

    async def run_command(self, command: str) -> str:
        """The user's own command, so outside the sandbox and the rules. The model is told of it."""
        agent = self.agent
        context = replace(
            agent.tool_context(), sandbox=SandboxSettings(enabled=False), warn=lambda _: None
        )
        try:
            outcome = await Shell().prepare({"command": command}, context).run()
        except ToolError as error:
            raise InputError("Put a command after the !.") from error
        output = bound_output(outcome.text, context.output_folder)
        told = agent.runtime.redact(f"The user ran `{command}`:\n{output}")
        agent.executor.close_open_calls("Warmline was stopped")
        agent.recorder.record(note("command", told, quotes=True))
        return output.rstrip()

    async def resume(self, session: str) -> None:
        if session != self.agent.recorder.id:
            await self._open(replace(self._unchosen, resume=session))

    async def clear(self) -> None:
        conversation = self.agent.conversation
        route = conversation.route
        await self._open(
            replace(
                self._unchosen,
                model=route.model,
                base_url=route.base_url,
                effort=conversation.effort,
            )
        )

    async def fork(self, events: int | None = None) -> None:
        """Go on in a copy of the log, or of its start. The original stays as it is."""
        log = self.agent.recorder.log
        copy = fork_log(log.path, log.header, log.events[:events], self._options.clock.now())
        copy.close()
        await self.resume(copy.header.id)

    async def files_to_rewind(self, point: RewindPoint) -> FileRewind | None:
        """None where there are no snapshots, as outside a git repository."""
        return await file_rewind(self._snapshots, self.agent.recorder.log.events[point.events :])

    async def rewind(self, point: RewindPoint, files: FileRewind | None) -> None:
        if files:
            await self._snapshots.restore(files.tree, files.now, files.paths)
        await self.fork(point.events)

    async def diff(self) -> str | None:
        """All that changed since the session's first turn; None without snapshots."""
        logged = self.agent.recorder.log.events
        first = next((e.tree for e in logged if isinstance(e, Snapshot) and e.tree), None)
        return first and await self._snapshots.diff(first, await self._snapshots.take())

    @property
    def _unchosen(self) -> Options:
        """The flags that chose the first session say nothing about the next."""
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
        recorder = self.agent.recorder
        store = recorder.project_folder / "snapshots"
        return Snapshots(self._root, store, recorder.id, self._options.environ)

    async def _open(self, options: Options) -> None:
        """The old session is closed only once the new one has opened."""
        stack = AsyncExitStack()
        agent = await stack.enter_async_context(open_agent(options, self._listener))
        stack.callback(_discard_if_unused, agent)
        agent.runtime.permissions.approved = self._approved
        await self._stack.aclose()
        self._stack, self.agent = stack, agent
        agent.keeper.pick_up()

    async def _snapshot(self, *, before_turn: bool) -> None:
        tree = ""
        # Outside a repository nothing says what to ignore, and the folder might be a whole home.
        if git_folders(self._root):
            try:
                tree = await self._snapshots.take()
            except WarmlineError as error:
                self.agent.recorder.warn(f"Files cannot be rewound to this turn: {error}")
        self.agent.recorder.record(Snapshot(tree, before_turn))


def _discard_if_unused(agent: Agent) -> None:
    """Opening the agent and leaving again must not become the session that --continue finds."""
    if not agent.conversation.history.turns:
        agent.recorder.log.path.unlink(missing_ok=True)
