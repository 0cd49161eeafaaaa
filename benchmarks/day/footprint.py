"""Start-up time, memory and head size: each harness answers one prompt, in turns, in one run."""

import re
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.rules import split_model
from warmline.lab.peers.driver import Driver, Setup, driver_named
from warmline.lab.peers.install import InstalledPeers
from warmline.lab.peers.model import ScriptedModel
from warmline.lab.peers.repository import FILES
from warmline.lab.peers.scenarios import Turn
from warmline.lab.peers.user import KEY, User
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer, Exchange

# After one more that prepares the home.
_ROUNDS = 7
_GREETING = Turn("Say hello.")


class Footprint(Struct, frozen=True):
    seconds: float
    """To the first request of the conversation, less what the lab's sandbox takes."""
    megabytes: float
    """The peaks of all its processes by then, added up."""
    head_bytes: int


def footprints(
    drivers: Sequence[Driver], folder: Path, installed: InstalledPeers
) -> dict[str, Footprint]:
    nothing = replace(driver_named("warmline"), name="nothing", program="/bin/true", usual=Setup())
    users = [
        (each, User(each, installed, folder / each.name, FILES)) for each in (nothing, *drivers)
    ]
    rounds = [[_one_prompt(*pair) for pair in users] for _ in range(_ROUNDS + 1)]
    sandbox, *medians = (
        Footprint(
            statistics.median(each.seconds for each in runs),
            statistics.median(each.megabytes for each in runs),
            runs[-1].head_bytes,
        )
        for runs in zip(*rounds[1:], strict=True)
    )
    return {
        driver.name: replace(median, seconds=median.seconds - sandbox.seconds)
        for driver, median in zip(drivers, medians, strict=True)
    }


def _one_prompt(driver: Driver, user: User) -> Footprint:
    model = ScriptedModel(driver, lambda _: None, reasons=False)
    model.begin(_GREETING, user.workspace)
    user.begin_session()
    peaks = [0.0]

    def answer(request: Exchange) -> Answer:
        peaks.append(_peak_megabytes(process.pid))
        return model(request)

    with LabProvider(answer, key=KEY, provider=split_model(driver.model)[0]) as lab:
        began = time.time()
        with user.started(_GREETING, lab.url, _GREETING.prompt) as process:
            process.wait()
            ended = time.time()
    # A title request is smaller than the conversation's.
    first = max(lab.exchanges, key=lambda each: len(each.body), default=None)
    if first is None:
        assert driver.name == "nothing", user.last_words()
        return Footprint(ended - began, 0, 0)
    head = sum(block.size for block in first.prompt.blocks if block.section != "messages")
    return Footprint(first.at - began, max(peaks), head)


def _peak_megabytes(pid: int) -> float:
    folder = Path(f"/proc/{pid}")
    try:
        status = (folder / "status").read_text()
        children = " ".join(path.read_text() for path in folder.glob("task/*/children")).split()
    except OSError:
        return 0  # It has just ended.
    peak = re.search(r"VmHWM:\s*(\d+)", status)
    own = int(peak[1]) / 1024 if peak and not status.startswith("Name:\tbwrap") else 0
    return own + sum(_peak_megabytes(int(child)) for child in children)
