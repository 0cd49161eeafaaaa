"""Runs one harness through one scenario, behind the recording proxy and the lab's provider."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct

from warmline.cache.rules import split_model
from warmline.errors import WarmlineError
from warmline.lab.clock import SkippingClock
from warmline.lab.peers.actions import Wait, name_of
from warmline.lab.peers.driver import Driver
from warmline.lab.peers.install import InstalledPeers
from warmline.lab.peers.model import ScriptedModel
from warmline.lab.peers.router import ToolRouter
from warmline.lab.peers.scenarios import Scenario
from warmline.lab.peers.user import KEY, User
from warmline.lab.provider import LabProvider
from warmline.lab.script import Exchange
from warmline.profiler.calls import ProxiedCall, RepairName
from warmline.profiler.proxy import Recording

CAPTURE = "capture.jsonl"
# For one process, waits aside. The slowest peer, Kilo, takes 50 seconds on a busy machine.
_TIMEOUT = 240
_LACKS = {
    "resume": "cannot resume a session headless",
    "plan": "has no flag for plan mode",
    "low_effort": "has no flag for effort",
    "compact": "cannot be made to compact",
}


class Run(Struct, frozen=True):
    driver: Driver
    scenario: Scenario
    users: dict[str, User]
    """Each has a `home` and a `workspace`, which are left as the harness left them."""
    turns: list[list[Exchange]]
    """What the provider received and billed, turn by turn."""
    calls: list[ProxiedCall]
    """The proxy's verdict on each request."""
    faults: list[str]
    """Empty if the harness did all that the scenario asks."""

    @property
    def exchanges(self) -> list[Exchange]:
        return [exchange for turn in self.turns for exchange in turn]

    @property
    def breaks(self) -> list[str]:
        """Why the cache was lost, each time that it was. No harness can avoid a cold start."""
        kinds = (call.verdict.kind for call in self.calls)
        return [kind for kind in kinds if kind and kind != "cold_start"]


def obstacle(driver: Driver, scenario: Scenario) -> str | None:
    """Why a harness cannot do a scenario."""
    if scenario.name in driver.cannot:
        return driver.cannot[scenario.name]
    users = [turn.user for turn in scenario.turns]
    options = ["resume"] if len(set(users)) < len(users) else []
    for option in (*options, *(name for turn in scenario.turns for name in turn.options)):
        if option not in driver.options:
            return _LACKS[option]
    for action in (action for turn in scenario.turns for action in turn.actions):
        tool = "shell" if isinstance(action, Wait) else name_of(action)
        if tool not in driver.tools:
            return f"has no {tool} tool"
    return None


def real_wait(driver: Driver, scenario: Scenario) -> int:
    """The seconds that a run must sit through, since a harness with timers cannot be hurried."""
    waits = (a.seconds for turn in scenario.turns for a in turn.actions if isinstance(a, Wait))
    return sum(waits) if "wait" in driver.tools else 0


def run_scenario(
    driver: Driver,
    scenario: Scenario,
    folder: Path,
    installed: InstalledPeers,
    repairs: Collection[RepairName] = (),
) -> Run:
    """`folder` gets a folder for each user, and the proxy's capture."""
    clock = SkippingClock()
    # Newer models refuse reasoning that was signed under other tools, which would end the control.
    model = ScriptedModel(driver, clock.skip, reasons=not scenario.routed)
    names = dict.fromkeys(turn.user for turn in scenario.turns)
    users = {
        name: User(driver, installed, folder.resolve() / name, scenario.files) for name in names
    }
    turns: list[list[Exchange]] = []
    with ExitStack() as servers:
        provider = split_model(driver.model)[0]
        lab = servers.enter_context(LabProvider(model, clock=clock, key=KEY, provider=provider))
        recording = Recording(
            lab.url, capture=folder / CAPTURE, provider=provider, repairs=repairs, clock=clock
        )
        proxy = servers.enter_context(recording)
        router = servers.enter_context(ToolRouter(proxy.url)) if scenario.routed else None
        for number, turn in enumerate(scenario.turns):
            if router:
                router.message_number = number
            user, before = users[turn.user], len(lab.exchanges)
            model.begin(turn, user.workspace)
            try:
                user.take(turn, (router or proxy).url, _TIMEOUT + real_wait(driver, scenario))
            except WarmlineError as error:
                model.faults.append(str(error))
            model.end()
            turns.append(lab.exchanges[before:])
            if "compact" in turn.options and not model.faults and not _has_shrunk(turns):
                model.faults.append("it did not compact")
            if model.faults:
                break
        calls = proxy.calls()
    refusals = [f"the API refused it: {each.rejection}" for each in lab.exchanges if each.rejection]
    return Run(driver, scenario, users, turns, calls, refusals + model.faults)


def _has_shrunk(turns: list[list[Exchange]]) -> bool:
    before, after = (sum(block.size for block in turn[-1].prompt.blocks) for turn in turns[-2:])
    return after < before
