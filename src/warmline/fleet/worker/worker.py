"""The task function: one order, from an empty folder to its outcome. It runs on any machine."""

import os
from functools import partial
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec.structs import replace

from warmline.agent.agent import Agent
from warmline.agent.factory import open_agent
from warmline.agent.options import Options, Services
from warmline.errors import InputError, WarmlineError
from warmline.fleet.messages import Ask, Order, OrderOutcome
from warmline.fleet.tasks import Task
from warmline.fleet.worker.cleanup import end_jobs
from warmline.fleet.worker.coordinator_client import CoordinatorClient, FleetLimitError
from warmline.fleet.worker.forks import restore_log, take_turn
from warmline.fleet.worker.shared_prefix import REFUSALS_OF_ALL, make_prefix, send_pings
from warmline.fleet.worker.worktree import Worktree
from warmline.git import without_location
from warmline.session.log import LogWriteError
from warmline.wire.failures import ProviderError

_FAILURES = {"refused": "The model declined.", "cut_off": "The reply hit the output limit."}
_HIT_ALL = (*REFUSALS_OF_ALL, "unreachable")
# Enough for a test runner's summary. The log has the model's words in full.
_MOST_CHARACTERS = 2000


class _Versioned(msgspec.Struct):
    version: str


async def work(encoded: bytes, ask: Ask) -> bytes:
    try:
        theirs, own = msgspec.msgpack.decode(encoded, type=_Versioned).version, version("warmline")
        if theirs != own:
            raise InputError(f"A worker has Warmline {own}, not {theirs}. Install the same on all.")
        outcome = await _carry_out(msgspec.msgpack.decode(encoded, type=Order), ask)
    except (WarmlineError, OSError) as error:
        bad_input = isinstance(error, InputError)
        hits_all = bad_input or (isinstance(error, ProviderError) and error.kind in _HIT_ALL)
        outcome = OrderOutcome("unfinished", "", str(error), hits_all, bad_input)
    return msgspec.msgpack.encode(outcome)


async def _carry_out(order: Order, ask: Ask) -> OrderOutcome:
    source = order.source
    environ = without_location(os.environ) | source.identity
    # With it, a command could start processes on the cluster, outside the sandbox.
    environ.pop("RAY_AUTH_TOKEN", None)
    worktree = Worktree(order, environ)
    coordinator = CoordinatorClient(ask, worktree)
    start = await coordinator.begin()
    async with worktree.made(start.work, coordinator.fetch_commit):
        if start.log:
            log = restore_log(start, order, worktree)
            if not start.forks:
                coordinator.note_restored(log)
        options = Options(
            workspace=worktree.path,
            continue_latest=bool(start.log),
            model=order.prefix.model,
            effort=order.prefix.effort,
            context=None if start.log else order.prefix.context,
            base_url=order.base_url,
            role=order.task.role if order.task else "explore",
            approve_all=order.approve_all,
        )
        services = Services(
            settings=order.settings,
            environ=environ,
            gate=partial(coordinator.gate, priced=order.counts_dollars),
            protected=[Path(name) for name in (source.checkout, source.git_folder) if name],
        )
        async with open_agent(options, coordinator.listen, services) as agent:
            if order.task is None:
                async with coordinator.saving():
                    await make_prefix(agent, order)
                await send_pings(agent, coordinator)
                return OrderOutcome("done")
            if start.forks:
                agent.prefix.join(order.key_suffix)
            async with coordinator.saving():
                outcome = await _attempt(agent, order.task)
            await end_jobs(worktree.project_folder)
            # Before the acceptance command, so that what it leaves behind stays off the branch.
            await coordinator.save(with_files=True)
            if outcome.status == "done" and order.task.accept:
                return await _judge(agent, order.task, outcome)
            return outcome


async def _attempt(agent: Agent, task: Task) -> OrderOutcome:
    """Raises what is no fault of the task's, so that the next run goes on with it."""
    try:
        reason = _FAILURES.get(await take_turn(agent, task.prompt), "")
    except (FleetLimitError, InputError, LogWriteError):
        raise
    except WarmlineError as error:
        if isinstance(error, ProviderError) and (error.retryable or error.kind in _HIT_ALL):
            raise
        reason = str(error)
    return OrderOutcome("failed" if reason else "done", agent.last_words[:_MOST_CHARACTERS], reason)


async def _judge(agent: Agent, task: Task, outcome: OrderOutcome) -> OrderOutcome:
    """Run the task's acceptance command."""
    assert task.accept
    verdict = await agent.run_check(task.accept, task.accept_timeout)
    if not verdict.is_error:
        return replace(outcome, status="accepted")
    return replace(outcome, status="rejected", reason=verdict.text[-_MOST_CHARACTERS:])
