"""Records `tests/fixtures/release-1`: sessions and a fleet, as 4862b5e stored them.

It documents how the fixture was made. Run on any other commit, it would record another release:
`pytest tests/support/release_1.py --basetemp /tmp/example`
"""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.agents import MODELS, call, wait_until
from tests.support.bench_fixtures import bench
from tests.support.fleets import Fleet, descendants, interrupted_midway, is_gone, is_held
from warmline.lab.script import Answer

__all__ = ["bench"]

STORED = Path(__file__).parents[1] / "fixtures" / "release-1"


@pytest.mark.parametrize("model", MODELS)
def test_record_a_session(bench, model):
    (bench.workspace / "long.txt").write_text("".join(f"Line {n} of many.\n" for n in range(60)))
    bench.lab.script = [
        Answer("Looking.", call("read", path="long.txt").calls, reasoning="Read it first."),
        call("read", path="long.txt"),
        call("edit", path="long.txt", old="Line 7 of", new="Line seven of"),
        call("read", path="long.txt"),
        call("grep", pattern="Line 5"),
        call("shell", command="printf '\\033[31mred\\033[0m\\n'; exit 1"),
        call("use", name="todo", arguments={"items": [{"text": "Finish"}]}),
        Answer("Done."),
    ]
    assert bench.run("--yes", "Spell out the seven.", model=model).returncode == 0
    (log,) = Path(os.environ["WARMLINE_HOME"]).glob("projects/*/sessions/*.jsonl")
    folder = STORED / model.partition("/")[0]
    folder.mkdir(parents=True)
    shutil.copy(log, folder)
    (folder / "last-request.json").write_bytes(bench.last.body)


def test_record_a_fleet_that_was_killed_midway(bench, tmp_path):
    fleet, release = Fleet(bench), tmp_path / "release"
    interrupted_midway(fleet, release)
    with fleet.started("--workers", "1") as coordinator:
        wait_until(lambda: is_held(fleet, release))
        left = descendants(coordinator.pid)
        coordinator.kill()
        wait_until(lambda: all(map(is_gone, left)))
    (state,) = fleet.home.glob("projects/*-fleet-tasks")
    shutil.copytree(state, STORED / "fleet" / "state")
    shutil.copy(fleet.file, STORED / "fleet")
    fleet.git("bundle", "create", str(STORED / "fleet" / "repository.bundle"), "--all")
    (STORED / "fleet" / "last-request.json").write_bytes(fleet.requests("held")[-1].body)
