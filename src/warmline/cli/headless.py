"""Runs one turn to its end, and turns how it ended into an exit code."""

import asyncio
import re
import sys
from collections.abc import Sequence

from warmline.agent import prompts
from warmline.agent.agent import Agent
from warmline.agent.factory import open_agent
from warmline.agent.options import Options, Services
from warmline.agent.result import Ending
from warmline.cli.progress import JsonLines, Progress
from warmline.errors import InputError, WarmlineError
from warmline.session.live import Notice
from warmline.terminal.stalls import cancelled_by_signals
from warmline.text import one_line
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
    *,
    recover: bool = False,
    prompt: str | None = None,
) -> None:
    """`prompt` is the part of `content` that was typed, which may be `/name arguments`."""
    try:
        asyncio.run(_run(options, content, display, services, recover, prompt or ""))
    except asyncio.CancelledError:
        sys.exit(130)


async def _run(
    options: Options,
    content: Sequence[Text | Image],
    display: JsonLines | Progress,
    services: Services | None,
    recover: bool,
    prompt: str,
) -> None:
    async with (
        cancelled_by_signals() as signals,
        open_agent(options, display.show, services) as agent,
    ):
        if agent.status().mode == "plan" and options.mode is None:
            display.show(Notice("Still in plan mode; pass --mode build to leave it.", "info"))
        if recover:
            agent.allow_recovery()
        try:
            ending = await agent.turn(*content, *await _expansion(agent, prompt))
        except asyncio.CancelledError:
            # The work has stopped. A second cancellation would lose the result.
            signals.clear()
            await _finish(agent, display, "interrupted")
            raise
        except WarmlineError as error:
            await _finish(agent, display, "failed", str(error))
            raise
        await _finish(agent, display, ending)
        if ending in _FAILURES:
            raise WarmlineError(_FAILURES[ending])


async def _expansion(agent: Agent, prompt: str) -> list[Text | Image]:
    """Expand a command. Any other prompt that starts with a slash, such as a path, is just text."""
    if not (typed := re.fullmatch(r"\s*/([^\s/]+)(?:\s+(.*))?", prompt, re.DOTALL)):
        return []
    name = typed[1]
    if (expansion := await agent.expand_command(name, typed[2] or "")) is not None:
        return expansion
    if name == "init":
        return [Text(prompts.prompt("init"))]
    from difflib import get_close_matches

    if close := get_close_matches(name, agent.commands(), n=1, cutoff=0.8):
        raise InputError(f"There is no command /{one_line(name)}. Did you mean /{close[0]}?")
    agent.warn(f"No command or skill is named /{one_line(name)}, so the prompt goes as it is.")
    return []


async def _finish(
    agent: Agent, display: JsonLines | Progress, ending: Ending, error: str | None = None
) -> None:
    await agent.stop_keepalives()
    for job in agent.status().jobs:
        display.show(Notice(f"Job {job} is still running. End it with `warmline jobs kill {job}`."))
    display.finish(agent.result(ending, error))
