"""Long waits on a clock that is moved by hand."""

import asyncio
import os

from tests.support.agents import call, until

HELD = call("shell", command="cat held")
BLOCKING_READ = """
import pathlib, time
from warmline.cli import main
from warmline.tools.read import Read
Read.prepare = lambda *_: pathlib.Path("blocked").touch() or time.sleep(600)
main()
"""
"""Warmline, with a `read` that makes the file `blocked` and then blocks the event loop."""


def hold(workspace):
    """`HELD` is then a real command that runs until `release`."""
    os.mkfifo(workspace / "held")


async def release(workspace):
    await asyncio.to_thread((workspace / "held").write_text, "released")


async def pass_time(clock, agent, seconds, others=0):
    """Stop at each moment that the keeper asked for. `others` counts the clock's other sleepers."""
    end = clock.now() + seconds
    while True:
        await until(lambda: len(clock.sleepers) > others or not agent.parts.keeper.is_active)
        if clock.now() >= end:
            return
        clock.advance_to(min([end, *clock.sleepers]))
