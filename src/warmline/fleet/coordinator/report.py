"""What a fleet achieved and what it cost: by role and policy, and policy against policy."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from warmline.fleet.results import FORMAT, Cost, Results, Status, TaskResult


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


class Comparison(Struct, frozen=True):
    """A policy against the first, on the tasks that have finished under both."""

    first: Tally
    other: Tally
    only_first: list[str]
    only_other: list[str]
    """The ids of the tasks that were accepted under just one of them."""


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
    return Tally(
        role=role,
        policy=policy,
        tasks=len(rows),
        statuses=dict(Counter(row.status for row in rows)),
        accepted=accepted,
        cost=cost,
        dollars_per_accepted=each,
    )


def _compare(rows: Sequence[TaskResult], first: str, other: str) -> Comparison:
    finished = {(row.id, row.policy): row for row in rows if row.status != "unfinished"}
    pairs = [
        (row, finished[row.id, other])
        for row in finished.values()
        if row.policy == first and (row.id, other) in finished
    ]
    return Comparison(
        _tally([ours for ours, _ in pairs], None, first),
        _tally([theirs for _, theirs in pairs], None, other),
        [ours.id for ours, theirs in pairs if ours.succeeded and not theirs.succeeded],
        [ours.id for ours, theirs in pairs if theirs.succeeded and not ours.succeeded],
    )
