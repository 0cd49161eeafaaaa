"""Real peers for tests. `make peers` installs them into WARMLINE_TEST_CACHE (default `.cache/`)."""

import os
from pathlib import Path

import pytest

from warmline.lab.peers.driver import driver_named
from warmline.lab.peers.install import InstalledPeers
from warmline.lab.peers.run import run_scenario
from warmline.lab.peers.scenarios import SCENARIOS

_CACHE = Path(os.environ.get("WARMLINE_TEST_CACHE") or Path(__file__).parents[2] / ".cache")
INSTALLED = InstalledPeers(_CACHE / "peers")


def run_peer(name, scenario, folder, repairs=()):
    """A run in which the peer did all that it was asked. `scenario` is one, or the name of one."""
    driver = driver_named(name)
    if not INSTALLED.has(driver):
        pytest.skip(f"{name} is not installed: run `make peers`")
    chosen = SCENARIOS[scenario] if isinstance(scenario, str) else scenario
    run = run_scenario(driver, chosen, folder, INSTALLED, repairs)
    assert run.faults == []
    return run
