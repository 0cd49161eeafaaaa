"""Installs and runs other agents, for `warmline lab` and `warmline lab install`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from warmline.cli.scorecard import format_cell, format_scorecard
from warmline.config.places import Home
from warmline.errors import InputError, WarmlineError
from warmline.lab.peers import isolation
from warmline.lab.peers.driver import Driver, driver_named, drivers
from warmline.lab.peers.install import InstalledPeers, version_of
from warmline.lab.peers.matrix import run_matrix, with_warmline
from warmline.lab.peers.run import real_wait
from warmline.lab.peers.scenarios import SCENARIOS, Scenario
from warmline.text import duration, plural, printable


def install(names: Sequence[str], peers_dir: Path | None) -> None:
    installed, failed = _installed(peers_dir), []
    for driver in _drivers(names):
        if driver.package is None:
            continue
        click.echo(f"{driver.title} {version_of(driver)}", err=True)
        try:
            installed.install(driver)
        except WarmlineError as error:
            click.echo(printable(str(error)), err=True)
            failed.append(driver.name)
    if failed:
        raise WarmlineError(f"Could not install {', '.join(failed)}. The lab runs without them.")


def run(
    names: Sequence[str],
    scenario_names: Sequence[str],
    peers_dir: Path | None,
    keep: Path | None,
    *,
    as_json: bool,
) -> None:
    chosen, scenarios = with_warmline(_drivers(names)), _scenarios(scenario_names)
    installed = _installed(peers_dir)
    if keep and keep.exists() and any(keep.iterdir()):
        raise InputError(f"{keep} is not empty. Give --keep a new folder.")
    _forewarn(chosen, scenarios, installed)
    cells = []
    with tempfile.TemporaryDirectory(prefix="lab-", ignore_cleanup_errors=True) as scratch:
        for cell in run_matrix(chosen, scenarios, keep or Path(scratch), installed):
            cells.append(cell)
            if cell.status != "missing":
                click.echo(
                    f"{cell.peer} on {cell.model}, {cell.scenario}: {format_cell(cell)}", err=True
                )
    if as_json:
        click.echo(msgspec.json.encode({"basis": "simulated", "cells": cells}))
    else:
        click.echo(format_scorecard(cells))
    if failed := sum(cell.status == "failed" for cell in cells):
        hint = f"See the output in {keep}." if keep else "Keep their output with --keep DIR."
        raise WarmlineError(f"{plural(failed, 'run')} failed. {hint}")


def _forewarn(chosen: list[Driver], scenarios: list[Scenario], installed: InstalledPeers) -> None:
    if not isolation.is_available():
        click.echo("Bubblewrap does not run here, so peers are not kept off the network.", err=True)
    if missing := [driver.name for driver in chosen if not installed.has(driver)]:
        click.echo(f"Not installed: {', '.join(missing)}. See `warmline lab install`.", err=True)
    if seconds := max(real_wait(driver, each) for driver in chosen for each in scenarios):
        click.echo(f"This includes a real wait of {duration(seconds)}.", err=True)


def _installed(folder: Path | None) -> InstalledPeers:
    return InstalledPeers(folder or Home.find().state / "peers")


def _drivers(names: Sequence[str]) -> list[Driver]:
    return [driver_named(name) for name in dict.fromkeys(names or drivers())]


def _scenarios(names: Sequence[str]) -> list[Scenario]:
    for name in names:
        if name not in SCENARIOS:
            raise InputError(f"There is no scenario {name!r}. Use {', '.join(SCENARIOS)}.")
    return [each for each in SCENARIOS.values() if each.name in names or not names]
