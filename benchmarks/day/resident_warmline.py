"""Run as a script: Warmline as the terminal runs it, but on the day's clock and through pipes.

It takes prompts as pi's RPC mode does, so that one user drives both.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import click

from warmline.agent.factory import open_agent
from warmline.agent.options import Options, Services
from warmline.cli.flags import agent_flags
from warmline.wire.messages import Text


class FollowingClock:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._due: list[float] = []

    def now(self) -> float:
        return float((self._folder / "now").read_text())

    async def sleep(self, seconds: float) -> None:
        self._due.append(due := self.now() + seconds)
        self._publish()
        try:
            while self.now() < due:
                await asyncio.sleep(0.02)
        finally:
            self._due.remove(due)
            self._publish()

    def _publish(self) -> None:
        (self._folder / "next-due").write_text(str(min(self._due, default="")))
        (self._folder / "next-due").replace(self._folder / "due")


async def serve(options: Options, services: Services) -> None:
    async with open_agent(options, lambda _: None, services) as agent:
        while line := await asyncio.to_thread(sys.stdin.readline):
            await agent.turn(Text(json.loads(line)["message"]))
            print(json.dumps({"type": "agent_settled"}), flush=True)


@click.command()
@agent_flags
def main(**choices: Any) -> None:
    clock = FollowingClock(Path(os.environ["DAY_CLOCK"]))
    asyncio.run(serve(Options(**choices, kind="interactive"), Services(clock=clock)))


if __name__ == "__main__":
    main()
