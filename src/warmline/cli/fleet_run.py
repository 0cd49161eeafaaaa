"""Runs a fleet to its end, and turns how it ended into an exit code."""

import asyncio
import os
import signal
import sys
from contextlib import AbstractAsyncContextManager, closing, redirect_stdout
from functools import cache
from pathlib import Path

import click
import msgspec

from warmline.cli.fleet_progress import FleetProgress
from warmline.cli.fleet_report import format_report
from warmline.fleet.coordinator import Coordinator
from warmline.fleet.local import local_pool
from warmline.fleet.messages import Pool
from warmline.fleet.orders import orders_for
from warmline.fleet.plan import Choices, Plan
from warmline.fleet.report import Report
from warmline.fleet.results import Results


def run_fleet(choices: Choices, *, as_json: bool) -> None:
    # Ray prints its news of dead workers to standard output, which is for the report alone.
    with redirect_stdout(sys.stderr):
        report, interrupted = asyncio.run(_run(choices))
    click.echo(msgspec.json.encode(report) if as_json else format_report(report))
    sys.exit(130 if interrupted else int(report.total.accepted < report.total.tasks))


async def _run(choices: Choices) -> tuple[Report, bool]:
    progress = FleetProgress()
    warn = cache(progress.warn)
    plan = Plan(choices, Path.cwd(), os.environ, warn)
    workers = _workers(choices)
    with closing(Results(plan.folder / "results.jsonl")) as results:
        orders = await orders_for(plan, results, warn)
        fleet = Coordinator(plan, results, orders, warn, progress.finished)
        if not fleet.pending:
            return fleet.report(), False
        work = asyncio.create_task(_work(fleet, workers))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, work.cancel)
        async with progress.showing(fleet):
            await asyncio.wait([work])
        if not work.cancelled():
            work.result()
        return fleet.report(), work.cancelled()


def _workers(choices: Choices) -> AbstractAsyncContextManager[Pool]:
    if choices.ray is None:
        return local_pool()
    from warmline.fleet.cluster import ray_pool

    return ray_pool(choices.ray)


async def _work(fleet: Coordinator, workers: AbstractAsyncContextManager[Pool]) -> None:
    try:
        async with workers as pool:
            await fleet.run(pool)
    except ExceptionGroup as failures:
        # The first is the cause, and is what the user can act on.
        first: Exception = failures
        while isinstance(first, ExceptionGroup):
            first = first.exceptions[0]
        raise first from None
