"""One entrant through the day. What comes out is a record of each request, with no text."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from benchmarks.day.clock import DayClock
from benchmarks.day.entrants import Entrant
from benchmarks.day.record import Purpose, Record, Sent
from benchmarks.day.resident import ResidentUser
from benchmarks.day.workload import Day
from warmline.cache.rules import split_model
from warmline.errors import WarmlineError
from warmline.lab.peers.actions import Subagent
from warmline.lab.peers.driver import Driver, Setup
from warmline.lab.peers.install import InstalledPeers
from warmline.lab.peers.model import ScriptedModel, asks_for_summary, is_keepalive
from warmline.lab.peers.scenarios import Turn
from warmline.lab.peers.user import KEY, User
from warmline.lab.provider import LabProvider
from warmline.lab.script import Exchange
from warmline.wire.prompt import Block

# For one turn, of up to sixty steps, on a busy machine.
_TIMEOUT = 900


def work_through(
    day: Day,
    entrant: Entrant,
    folder: Path,
    installed: InstalledPeers,
    witness: Callable[[Exchange], None] = lambda _: None,
) -> Record:
    """Raises `WarmlineError` if the harness does less than the day asks."""
    follows = Setup(environment={"DAY_CLOCK": str(folder / "clock")})
    driver = replace(entrant.driver, usual=entrant.driver.usual | follows)
    user = (ResidentUser if entrant.resident else User)(driver, installed, folder, day.files)
    clock = DayClock(folder / "clock", user.workspace, has_timers=entrant.resident)
    model = ScriptedModel(driver, clock.wait_in_command, reasons=False)
    began, sessions = clock.now(), []
    blocks: dict[tuple[str, str, str | None], Block] = {}

    def hear(exchange: Exchange) -> None:
        purpose = _purpose(driver, exchange)
        if not exchange.usage:
            model.faults.append(f"the API refused it: {exchange.rejection or exchange.status}")
            return
        witness(exchange)
        bare = [
            blocks.setdefault((each.path, each.digest, each.marker), replace(each, content=b""))
            for each in exchange.prompt.blocks
        ]
        prompt = replace(exchange.prompt, blocks=bare, attribution=None)
        if purpose == "keepalive" and exchange.usage.cache_write:
            model.faults.append("a keep-alive came too late: is the machine overloaded?")
        sessions[-1].append(Sent(exchange.at - began, purpose, prompt, exchange.usage))

    def leave() -> None:
        if isinstance(user, ResidentUser):
            user.quit()

    provider = split_model(driver.model)[0]
    with LabProvider(model, clock=clock, key=KEY, provider=provider, on_exchange=hear) as lab:
        for messages in day.sessions:
            sessions.append([])
            user.begin_session()
            try:
                for message in messages:
                    if message.restarts:
                        leave()
                    turn = _within_reach(driver, message.turn)
                    model.begin(turn, user.workspace)
                    user.take(turn, lab.url, _TIMEOUT)
                    model.end()
                    clock.wait(message.idle)
                    if model.faults:
                        raise WarmlineError(f"{turn.prompt} {model.faults[0]}")
            finally:
                leave()
    return Record(driver.model, sessions, clock.now() - began)


def _within_reach(driver: Driver, turn: Turn) -> Turn:
    """A harness without plan mode or subagents goes without, and pays nothing for them."""
    delegates = "subagent" in driver.tools
    return replace(
        turn,
        options=tuple(name for name in turn.options if name in driver.options),
        actions=tuple(each for each in turn.actions if delegates or not isinstance(each, Subagent)),
    )


def _purpose(driver: Driver, exchange: Exchange) -> Purpose:
    if is_keepalive(exchange):
        return "keepalive"
    if asks_for_summary(driver, exchange):
        return "summary"
    return "step" if exchange.prompt.blocks[0].section == "tools" else "side"
