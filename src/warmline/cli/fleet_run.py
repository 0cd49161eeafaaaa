"""Runs a fleet to its end, and turns how it ended into an exit code."""

import asyncio
import os
import signal
import sys
from contextlib import AbstractAsyncContextManager, ExitStack, closing, redirect_stdout
from pathlib import Path

import click
import msgspec

from warmline.cli.fleet_progress import FleetProgress
from warmline.cli.fleet_report import format_report
from warmline.fleet.coordinator.coordinator import Coordinator
from warmline.fleet.coordinator.orders import orders_for
from warmline.fleet.coordinator.plan import Choices, Plan
from warmline.fleet.coordinator.saved import load_resumable
from warmline.fleet.messages import Pool
from warmline.fleet.pools.local import local_pool
from warmline.fleet.results import Results


def run_fleet(choices: Choices, *, as_json: bool) -> None:
    progress = FleetProgress()
    plan = Plan(choices, Path.cwd(), os.environ, progress.warn)
    with ExitStack() as stack:
        results = stack.enter_context(closing(Results(plan.folder / "results.jsonl")))
        resumable = load_resumable(results, plan.settings.models)
        orders = asyncio.run(orders_for(plan, results, resumable, progress.warn))
        fleet = Coordinator(plan, results, resumable, orders, progress.warn, progress.finished)
        interrupted = False
        if fleet.pending:
            interrupted = asyncio.run(_run(fleet, _workers(choices.ray, stack), progress))
    report = fleet.report()
    click.echo(msgspec.json.encode(report) if as_json else format_report(report))
    for policy in plan.policies:
        rows = [row for row in report.results if row.policy == policy.name and row.steps]
        if policy.folds and rows and not any(row.folds for row in rows):
            progress.warn(
                f"The policy {policy.name} never folded, so its results say nothing about folds. "
                "Use longer tasks, and fold=auto: a task's cache seldom goes cold."
            )
    sys.exit(130 if interrupted else int(report.total.accepted < report.total.tasks))


def _workers(address: str | None, stack: ExitStack) -> AbstractAsyncContextManager[Pool]:
    if address is None:
        return local_pool()
    from warmline.fleet.pools.cluster import joined, ray_pool

    # Ray prints its news of dead workers to standard output, which is for the report alone.
    stack.enter_context(redirect_stdout(sys.stderr))
    stack.enter_context(joined(address))
    return ray_pool()


async def _run(
    fleet: Coordinator, workers: AbstractAsyncContextManager[Pool], progress: FleetProgress
) -> bool:
    """Run the fleet. Returns True if it was interrupted."""
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    try:
        async with progress.showing(fleet), workers as pool:
            await fleet.run(pool)
    except asyncio.CancelledError:
        return True
    except ExceptionGroup as failures:
        # The first is the cause, and is what the user can act on.
        first: Exception = failures
        while isinstance(first, ExceptionGroup):
            first = first.exceptions[0]
        raise first from None
    return False
