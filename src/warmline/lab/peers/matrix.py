"""Runs each chosen harness through each scenario, with Warmline on each model that they use."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path

from msgspec.structs import replace

from warmline.cache.rules import rules_for
from warmline.lab.peers.driver import Driver, driver_named
from warmline.lab.peers.install import InstalledPeers
from warmline.lab.peers.run import obstacle, real_wait, run_scenario
from warmline.lab.peers.scenarios import Scenario
from warmline.lab.peers.scorecard import Cell, empty_cell, score


def with_warmline(peers: Sequence[Driver]) -> list[Driver]:
    """Grouped by model, each group with Warmline first."""
    return [
        driver
        for model in dict.fromkeys(peer.model for peer in peers)
        for driver in (
            _warmline_on(model),
            *(peer for peer in peers if peer.model == model and peer.name != "warmline"),
        )
    ]


def _warmline_on(model: str) -> Driver:
    driver = replace(driver_named("warmline"), model=model)
    if rules_for(model).efforts:
        return driver
    arguments = (each for each in driver.usual.arguments if each not in ("--effort", "$effort"))
    usual = replace(driver.usual, arguments=tuple(arguments))
    return replace(driver, usual=usual, cannot={"effort": "is on a model that takes no effort"})


def run_matrix(
    drivers: Sequence[Driver],
    scenarios: Sequence[Scenario],
    folder: Path,
    installed: InstalledPeers,
) -> Iterator[Cell]:
    """One run at a time, but those that sit through a real wait do so beside the others."""

    def cell_for(driver: Driver, scenario: Scenario) -> Cell:
        if not installed.has(driver):
            return empty_cell(driver, scenario, "missing", "is not installed")
        if why := obstacle(driver, scenario):
            return empty_cell(driver, scenario, "cannot", why)
        own = folder / driver.model.partition("/")[2] / driver.name / scenario.name
        return score(run_scenario(driver, scenario, own, installed))

    def begin(driver: Driver, scenario: Scenario) -> Future[Cell]:
        future: Future[Cell] = Future()

        def work() -> None:
            try:
                future.set_result(cell_for(driver, scenario))
            except Exception as error:  # noqa: BLE001 - `result` raises it again.
                future.set_exception(error)

        # A daemon, unlike a pool's thread, lets Ctrl-C end the lab at once.
        threading.Thread(target=work, daemon=True).start()
        return future

    pairs = [(driver, scenario) for driver in drivers for scenario in scenarios]
    waiting = [begin(*pair) for pair in pairs if real_wait(*pair)]
    yield from (cell_for(*pair) for pair in pairs if not real_wait(*pair))
    yield from (future.result() for future in waiting)
