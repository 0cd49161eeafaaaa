"""`make bench-day`"""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import msgspec

from benchmarks.day import entrants, report
from benchmarks.day.costs import READ_MULTIPLES
from benchmarks.day.entrants import Entrant
from benchmarks.day.footprint import footprints
from benchmarks.day.hosted import Account, Recorded
from benchmarks.day.pings import with_pings
from benchmarks.day.record import Record
from benchmarks.day.run import work_through
from benchmarks.day.team import TEAMS, share_saved
from benchmarks.day.workload import SESSIONS, read_day
from warmline.cache.price_list import tariff_for
from warmline.cache.rules import providers, rules_for, split_model
from warmline.clock import SystemClock
from warmline.errors import WarmlineError
from warmline.lab.peers.driver import driver_named, drivers
from warmline.lab.peers.install import InstalledPeers
from warmline.lab.script import Exchange
from warmline.profiler.replay.content.recording import Recording
from warmline.wire.prompt import digest

CACHE = Path(os.environ.get("WARMLINE_TEST_CACHE") or ".cache").resolve()
INSTALLED = InstalledPeers(CACHE / "peers")
PARTS = ("cost", "team", "footprint")
# A change to either makes another day.
_SOURCES = ("workload.py", "staging.py")


@click.group(invoke_without_command=True)
@click.option("--data", envvar="WARMLINE_DATA", required=True, type=click.Path(exists=True))
@click.option("--peer", "peers", multiple=True, help="Only these peers.")
@click.option("--part", "parts", multiple=True, default=PARTS, type=click.Choice(PARTS))
@click.option("--fresh", is_flag=True, help="Run the peers again, in place of their kept records.")
@click.option("--kept", is_flag=True, help="Use kept records for Warmline too.")
@click.option("--jobs", default=4, type=click.IntRange(1), help="Days to run at once.")
@click.pass_context
def main(
    context: click.Context,
    data: str,
    peers: Sequence[str],
    parts: Sequence[str],
    fresh: bool,
    kept: bool,
    jobs: int,
) -> None:
    """Every harness works through the same day. Costs are simulated billing of real requests."""
    if len(day := read_day(Path(data, "sessions"))) < SESSIONS:
        raise click.UsageError(f"{Path(data, 'sessions')} lacks the day's {SESSIONS} sessions.")
    names = [name for name in peers or drivers() if name != "warmline" and _is_installed(name)]
    chosen = [each for each in entrants.peers() if each.driver.name in names]
    context.obj = day, chosen
    if context.invoked_subcommand:
        return
    if "cost" in parts:
        with ProcessPoolExecutor(jobs) as pool:
            runs = [
                pool.submit(_outcomes, day, each, not fresh if each.driver.package else kept)
                for each in entrants.with_warmline(chosen)
            ]
        outcomes = [outcome for run in runs for outcome in run.result()]
        print("Input cost, by simulated billing: saved, saved in each session, and by cause.\n")
        print(report.saving_table(outcomes), end="\n\n")
        print(report.session_table([each.name for each in day], outcomes), end="\n\n")
        print(report.cost_table(outcomes))
        for name in names:
            if why := entrants.lack(driver_named(name)):
                print(f"- {driver_named(name).title} {why}.")
    if "team" in parts:
        print(f"\n{_team_table(day, reuses=kept or 'cost' in parts)}")
    if "footprint" in parts:
        with tempfile.TemporaryDirectory() as scratch:
            everyone = [*map(driver_named, ["warmline", *names])]
            print(f"\n{report.footprint_table(footprints(everyone, Path(scratch), INSTALLED))}")


@main.command()
@click.option("--model", required=True, metavar="PROVIDER/NAME")
@click.option("--max-dollars", required=True, type=click.FloatRange(min=0))
@click.option("--sessions", default=SESSIONS, type=click.IntRange(1, SESSIONS), help="The first N.")
@click.option("--base-url", help="By default, the provider's own.")
@click.pass_obj
def hosted(
    given: tuple[list[Recording], list[Entrant]],
    model: str,
    max_dollars: float,
    sessions: int,
    base_url: str | None,
) -> None:
    """Send Warmline's day, and that of each peer on this model, to the real provider."""
    day, peers = given[0][:sessions], given[1]
    provider = providers()[split_model(model)[0]]
    if not tariff_for(model, rules_for(model), time.time()):
        raise click.UsageError(f"{model} is not in the price list, so no cap could be kept.")
    if not (key := os.environ.get(provider.key_variable)):
        raise click.UsageError(f"Set {provider.key_variable}.")
    rivals = {
        each.driver.name: each
        for each in reversed(peers)
        if (each.driver.model, each.settings) == (model, "defaults")
    }
    days = {
        each.driver.title: requests
        for each in (entrants.warmline(model), *rivals.values())
        if (requests := _requests(day, each, provider.dialect))
    }
    account = Account(model, base_url or provider.base_url, key, max_dollars, SystemClock())
    bills = asyncio.run(account.replay_all(days))
    header = ["Harness", "Requests", "Uncached", "Written", "Read", "Output", "Dollars"]
    rows = (
        (name, bill.requests, *bill.usage.counts().values(), f"{bill.dollars:.2f}")
        for name, bill in bills.items()
    )
    print("Tokens as billed. Dollars are at list prices where the provider states none.\n")
    print(report.table(header, rows))
    if account.stopped:
        raise click.ClickException(f"The day was cut short. {account.stopped}")


def _requests(day: list[Recording], entrant: Entrant, dialect: str) -> list[Recorded]:
    """Those that the provider's own URL takes."""
    requests = []

    def keep(exchange: Exchange) -> None:
        if exchange.dialect == dialect:
            requests.append(Recorded.of(exchange))

    with tempfile.TemporaryDirectory() as scratch:
        work_through(day, entrant, Path(scratch), INSTALLED, keep)
    return requests


def _is_installed(name: str) -> bool:
    if not (installed := INSTALLED.has(driver_named(name))):
        print(f"{name} is not installed: run `make peers`.", file=sys.stderr)
    return installed


def _record(day: list[Recording], entrant: Entrant, reuses: bool) -> Record:
    # A record is good only for the work, the set-up and the rules that made it.
    made_by = msgspec.json.encode([day, entrant.driver, rules_for(entrant.driver.model)])
    sources = (Path(__file__).with_name(name).read_bytes() for name in _SOURCES)
    path = CACHE / "day" / f"{entrant.name}_{digest(made_by, *sources)}"
    if not (reuses and path.exists()):
        print(f"Running {entrant.name}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            work_through(day, entrant, Path(scratch), INSTALLED).save(path)
    return Record.load(path)


def _outcomes(day: list[Recording], entrant: Entrant, reuses: bool) -> list[report.Outcome]:
    try:
        record = _record(day, entrant, reuses)
    except WarmlineError as error:
        if not entrant.driver.package:
            raise
        print(f"- {entrant.name} failed: {error}", flush=True)
        return []
    pinged = {name: with_pings(record, pings) for name, pings in entrant.pings.items()}
    return [
        report.Outcome.of(billed, entrant.driver.name, settings, multiple)
        for settings, billed in ({entrant.settings: record} | pinged).items()
        for multiple in entrant.multiples
    ]


def _team_table(day: list[Recording], reuses: bool) -> str:
    rows = []
    for multiple in READ_MULTIPLES:
        entrant = entrants.warmline(driver_named("warmline").model, multiple=multiple)
        record = _record(day, entrant, reuses)
        shares = (f"{share_saved(record, people, multiple):.2%}" for people in TEAMS)
        rows.append((f"Reads at {multiple}x", *shares))
    return report.table(["Saved by a shared head", *(f"{n} in the team" for n in TEAMS)], rows)


if __name__ == "__main__":
    main()
