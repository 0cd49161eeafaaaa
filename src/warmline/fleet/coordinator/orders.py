"""Turns a plan into orders for workers, on the commit that the fleet began on."""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from importlib.metadata import version

import msgspec
from msgspec.structs import replace

from warmline.agent.model.lifetimes import longest_ttl
from warmline.cache.rules import rules_for
from warmline.errors import InputError
from warmline.fleet.coordinator.plan import Plan, Trial
from warmline.fleet.messages import Order, Prefix, Source
from warmline.fleet.results import FORMAT, PREFIX_KEY, Begun, Header, Results
from warmline.wire.prompt import digest


class Orders:
    def __init__(self, plan: Plan, source: Source, branches: str) -> None:
        self.source = source
        self.for_prefix = cache(self._for_prefix)
        self._plan = plan
        self._branches = branches

    def branch(self, trial: Trial) -> str:
        return self._branches + trial.key

    def for_trial(self, trial: Trial, key_suffix: str) -> Order:
        return replace(
            self.for_prefix(trial.prefix),
            key=trial.key,
            branch=self.branch(trial),
            settings=trial.policy.applied_to(self._plan.settings),
            task=trial.task,
            key_suffix=key_suffix,
        )

    def _for_prefix(self, prefix: Prefix) -> Order:
        plan, settings = self._plan, self._plan.settings
        forks = (trial for trial in plan.trials if trial.prefix == prefix)
        wishes = {(trial.task.role, trial.policy.of_roles.get("ttl")) for trial in forks}
        lifetimes = {(role, ttl or settings.role(role, "headless").ttl) for role, ttl in wishes}
        # No fork can outlast its prefix, so a later run that asks for longer needs a new one.
        longest = longest_ttl(rules_for(prefix.model, settings.models), (t for _, t in lifetimes))
        return Order(
            version=version("warmline"),
            fleet=plan.folder.name,
            key=PREFIX_KEY + digest(msgspec.json.encode([self.source.commit, prefix, longest])),
            branch="briefing",
            source=self.source,
            settings=settings,
            base_url=plan.choices.base_url,
            approve_all=plan.choices.approve_all,
            counts_dollars=plan.choices.max_dollars is not None,
            prefix=prefix,
            lifetimes=frozenset(lifetimes),
        )


async def orders_for(
    plan: Plan, results: Results, resumable: Collection[str], warn: Callable[[str], None]
) -> Orders:
    """Build the orders. A fleet keeps its commit once a task has had an answer or has ended."""
    bound = {
        key: begun
        for key, begun in results.begun.items()
        if (key in resumable or key in results.finished) and not key.startswith(PREFIX_KEY)
    }
    repository, header = plan.repository, results.header
    head = await repository.head()
    if header and bound:
        _check_unchanged(plan, bound)
        if head != header.commit:
            _check_moved_head(plan, results, header, warn)
    else:
        header = Header(FORMAT, head, await repository.unused_branches(plan.name))
        if header != results.header:
            results.append(header)
        if await repository.has_changes():
            warn(f"Tasks start from {head[:10]}, without your uncommitted changes.")
    source = await repository.source(header.commit, local=plan.choices.ray is None)
    return Orders(plan, source, header.branches)


def _check_unchanged(plan: Plan, bound: Mapping[str, Begun]) -> None:
    for trial in plan.trials:
        if (begun := bound.get(trial.key)) and begun.digest != trial.digest:
            raise InputError(
                f"{plan.choices.tasks_file}, line {trial.line}: {trial.key} was begun with another "
                "prompt, role, acceptance command, model, policy or briefing. Put that back, "
                "give the task a new id, or start another fleet with --name."
            )


def _check_moved_head(
    plan: Plan, results: Results, header: Header, warn: Callable[[str], None]
) -> None:
    moved = f"The fleet {plan.name!r} began on {header.commit[:10]}, and HEAD has moved"
    if not any(trial.key in results.begun for trial in plan.trials):
        raise InputError(f"{moved}. These tasks are all new: start another fleet with --name.")
    if any(trial.key not in results.finished for trial in plan.trials):
        warn(f"{moved}. Its tasks still start from there.")
