"""Sessions and a fleet that the first release stored go on from the same request bytes."""

import os
import shutil
from types import SimpleNamespace

import pytest

from tests.support.agents import MODELS, call, extends
from tests.support.bench_fixtures import bench
from tests.support.fleets import Fleet, interrupted_midway, statuses, step_of
from tests.support.release_1 import STORED
from warmline.config.places import Home
from warmline.lab.script import Answer
from warmline.session.store import project_folder

__all__ = ["bench"]


def last_request(folder):
    return SimpleNamespace(body=(folder / "last-request.json").read_bytes())


@pytest.mark.parametrize("model", MODELS)
def test_a_stored_session_goes_on(bench, model):
    folder = STORED / model.partition("/")[0]
    (log,) = folder.glob("*.jsonl")
    sessions = project_folder(Home.find(os.environ), bench.workspace) / "sessions"
    sessions.mkdir(parents=True)
    shutil.copy(log, sessions)
    bench.lab.script = [call("read", path="app.py"), Answer("Done again.")]

    done = bench.run("--resume", log.stem, "Go on.", model=model)

    assert (done.returncode, done.stdout) == (0, "Done again.\n"), done.stderr
    first, second = bench.lab.exchanges
    assert extends(last_request(folder), first)
    assert extends(first, second)
    assert (sessions / log.name).read_bytes().startswith(log.read_bytes())


def test_a_stored_fleet_goes_on(bench, tmp_path):
    folder, fleet = STORED / "fleet", Fleet(bench)
    interrupted_midway(fleet, tmp_path / "release")
    shutil.copy(folder / "tasks.jsonl", fleet.file)
    fleet.git("fetch", "--update-head-ok", str(folder / "repository.bundle"), "+refs/*:refs/*")
    project = project_folder(Home.find(os.environ), bench.workspace)
    shutil.copytree(folder / "state", project.with_name(f"{project.name}-fleet-tasks"))

    report = fleet.report()

    assert statuses(report) == {"before": "done", "held": "accepted", "after": "done"}
    assert fleet.requests("before") == []
    assert [step_of(each) for each in fleet.requests("held")] == [2, 3]
    assert extends(last_request(folder), fleet.requests("held")[0])
    assert fleet.git("show", "warmline/tasks/held:draft.txt") == "second"
