"""Runs a plan: make each shared prefix, hand out the tasks, and record each result once."""

import asyncio
from collections import deque
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from warmline.cache.rules import rules_for
from warmline.errors import InputError, WarmlineError
from warmline.fleet.coordinator.gate import Gate
from warmline.fleet.coordinator.orders import Orders
from warmline.fleet.coordinator.plan import Plan, Trial
from warmline.fleet.coordinator.prefix_warmer import Entry, PrefixWarmer, keys_needed
from warmline.fleet.coordinator.report import Report, make_report
from warmline.fleet.coordinator.saved import SavedWork
from warmline.fleet.coordinator.worker_handler import FleetServices, WorkerHandler
from warmline.fleet.messages import OrderOutcome, Pool, Prefix, WorkerLostError
from warmline.fleet.results import PREFIX_KEY, Cost, Results, TaskResult

# So many tasks in a row that a bad key or an outage stopped are no coincidence.
_MOST_OUTAGES_IN_A_ROW = 5


class Coordinator:
    def __init__(
        self,
        plan: Plan,
        results: Results,
        resumable: dict[str, SavedWork],
        orders: Orders,
        warn: Callable[[str], None],
        on_result: Callable[[TaskResult], None],
    ) -> None:
        self.plan = plan
        self.results = results
        self.warn = warn
        self.pending = [trial for trial in plan.trials if trial.key not in results.finished]
        self.at_work: dict[str, WorkerHandler] = {}
        self._orders = orders
        self._on_result = on_result
        self._saved = resumable
        spent = sum(result.cost.dollars or 0 for result in results.finished.values())
        spent += sum(saved.spent for saved in self._saved.values())
        self.gate = Gate(plan.choices.max_dollars, spent)
        self._services = FleetServices(self.gate, results, self._packed_commit, warn)
        self._warmers: dict[Prefix, PrefixWarmer] = {}
        self._queue: deque[tuple[Trial, Entry]] = deque()
        self._unfinished: dict[str, TaskResult] = {}
        self._outages = 0
        self._stopped: str | None = None
        self._pack: asyncio.Task[bytes] | None = None

    async def run(self, pool: Pool) -> None:
        """What stops the whole fleet is raised in an `ExceptionGroup`."""
        for prefix in dict.fromkeys(trial.prefix for trial in self.pending):
            self._warmers[prefix] = self._new_warmer(prefix)
        self._queue += [
            (trial, self._warmers[trial.prefix].enqueue(trial.key)) for trial in self.pending
        ]
        async with asyncio.TaskGroup() as group:
            for prefix in self._warmers:
                group.create_task(self._hold_prefix(pool, prefix))
            for warmer in self._warmers.values():
                await warmer.ready.wait()
            workers = min(self.plan.choices.workers, len(self._queue))
            await asyncio.wait([group.create_task(self._drain(pool)) for _ in range(workers)])
            for warmer in self._warmers.values():
                warmer.close()

    def report(self) -> Report:
        ended = self._unfinished | self.results.finished
        never_ran = OrderOutcome("unfinished")
        rows = [
            ended.get(trial.key) or self._result(trial, never_ran) for trial in self.plan.trials
        ]
        shared = (saved.cost for key, saved in self._saved.items() if key.startswith(PREFIX_KEY))
        stopped = self.gate.refusal or self._stopped
        return make_report(self.plan.name, self.results, rows, Cost.total(shared), stopped)

    def saved(self, key: str) -> SavedWork:
        return self._saved.setdefault(key, SavedWork(self.plan.folder, self.plan.settings.models))

    def _packed_commit(self) -> "asyncio.Task[bytes]":
        commit = self._orders.source.commit
        self._pack = self._pack or asyncio.create_task(self.plan.repository.pack(commit))
        return self._pack

    def _new_warmer(self, prefix: Prefix) -> PrefixWarmer:
        choices, settings = self.plan.choices, self.plan.settings
        rules = rules_for(prefix.model, settings.models)
        keys = choices.cache_keys or keys_needed(rules, min(choices.workers, len(self.pending)))
        return PrefixWarmer(
            prefix.model,
            rules,
            keys if rules.cache_key_field else 1,
            warms=choices.warm,
            keeps=settings.role("headless", "headless").keepalive == "auto",
            cap=settings.limits.keepalive_dollars,
        )

    async def _hold_prefix(self, pool: Pool, prefix: Prefix) -> None:
        """Have a worker build the prefix, and then ping it until no task is queued."""
        order, warmer = self._orders.for_prefix(prefix), self._warmers[prefix]
        handler = WorkerHandler(self._services, order, self.saved(order.key), "", warmer)
        outcome = await self._dispatch(pool, handler)
        if outcome.status == "done" or self.gate.refusal:
            warmer.ready.set()
        elif warmer.ready.is_set():
            self.warn(f"The shared prefix is no longer kept warm: {outcome.reason}")
        else:
            raise (InputError if outcome.bad_input else WarmlineError)(outcome.reason)

    async def _drain(self, pool: Pool) -> None:
        while self._queue and not (self.gate.refusal or self._stopped):
            trial, entry = self._queue.popleft()
            outcome = await self._dispatch(pool, self._task_handler(trial, entry))
            self._warmers[trial.prefix].dequeue(trial.key)
            self._outages = self._outages + 1 if outcome.hits_all else 0
            if self._outages >= _MOST_OUTAGES_IN_A_ROW:
                self._stopped = f"Stopped, since task after task could not run: {outcome.reason}"
            self._on_result(await self._record(trial, outcome))

    def _task_handler(self, trial: Trial, entry: Entry) -> WorkerHandler:
        order = self._orders.for_trial(trial, entry.key_suffix)
        parent = self.saved(self._orders.for_prefix(trial.prefix).key)
        gated = entry if self.plan.choices.warm else None
        saved, warmer = self.saved(order.key), self._warmers[trial.prefix]
        return WorkerHandler(self._services, order, saved, trial.digest, warmer, parent, gated)

    async def _dispatch(self, pool: Pool, handler: WorkerHandler) -> OrderOutcome:
        self.at_work[handler.order.key] = handler
        try:
            encoded = await pool.run(msgspec.msgpack.encode(handler.order), handler.answer)
            return msgspec.msgpack.decode(encoded, type=OrderOutcome)
        except WorkerLostError as error:
            return OrderOutcome("unfinished", reason=str(error))
        finally:
            handler.disconnect()
            del self.at_work[handler.order.key]

    async def _record(self, trial: Trial, outcome: OrderOutcome) -> TaskResult:
        """Write the branch, then the row. A crash between them costs only the acceptance run."""
        result, saved = self._result(trial, outcome), self.saved(trial.key)
        if outcome.status != "unfinished" and (work := saved.work):
            branch = self._orders.branch(trial)
            try:
                await self.plan.repository.add_branch(branch, work)
            except WarmlineError as error:
                result = replace(result, status="unfinished", reason=str(error))
            else:
                result = replace(result, branch=branch, commit=work.tip)
        if result.status == "unfinished":
            self._unfinished[trial.key] = result
        else:
            self.results.append(result)
            self._saved.pop(trial.key).drop_work()
        return result

    def _result(self, trial: Trial, outcome: OrderOutcome) -> TaskResult:
        saved = self.saved(trial.key)
        folds = saved.folds
        return TaskResult(
            key=trial.key,
            id=trial.task.id,
            role=trial.task.role,
            policy=trial.policy.name,
            status=outcome.status,
            reason=outcome.reason,
            text=outcome.text,
            session=saved.session,
            cost=saved.cost,
            steps=saved.steps,
            folds=folds.count,
            restores=folds.restores,
        )
