"""One entrant through the day. What comes out is a record of each request, with no text."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from benchmarks.day.clock import DayClock
from benchmarks.day.entrants import Entrant
from benchmarks.day.model import DayModel
from benchmarks.day.record import Record, Sent
from benchmarks.day.resident import ResidentUser
from benchmarks.day.staging import FILES, Stage
from benchmarks.day.workload import messages_of
from warmline.cache.rules import split_model
from warmline.errors import WarmlineError
from warmline.lab.peers.driver import Setup
from warmline.lab.peers.install import InstalledPeers
from warmline.lab.peers.model import is_keepalive
from warmline.lab.peers.scenarios import Turn
from warmline.lab.peers.user import KEY, User
from warmline.lab.provider import LabProvider
from warmline.lab.script import Exchange
from warmline.profiler.replay.content.recording import Recording
from warmline.wire.prompt import Block

# For one turn, of up to a hundred steps, on a busy machine.
_TIMEOUT = 900


def work_through(
    day: Sequence[Recording],
    entrant: Entrant,
    folder: Path,
    installed: InstalledPeers,
    witness: Callable[[Exchange], None] = lambda _: None,
) -> Record:
    """Raises `WarmlineError` if the harness does less than the day asks."""
    follows = Setup(environment={"DAY_CLOCK": str(folder / "clock")})
    driver = replace(entrant.driver, usual=entrant.driver.usual | follows)
    user = (ResidentUser if entrant.resident else User)(driver, installed, folder, FILES)
    clock = DayClock(folder / "clock", user.workspace, has_timers=entrant.resident)
    model = DayModel(driver, Stage(driver, user.workspace), clock)
    began, sessions = clock.now(), []
    blocks: dict[tuple[str, str, str | None], Block] = {}

    def hear(exchange: Exchange) -> None:
        purpose = "keepalive" if is_keepalive(exchange) else model.purpose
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

    provider = split_model(driver.model)[0]
    with LabProvider(model, clock=clock, key=KEY, provider=provider, on_exchange=hear) as lab:
        for recording in day:
            sessions.append([])
            user.begin_session()
            try:
                for message in messages_of(recording, user.workspace):
                    model.begin(message)
                    user.take(Turn(message.prompt), lab.url, _TIMEOUT)
                    model.end()
                    if model.faults:
                        raise WarmlineError(f"in {recording.name}, {model.faults[0]}")
                    clock.wait(message.steps[-1].seconds)
            finally:
                if isinstance(user, ResidentUser):
                    user.quit()
    if model.faults:
        raise WarmlineError(model.faults[0])
    return Record(driver.model, sessions)
