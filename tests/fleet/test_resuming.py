"""Whatever is killed, no finished result is lost or made twice."""

import json
import os
import shutil
import signal
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from tests.support.agents import CLAUDE, call, wait_until
from tests.support.fleets import (
    BRIEFING,
    assert_nothing_lost_or_repeated,
    descendants,
    held_until,
    interrupted_midway,
    is_gone,
    is_held,
    is_reached,
    statuses,
    step_of,
    task,
    worker_of,
)
from warmline.errors import InputError
from warmline.fleet.results import Cost, Results
from warmline.lab.script import Fault

FIXTURE = Path(__file__).parents[1] / "fixtures" / "fleet-results-1.jsonl"


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_the_coordinator_is_killed(fleet, tmp_path, sent, code):
    interrupted_midway(fleet, release := tmp_path / "release")
    with fleet.started("--workers", "1") as coordinator:
        wait_until(lambda: is_held(fleet, release))
        assert "already running" in fleet.run().stderr
        left = descendants(coordinator.pid)
        coordinator.send_signal(sent)
        assert coordinator.wait() == code
        wait_until(lambda: all(map(is_gone, left)))
        assert "Traceback" not in coordinator.stderr.read()
    assert fleet.stored() == ["before"]
    assert list(fleet.home.glob("worktrees/*/*")) == []

    assert_nothing_lost_or_repeated(fleet, fleet.report())


def test_a_worker_is_killed(fleet, tmp_path):
    interrupted_midway(fleet, release := tmp_path / "release")
    with fleet.started("--workers", "1") as coordinator:
        wait_until(lambda: is_held(fleet, release))
        os.kill(worker_of(coordinator.pid, "held"), signal.SIGKILL)
        report, _ = coordinator.communicate()
    assert_nothing_lost_or_repeated(fleet, json.loads(report))


def test_the_worker_that_explores_the_briefing_is_killed(fleet):
    flags = fleet.brief(call("read", path="app.py"), Fault(stream="hang"))
    fleet.write("a", "b")
    with fleet.started(*flags) as coordinator:
        wait_until(lambda: len(fleet.exchanges) == 2)
        fleet.scripts[BRIEFING] = []
        (worktree,) = fleet.home.glob("worktrees/*/_prefix-*")
        os.kill(worker_of(coordinator.pid, worktree.name), signal.SIGKILL)
        assert coordinator.wait() == 0
    assert [step_of(each) for each in fleet.requests(BRIEFING)] == [0, 1, 1]
    assert fleet.prefix_writes(1024) == 1


def test_a_task_that_was_waiting_for_a_subagent_is_not_taken_for_finished(fleet):
    fleet.scripts["a"] = [call("agent", task="Do <task helper>.", background=True)]
    fleet.scripts["helper"] = [Fault(stream="hang")]
    fleet.write("a")
    with fleet.started():
        logs = "projects/*-fleet-*/sessions/*.jsonl"
        wait_until(lambda: any(b"Finished" in log.read_bytes() for log in fleet.home.glob(logs)))
    fleet.report()
    assert any(b"was lost when Warmline stopped" in each.body for each in fleet.exchanges)


def test_what_a_killed_worker_left_running_or_on_disk_is_cleared_by_any_later_task(fleet, tmp_path):
    release, beat = tmp_path / "release", tmp_path / "beat"
    server = call("shell", command=f"while sleep 0.05; do touch {beat}; done", background=True)
    fleet.scripts["held"] = [server, held_until(release)]
    fleet.write("held")
    with fleet.started() as coordinator:
        wait_until(lambda: is_reached(release) and beat.exists())
        worker = worker_of(coordinator.pid, "held")
        coordinator.send_signal(signal.SIGSTOP)
        os.kill(worker, signal.SIGKILL)
    assert list(fleet.home.glob("worktrees/*/held"))

    fleet.write(task("other", accept=f"rm {beat} && sleep 0.3 && test ! -e {beat}"))
    fleet.report("--name", "other")
    assert [*fleet.home.glob("worktrees/*/*"), *fleet.home.glob("projects/held-*")] == []


def test_a_task_that_keeps_killing_its_worker_is_given_up_and_costs_nothing_again(fleet, tmp_path):
    release = tmp_path / "release"
    wait = f"touch {release}.reached; test -e {release} || sleep 60"
    fleet.write(task("deadly", accept=wait), "other")
    with fleet.started("--workers", "1") as coordinator:
        for _ in range(3):
            wait_until(lambda: is_reached(release))
            worker = worker_of(coordinator.pid, "deadly")
            Path(f"{release}.reached").unlink()
            os.kill(worker, signal.SIGKILL)
        report = json.loads(coordinator.communicate()[0])
    assert statuses(report) == {"deadly": "unfinished", "other": "done"}
    release.touch()
    assert statuses(fleet.report())["deadly"] == "accepted"
    assert len(fleet.requests("deadly")) == 2
    assert fleet.git("show", "warmline/tasks/deadly:deadly.txt") == "deadly"


def test_a_crash_between_the_branch_and_its_row(fleet, monkeypatch):
    lock = fleet.repository / ".git/refs/heads/warmline/tasks/a.lock"
    lock.parent.mkdir(parents=True)
    lock.touch()
    fleet.write("a")
    assert statuses(fleet.report(code=1)) == {"a": "unfinished"}
    lock.unlink()
    (saved,) = fleet.home.glob("projects/*/work/*")
    tip = msgspec.msgpack.decode(saved.read_bytes())["tip"]
    fleet.git("branch", "warmline/tasks/a", tip)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2030-01-01T00:00:00Z")

    (row,) = fleet.report()["results"]

    assert (row["status"], row["commit"], len(fleet.requests("a"))) == ("done", tip, 2)


def test_an_outage_leaves_tasks_unfinished_and_does_not_use_up_the_queue(fleet):
    fleet.scripts["*"] = [Fault(402, "credit balance is too low")]
    fleet.write(*"abcdefg")
    report = fleet.report("--workers", "1", code=1)
    assert "out of credit" in report["stopped"]
    assert (fleet.stored(), fleet.requests("f")) == ([], [])
    fleet.scripts.clear()
    assert fleet.report("--workers", "1")["total"]["accepted"] == 7


def test_a_mistyped_model_can_be_corrected(fleet):
    fleet.scripts["a"] = [Fault(404, "no such model")]
    fleet.write("a")
    assert statuses(fleet.report(model=f"{CLAUDE}x", code=1)) == {"a": "unfinished"}
    fleet.scripts.clear()
    assert statuses(fleet.report()) == {"a": "done"}
    assert f"anthropic/{fleet.exchanges[-1].json['model']}" == CLAUDE


def test_a_fleet_keeps_its_commit_and_takes_no_other_task_for_a_finished_one(fleet):
    began = fleet.git("rev-parse", "HEAD")
    fleet.write("a")
    fleet.report()
    fleet.git("commit", "--allow-empty", "-m", "Later")
    sent = len(fleet.exchanges)
    for tasks, problem in [
        (["b", task("a", accept="true")], "line 2: a was begun with another"),
        (["b"], "These tasks are all new"),
    ]:
        fleet.write(*tasks)
        refused = fleet.run()
        assert (refused.returncode, len(fleet.exchanges)) == (2, sent)
        assert problem in refused.stderr
    fleet.write("a", "b")
    assert "HEAD has moved" in fleet.run().stderr
    assert fleet.git("rev-parse", "warmline/tasks/b^") == began


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copy(FIXTURE, tmp_path))


def test_results_of_format_1_always_open(stored):
    with closing(Results(stored)) as results:
        assert results.header.branches == "warmline/tasks/"
        assert {key: row.status for key, row in results.finished.items()} == {
            "good": "accepted",
            "bad": "rejected",
            "broken": "failed",
            "unchecked": "done",
        }
        assert results.begun.keys() - results.finished.keys() >= {"interrupted"}
        assert Cost.total(row.cost for row in results.finished.values()).calls == 6
    assert stored.read_bytes() == FIXTURE.read_bytes()


def test_a_row_that_a_crash_cut_short_is_dropped(stored):
    stored.write_bytes(FIXTURE.read_bytes() + b'{"type":"result","key":"inter')
    with closing(Results(stored)) as results:
        results.append(results.finished["good"])
    with closing(Results(stored)) as results:
        assert len(results.finished) == 4


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [(b'"format":1', b'"format":2', "newer Warmline"), (b'"begun"', b"begun", "line 2 is damaged")],
)
def test_newer_or_damaged_results_are_refused_untouched(stored, old, new, problem):
    stored.write_bytes(content := FIXTURE.read_bytes().replace(old, new, 1))
    with pytest.raises(InputError, match=problem):
        Results(stored)
    assert stored.read_bytes() == content
