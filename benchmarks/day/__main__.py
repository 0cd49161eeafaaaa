"""`make bench-day`"""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace

from benchmarks.day import entrants, report
from benchmarks.day.costs import READ_MULTIPLES, cost_by_cause
from benchmarks.day.entrants import Entrant
from benchmarks.day.footprint import footprints
from benchmarks.day.hosted import Account, Recorded
from benchmarks.day.pings import with_pings
from benchmarks.day.prefill import SCALE, prefills
from benchmarks.day.record import Record
from benchmarks.day.run import work_through
from benchmarks.day.team import TEAMS, share_saved
from benchmarks.day.workload import SESSIONS, Day, read_day
from warmline.cache.price_list import tariff_for
from warmline.cache.rules import providers, rules_for, split_model
from warmline.clock import SystemClock
from warmline.errors import WarmlineError
from warmline.lab.peers.driver import driver_named, drivers
from warmline.lab.peers.install import InstalledPeers
from warmline.lab.script import Exchange
from warmline.wire.prompt import digest

CACHE = Path(os.environ.get("WARMLINE_TEST_CACHE") or ".cache").resolve()
INSTALLED = InstalledPeers(CACHE / "peers")
PARTS = ("cost", "team", "footprint", "prefill")


@click.group(invoke_without_command=True)
@click.option("--data", envvar="WARMLINE_DATA", required=True, type=click.Path(exists=True))
@click.option("--peer", "peers", multiple=True, help="Only these peers.")
@click.option("--part", "parts", multiple=True, default=PARTS, type=click.Choice(PARTS))
@click.option("--fresh", is_flag=True, help="Run the peers again, in place of their kept records.")
@click.option("--kept", is_flag=True, help="Use kept records for Warmline too.")
@click.pass_context
def main(
    context: click.Context,
    data: str,
    peers: Sequence[str],
    parts: Sequence[str],
    fresh: bool,
    kept: bool,
) -> None:
    """Every harness works through the same day. Costs are simulated billing of real requests."""
    traces = Path(data, "traces")
    names = [name for name in peers or drivers() if name != "warmline" and _is_installed(name)]
    chosen = [each for each in entrants.peers() if each.driver.name in names]
    context.obj = day, _ = read_day(traces), chosen
    if context.invoked_subcommand:
        return
    if "cost" in parts:
        outcomes = []
        for entrant in entrants.with_warmline(chosen):
            reuses = not fresh if entrant.driver.package else kept
            outcomes += _outcomes(day, entrant, reuses)
        print("Input cost over the floor's; causes at the lowest price. Simulated billing.\n")
        print(report.cost_table(day, outcomes), report.saving_table(outcomes), sep="\n\n")
        for name in names:
            if why := entrants.lack(driver_named(name)):
                print(f"- {driver_named(name).title} {why}.")
    if "team" in parts:
        print(f"\n{_team_table(day, reuses=kept or 'cost' in parts)}")
    with tempfile.TemporaryDirectory() as scratch:
        if "footprint" in parts:
            measured = footprints(
                [*map(driver_named, ["warmline", *names])], Path(scratch), INSTALLED
            )
            print(f"\n{report.footprint_table(measured)}")
        if "prefill" in parts:
            counted = prefills(traces, Path(scratch, "prefill"), INSTALLED).items()
            rows = [(who, n.requests, f"{n.sent:,}", f"{n.computed:,}") for who, n in counted]
            print(f"\nThe first session at {SCALE:.0%} of its size, as llama.cpp counted it.\n")
            print(report.table(["Client", "Requests", "Tokens sent", "Prefilled"], rows))


@main.command()
@click.option("--model", required=True, metavar="PROVIDER/NAME")
@click.option("--max-dollars", required=True, type=click.FloatRange(min=0))
@click.option("--sessions", default=SESSIONS, type=click.IntRange(1, SESSIONS), help="The first N.")
@click.option("--base-url", help="By default, the provider's own.")
@click.pass_obj
def hosted(
    given: tuple[Day, list[Entrant]],
    model: str,
    max_dollars: float,
    sessions: int,
    base_url: str | None,
) -> None:
    """Send Warmline's day, and that of each peer on this model, to the real provider."""
    day, peers = replace(given[0], sessions=given[0].sessions[:sessions]), given[1]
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


def _requests(day: Day, entrant: Entrant, dialect: str) -> list[Recorded]:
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


def _record(day: Day, entrant: Entrant, reuses: bool) -> Record:
    # A record is good only for the work, the set-up and the rules that made it.
    made_by = msgspec.json.encode([day, entrant.driver, rules_for(entrant.driver.model)])
    path = CACHE / "day" / f"{entrant.name}_{digest(made_by)}"
    if not (reuses and path.exists()):
        print(f"Running {entrant.name}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            work_through(day, entrant, Path(scratch), INSTALLED).save(path)
    return Record.load(path)


def _outcomes(day: Day, entrant: Entrant, reuses: bool) -> Iterator[report.Outcome]:
    try:
        record = _record(day, entrant, reuses)
    except WarmlineError as error:
        if not entrant.driver.package:
            raise
        print(f"- {entrant.name} failed: {error}")
        return
    pinged = {name: with_pings(record, pings) for name, pings in entrant.pings.items()}
    for settings, billed in ({entrant.settings: record} | pinged).items():
        largest = max(sent.usage.prompt for sent in billed.requests)
        summaries = sum(sent.purpose == "summary" for sent in billed.requests)
        for multiple in entrant.multiples:
            costs = cost_by_cause(billed, multiple)
            yield report.Outcome(
                record.model, entrant.driver.name, settings, multiple, costs, largest, summaries
            )


def _team_table(day: Day, reuses: bool) -> str:
    rows = []
    for multiple in READ_MULTIPLES:
        entrant = entrants.warmline(driver_named("warmline").model, multiple=multiple)
        record = _record(day, entrant, reuses)
        shares = (f"{share_saved(record, people, multiple):.2%}" for people in TEAMS)
        rows.append((f"Reads at {multiple}x", *shares))
    return report.table(["Saved by a shared head", *(f"{n} in the team" for n in TEAMS)], rows)


if __name__ == "__main__":
    main()
