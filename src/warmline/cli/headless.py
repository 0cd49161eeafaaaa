"""Runs one turn to its end, and turns how it ended into an exit code."""

import asyncio
import signal
import sys
from collections.abc import Sequence

from warmline.agent.agent import Agent
from warmline.agent.factory import open_agent
from warmline.agent.options import Options, Services
from warmline.agent.result import Ending
from warmline.cli.progress import JsonLines, Progress
from warmline.errors import WarmlineError
from warmline.session.live import Notice
from warmline.wire.messages import Image, Text

_FAILURES = {
    "refused": "The model declined. Reword the request and go on with --continue.",
    "cut_off": "The reply hit the output limit. Ask for the rest with --continue.",
}


def run_headless(
    options: Options,
    content: Sequence[Text | Image],
    display: JsonLines | Progress,
    services: Services | None = None,
) -> None:
    try:
        asyncio.run(_run(options, content, display, services))
    except asyncio.CancelledError:
        sys.exit(130)


async def _run(
    options: Options,
    content: Sequence[Text | Image],
    display: JsonLines | Progress,
    services: Services | None,
) -> None:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with open_agent(options, display.show, services) as agent:
        if agent.status().mode == "plan" and options.mode is None:
            display.show(Notice("Still in plan mode; pass --mode build to leave it.", "info"))
        try:
            ending = await agent.turn(*content)
        except asyncio.CancelledError:
            await _finish(agent, display, "interrupted")
            raise
        except WarmlineError as error:
            await _finish(agent, display, "failed", str(error))
            raise
        await _finish(agent, display, ending)
        if ending in _FAILURES:
            raise WarmlineError(_FAILURES[ending])


async def _finish(
    agent: Agent, display: JsonLines | Progress, ending: Ending, error: str | None = None
) -> None:
    await agent.stop_keepalives()
    for job in agent.status().jobs:
        display.show(Notice(f"Job {job} is still running. End it with `warmline jobs kill {job}`."))
    display.finish(agent.result(ending, error))
