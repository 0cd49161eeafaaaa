"""The cliff: a worker with 380,000 tokens of context waits for a command that outlasts its cache.

The requests, tools and keeper are real. The clock is moved by hand, and the bill is simulated.
"""

import asyncio
import os
import tempfile
from pathlib import Path

from tests.support.agents import CLAUDE, call, until
from tests.support.waits import HELD, hold, pass_time, release
from warmline.agent.factory import open_agent
from warmline.agent.options import Options, Services
from warmline.config.other_agents import MANAGED_FOLDER_VARIABLE
from warmline.lab.clock import ManualClock
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer, Exchange
from warmline.session.events import Compacted, ToolStarted
from warmline.text import dollars
from warmline.wire.messages import Text

MINUTES = (1, 6, 20, 90)
POLICIES = {
    "keeper off": 'ttl = "5m"\nkeepalive = "off"',
    "short polling": 'ttl = "5m"\nkeepalive = "off"',
    "1h": 'ttl = "1h"\nkeepalive = "off"',
    "keeper on": 'ttl = "5m"',
    "keeper with checkpoints": 'ttl = "5m"\ncheckpoint = "auto"',
}
POLL_SECONDS = 60
CONTEXT = "Run the build. Never push.\n" + "What the worker has read so far. " * 45_850


async def run(policy: str, minutes: int) -> tuple[float, str]:
    """The dollars of the whole run, and what became of the context."""
    clock, shown = ManualClock(), []
    polls = minutes * 60 // POLL_SECONDS if policy == "short polling" else 0
    steps = [call("shell", command="cat held; : poll")] * polls or [HELD]
    waits = [POLL_SECONDS] * polls or [minutes * 60]

    def script(exchange: Exchange) -> Answer:
        if b"write a checkpoint" in exchange.prompt.blocks[-1].content:
            return Answer("## Constraints\n> Never push.\n## State\n" + "A finding. " * 1050)
        return steps.pop(0) if steps else Answer("The build passed.")

    with tempfile.TemporaryDirectory() as scratch, LabProvider(script, clock=clock) as lab:
        home, workspace = Path(scratch, "home"), Path(scratch, "repository")
        home.mkdir()
        workspace.mkdir()
        hold(workspace)
        (home / "config.toml").write_text(f"[roles.worker]\n{POLICIES[policy]}")
        environ = {"PATH": os.environ["PATH"], "HOME": scratch, "WARMLINE_HOME": str(home)}
        environ[MANAGED_FOLDER_VARIABLE] = scratch
        options = Options(
            workspace=workspace,
            model=CLAUDE,
            base_url=lab.url,
            role="worker",
            approve_all=True,
        )
        services = Services(
            clock=clock,
            environ=environ | {"ANTHROPIC_API_KEY": "dummy", "WARMLINE_STRICT_CACHE": "1"},
        )
        async with open_agent(options, shown.append, services) as agent:
            turn = asyncio.create_task(agent.turn(Text(CONTEXT)))
            for number, seconds in enumerate(waits):
                await until(lambda n=number: sum(isinstance(e, ToolStarted) for e in shown) > n)
                await pass_time(clock, agent, seconds)
                await release(workspace)
            await turn
            spent = agent.parts.ledger.spent()
    if any(isinstance(event, Compacted) for event in shown):
        return spent, "handoff"
    rewritten = any(each.usage.cache_write > 300_000 for each in lab.exchanges[1:])
    return spent, "rewrite" if rewritten else "kept"


async def main() -> None:
    print(f"| Simulated cost | {' | '.join(f'{minutes} min' for minutes in MINUTES)} |")
    print(f"|---|{'--:|' * len(MINUTES)}")
    for policy in POLICIES:
        cells = [await run(policy, minutes) for minutes in MINUTES]
        print(f"| {policy} | {' | '.join(f'{dollars(cost)} {fate}' for cost, fate in cells)} |")


if __name__ == "__main__":
    asyncio.run(main())
