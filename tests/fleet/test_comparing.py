"""Two policies on the same tasks: what the fold does to them, and how sure the report is."""

import random
import re
from contextlib import closing

import pytest

from tests.support.agents import CLAUDE, call
from tests.support.fleets import task
from warmline.cli.fleet_report import format_report
from warmline.fleet.coordinator.intervals import bootstrapped, share_gained
from warmline.fleet.coordinator.report import make_report
from warmline.fleet.results import Cost, Header, Results, TaskResult
from warmline.lab.script import Answer

PARTS = 12
POLICIES = ("--policy", "whole:fold=off", "--policy", "folded:fold=auto")


def copies_from_the_first_part(exchange):
    """Prints long parts, and then needs a line of the first."""
    body = exchange.body.decode()
    if "Wrote it." in body:
        return Answer("Done.")
    if (printed := body.count("Printing a part.")) < PARTS:
        printing = call("shell", command=f"seq -f 'part {printed} line %g' 1500")
        return Answer("Printing a part.", printing.calls)
    if "part 0 line 777" in body:
        return Answer("Wrote it.", call("write", path="copy", content="part 0 line 777").calls)
    return call("use", name="recall", arguments={"handle": int(re.search(r"\[#(\d+)\]", body)[1])})


def test_a_policy_folds_and_its_steps_and_restores_are_counted(fleet):
    # Dear reads make a fold pay within a few steps.
    fleet.bench.settings(f'models."{CLAUDE}".prices = {{ input = 2, output = 10, cache_read = 1 }}')
    fleet.scripts["*"] = copies_from_the_first_part
    fleet.write(task("long", accept="grep 777 copy"))

    report = fleet.report(*POLICIES)

    whole, folded = report["results"]
    assert (whole["steps"], whole["folds"], whole["restores"]) == (PARTS + 2, 0, 0)
    assert (folded["steps"], folded["folds"] > 0, folded["restores"]) == (PARTS + 3, True, 1)
    assert report["total"]["steps"] == len(fleet.requests("long"))
    (comparison,) = report["comparisons"]
    assert comparison["steps_ratio"] == {"value": (PARTS + 3) / (PARTS + 2), "interval": None}
    assert comparison["restores_change"]["value"] == 1
    again = fleet.run(*POLICIES)
    assert re.search(r"restores a task +0\.0 +1\.0 +\+1\.0 +-\n", again.stdout)
    assert "An interval takes at least 10 tasks." in again.stdout
    assert "never folded" not in again.stderr


def test_tasks_too_short_to_fold_are_not_taken_for_evidence(fleet):
    fleet.write("short")
    assert "The policy folded never folded" in fleet.run(*POLICIES).stderr


@pytest.fixture
def compared(tmp_path):
    """Takes each task's fields under the policies `a` and `b`."""

    def report(pairs):
        rows = [
            TaskResult(key=f"{n}@{policy}", id=str(n), role="headless", policy=policy, **fields)
            for n, pair in enumerate(pairs)
            for policy, fields in zip("ab", pair, strict=True)
        ]
        with closing(Results(tmp_path / "results.jsonl")) as stored:
            stored.append(Header(1, "0" * 40, "warmline/"))
            return make_report("trial", stored, rows, Cost(), None)

    return report


def ended(dollars, steps=10, status="accepted"):
    return {"status": status, "cost": Cost(1, dollars=dollars), "steps": steps}


def test_pairing_finds_a_small_saving_among_tasks_of_very_different_sizes(compared):
    shares = [0.88, 0.92] * 6
    report = compared([(ended(2**n), ended(2**n * share)) for n, share in enumerate(shares)])

    low, high = report.comparisons[0].cost_ratio.interval
    assert 0.88 <= low < high <= 0.92
    assert re.search(r"accepted +100% +100% +\+0% +-20% to \+20%\n", format_report(report))


def test_a_rejected_task_is_paid_for_by_the_accepted_ones(compared):
    statuses = ["accepted", "rejected"] * 10
    report = compared([(ended(1), ended(0.75, status=status)) for status in statuses])

    (comparison,) = report.comparisons
    assert (comparison.cost_ratio.value, comparison.accepted_change.value) == (1.5, -0.5)
    assert comparison.accepted_change.interval[1] < 0


def test_what_is_unknown_gets_no_figure(compared):
    """The first release stored no steps, and a model may be unpriced."""
    report = compared([(ended(None, steps=None), ended(1))] * 10)

    (comparison,) = report.comparisons
    assert comparison.cost_ratio is comparison.steps_ratio is comparison.first.steps is None
    assert re.search(r"steps a task +- +10\.0 +- +-\n", format_report(report))


def test_one_accepted_task_in_ten_bounds_no_cost(compared):
    statuses = ["accepted"] + ["rejected"] * 9
    report = compared([(ended(1), ended(1, status=status)) for status in statuses])
    ratio = report.comparisons[0].cost_ratio
    assert (ratio.value, ratio.interval) == (10, None)


def test_the_intervals_hold_the_truth_about_as_often_as_they_say():
    generator, tasks, trials = random.Random(1), 30, 60
    ratios = shares = 0
    for _ in range(trials):
        sizes = [generator.uniform(10, 100) for _ in range(tasks)]
        pairs = [(size, size * generator.uniform(0.5, 1.1)) for size in sizes]
        low, high = bootstrapped(pairs, lambda ours, theirs: theirs / ours).interval
        ratios += low <= 0.8 <= high
        changes = generator.choices([1, -1, 0], [0.05, 0.15, 0.8], k=tasks)
        low, high = share_gained(changes.count(1), changes.count(-1), tasks).interval
        shares += low <= -0.1 <= high
    assert min(ratios, shares) >= 0.88 * trials
