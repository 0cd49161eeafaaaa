"""The agent, for Python programs. Import these names from `warmline`."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

from warmline.agent.agent import Agent
from warmline.agent.factory import open_agent
from warmline.agent.options import Options, Services
from warmline.agent.result import Result
from warmline.errors import InputError
from warmline.session.events import ToolFinished, ToolStarted
from warmline.session.live import AnyEvent, Notice
from warmline.tools.function import FunctionTool
from warmline.wire.messages import Delta, Text

Event = Delta | Notice | ToolStarted | ToolFinished | Result


class Session:
    """Made by `open_session`."""

    def __init__(self, agent: Agent, events: "asyncio.Queue[Event | None]") -> None:
        self._agent = agent
        self._events = events
        self._turn: asyncio.Task[Result] | None = None

    @property
    def id(self) -> str:
        return self._agent.id

    async def run(self, prompt: str) -> AsyncIterator[Event]:
        """Work on a prompt. The last event is a `Result`; a failure raises `WarmlineError`.

        A turn whose loop was left early is interrupted by the next `run`, or on closing.
        """
        if not prompt.strip():
            raise InputError("The prompt is empty.")
        await self._interrupt()
        turn = self._turn = asyncio.create_task(self._work(prompt))
        turn.add_done_callback(lambda _: self._events.put_nowait(None))
        try:
            while event := await self._events.get():
                yield event
        finally:
            turn.cancel()
        self._turn = None
        yield turn.result()

    async def _work(self, prompt: str) -> Result:
        return self._agent.result(await self._agent.turn(Text(prompt)))

    async def _interrupt(self) -> None:
        if turn := self._turn:
            self._turn = None
            turn.cancel()
            await asyncio.gather(turn, return_exceptions=True)
            while not self._events.empty():
                self._events.get_nowait()


@asynccontextmanager
async def open_session(
    *,
    model: str | None = None,
    base_url: str | None = None,
    workspace: str | os.PathLike[str] = ".",
    resume: str | None = None,
    mode: Literal["build", "plan"] | None = None,
    tools: Sequence[Callable[..., object]] = (),
    approve_all: bool = False,
    accept_edits: bool = False,
    accept_sandboxed: bool = False,
) -> AsyncIterator[Session]:
    """Start a session, or resume one by id. Settings and keys are found as by `warmline run`.

    Each of `tools` is an annotated function, sync or async, that the model may call.
    """
    if mode not in (None, "build", "plan"):
        raise InputError(f"There is no mode {mode!r}. Use build or plan.")
    events: asyncio.Queue[Event | None] = asyncio.Queue()

    def listen(event: AnyEvent) -> None:
        if isinstance(event, Event):
            events.put_nowait(event)

    options = Options(
        workspace=Path(workspace),
        model=model,
        base_url=base_url,
        resume=resume,
        mode=mode,
        approve_all=approve_all,
        accept_edits=accept_edits,
        accept_sandboxed=accept_sandboxed,
    )
    services = Services(tools=[FunctionTool(function) for function in tools])
    async with open_agent(options, listen, services) as agent:
        session = Session(agent, events)
        try:
            yield session
        finally:
            await session._interrupt()
