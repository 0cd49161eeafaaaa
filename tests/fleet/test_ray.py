"""The same fleet on a two-node Ray cluster."""

import json
import os
import signal
import socket

import pytest

from tests.support.agents import call, wait_until
from tests.support.fleets import (
    assert_nothing_lost_or_repeated,
    fifty_tasks,
    held_until,
    interrupted_midway,
    is_held,
    is_reached,
    statuses,
    step_of,
    task,
    worker_of,
)
from tests.support.ray_cluster import RAY_ENVIRON, ray_cluster

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster() as started:
        yield started


@pytest.fixture
def nodes(cluster):
    return cluster[1]


@pytest.fixture
def on_ray(cluster, fleet, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    for name, value in RAY_ENVIRON.items():
        monkeypatch.setenv(name, value)
    # Despite its name, this keeps the coordinator to loopback on Linux too.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    return "--ray", cluster[0]


def node_with(nodes, name):
    return next(node for node in nodes if list(node.home.glob(f"worktrees/*/{name}/.git")))


def test_fifty_tasks_write_the_prefix_once_and_many_times_without_warming(fleet, on_ray, nodes):
    assert fifty_tasks(fleet, *on_ray) == 1
    for node in nodes:
        assert (node.home / "commits" / fleet.git("rev-parse", "HEAD")).exists()
    assert fifty_tasks(fleet, *on_ray, "--no-warm", "--name", "control") == 6


def test_workers_get_the_commit_and_the_briefing_but_not_the_coordinators_disk(fleet, on_ray):
    fleet.git("commit", "--allow-empty", "-m", "Second")
    flags = fleet.brief(call("read", path="app.py"))
    fleet.scripts["*"] = [call("edit", path="app.py", old="value_7 = 7", new="value_7 = 8")]
    alone = f"! grep {fleet.repository} .git/objects/info/alternates && ! git log | grep Start"
    fleet.write(task("a", accept=alone), task("b", accept="! printenv RAY_AUTH_TOKEN"))
    assert statuses(fleet.report(*on_ray, *flags)) == {"a": "accepted", "b": "accepted"}
    assert fleet.git("diff", "--numstat", "main", "warmline/tasks/b") == "1\t1\tapp.py"
    assert fleet.prefix_writes(1024) == 1


def test_the_coordinator_is_killed(fleet, on_ray, tmp_path):
    interrupted_midway(fleet, release := tmp_path / "release")
    with fleet.started(*on_ray, "--workers", "1"):
        wait_until(lambda: is_held(fleet, release))
    assert fleet.stored() == ["before"]
    assert_nothing_lost_or_repeated(fleet, fleet.report(*on_ray))


def test_a_worker_is_killed_in_mid_task(fleet, on_ray, nodes, tmp_path):
    interrupted_midway(fleet, release := tmp_path / "release")
    with fleet.started(*on_ray, "--workers", "1") as coordinator:
        wait_until(lambda: is_held(fleet, release))
        node = node_with(nodes, "held")
        os.kill(worker_of(node.process.pid, "held"), signal.SIGKILL)
        report, _ = coordinator.communicate()
    assert_nothing_lost_or_repeated(fleet, json.loads(report))


def test_a_cluster_that_is_not_there_is_named_at_once(fleet):
    fleet.write("a")
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistening.getsockname()[1]}"
        done = fleet.run("--ray", address)
    assert done.returncode == 2
    assert f"Cannot join a Ray cluster at {address}" in done.stderr


def test_a_node_goes_down_and_its_tasks_go_on_at_the_other(fleet, on_ray, nodes, tmp_path):
    """Last, since it leaves one node."""
    names = "abcd"
    for name in names:
        fleet.scripts[name] = [call("write", path=name, content=name), held_until(tmp_path / name)]
    fleet.write(*(task(name, accept=f"test -f {name}") for name in names))
    with fleet.started(*on_ray) as coordinator:
        wait_until(lambda: all(is_reached(tmp_path / name) for name in names))
        assert list(nodes[1].home.glob("worktrees/*/[a-d]"))
        nodes[1].kill()
        for name in names:
            (tmp_path / name).touch()
        report, errors = coordinator.communicate()
    assert coordinator.returncode == 0, errors
    assert statuses(json.loads(report)) == dict.fromkeys(names, "accepted")
    assert sorted(fleet.stored()) == list(names)
    assert all([step_of(each) for each in fleet.requests(name)] == [0, 1, 2] for name in names)


def test_workers_import_nothing_from_the_repository(fleet, on_ray, tmp_path):
    marker = tmp_path / "imported"
    (fleet.repository / "msgspec.py").write_text(f"open({str(marker)!r}, 'w')\n")
    fleet.write("a")
    done = fleet.run("--json", *on_ray)
    assert not marker.exists()
    assert statuses(json.loads(done.stdout)).keys() == {"a"}
    assert done.returncode == 0
