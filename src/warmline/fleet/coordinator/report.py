"""What a fleet achieved and what it cost: by role and policy, and policy against policy."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

from msgspec import Struct

from warmline.fleet.coordinator.intervals import Estimate, bootstrapped, share_gained
from warmline.fleet.results import FORMAT, Cost, Results, Status, TaskResult

_Pairs: TypeAlias = Sequence[tuple[TaskResult, TaskResult]]
"""Each task's result under the first policy, and under the other."""


class Tally(Struct, frozen=True, kw_only=True):
    role: str | None = None
    policy: str | None = None
    tasks: int
    statuses: dict[Status, int]
    accepted: int
    """With those that had no acceptance command, and ended well."""
    cost: Cost
    dollars_per_accepted: float | None
    """What was spent on all the tasks, over the accepted ones."""
    steps: int | None
    folds: int
    restores: int


class Comparison(Struct, frozen=True):
    """A policy against the first, on the tasks that have finished under both."""

    first: Tally
    other: Tally
    only_first: list[str]
    only_other: list[str]
    """The ids of the tasks that were accepted under just one of them."""
    accepted_change: Estimate | None
    """The other's share of accepted tasks, less the first's."""
    cost_ratio: Estimate | None
    """The other's dollars per accepted task, over the first's."""
    steps_ratio: Estimate | None
    restores_change: Estimate | None
    """The other's restores a task, less the first's."""


class Report(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    commit: str
    branches: str
    folder: str
    results: list[TaskResult]
    groups: list[Tally]
    comparisons: list[Comparison]
    shared: Cost
    """The briefing and the pings. Only `total` includes it."""
    total: Tally
    stopped: str | None


def make_report(
    name: str, stored: Results, rows: list[TaskResult], shared: Cost, stopped: str | None
) -> Report:
    assert stored.header
    groups: dict[tuple[str, str], list[TaskResult]] = {}
    for row in rows:
        groups.setdefault((row.role, row.policy), []).append(row)
    first, *others = dict.fromkeys(row.policy for row in rows)
    return Report(
        name=name,
        commit=stored.header.commit,
        branches=stored.header.branches,
        folder=str(stored.path.parent),
        results=rows,
        groups=[_tally(members, role, policy) for (role, policy), members in groups.items()],
        comparisons=[_compare(rows, first, other) for other in others],
        shared=shared,
        total=_tally(rows, None, None, shared),
        stopped=stopped,
    )


def _tally(rows: Sequence[TaskResult], role: str | None, policy: str | None, *more: Cost) -> Tally:
    cost = Cost.total([*(row.cost for row in rows), *more])
    accepted = sum(row.succeeded for row in rows)
    each = cost.dollars / accepted if accepted and cost.dollars is not None else None
    steps = [row.steps for row in rows]
    return Tally(
        role=role,
        policy=policy,
        tasks=len(rows),
        statuses=dict(Counter(row.status for row in rows)),
        accepted=accepted,
        cost=cost,
        dollars_per_accepted=each,
        steps=None if None in steps else sum(filter(None, steps)),
        folds=sum(row.folds for row in rows),
        restores=sum(row.restores for row in rows),
    )


def _compare(rows: Sequence[TaskResult], first: str, other: str) -> Comparison:
    finished = {(row.id, row.policy): row for row in rows if row.status != "unfinished"}
    pairs = [
        (row, finished[row.id, other])
        for row in finished.values()
        if row.policy == first and (row.id, other) in finished
    ]
    lost = [ours.id for ours, theirs in pairs if ours.succeeded and not theirs.succeeded]
    gained = [ours.id for ours, theirs in pairs if theirs.succeeded and not ours.succeeded]
    more_restores = [(theirs.restores - ours.restores,) for ours, theirs in pairs]
    return Comparison(
        first=_tally([ours for ours, _ in pairs], None, first),
        other=_tally([theirs for _, theirs in pairs], None, other),
        only_first=lost,
        only_other=gained,
        accepted_change=share_gained(len(gained), len(lost), len(pairs)),
        cost_ratio=_cost_ratio(pairs),
        steps_ratio=_steps_ratio(pairs),
        restores_change=bootstrapped(more_restores, lambda more: more / len(pairs)),
    )


def _cost_ratio(pairs: _Pairs) -> Estimate | None:
    def ratio(our_cost: float, our_passes: int, their_cost: float, their_passes: int) -> float:
        return (their_cost / their_passes) / (our_cost / our_passes)

    tasks = []
    for ours, theirs in pairs:
        if ours.cost.dollars is None or theirs.cost.dollars is None:
            return None
        tasks.append((ours.cost.dollars, ours.succeeded, theirs.cost.dollars, theirs.succeeded))
    return bootstrapped(tasks, ratio)


def _steps_ratio(pairs: _Pairs) -> Estimate | None:
    tasks = []
    for ours, theirs in pairs:
        if ours.steps is None or theirs.steps is None:
            return None
        tasks.append((ours.steps, theirs.steps))
    return bootstrapped(tasks, lambda ours, theirs: theirs / ours)
