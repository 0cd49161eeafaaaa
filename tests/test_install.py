"""The package as users get it: installed outside the checkout, with no development tools."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agents import MODELS, breaks
from tests.support.bench_fixtures import bench
from warmline.lab import demo
from warmline.lab.script import Answer

__all__ = ["bench"]
pytestmark = pytest.mark.install
CHECKOUT = Path(__file__).parents[1]


@pytest.fixture(scope="module", params=["wheel", "git URL"])
def installed(request, tmp_path_factory):
    """Module scope, so that it runs with the developer's own package index and cache."""
    folder = tmp_path_factory.mktemp("install")

    def uv(*arguments):
        subprocess.run([os.environ.get("UV", "uv"), "-q", *arguments], cwd=folder, check=True)

    uv("venv", "--python", sys.executable, "env")
    if request.param == "wheel":
        uv("build", "--wheel", "--out-dir", folder, CHECKOUT)
    source = next(folder.glob("*.whl"), f"git+{CHECKOUT.as_uri()}")
    uv("pip", "install", "--python", "env", source)
    return folder / "env" / "bin" / "warmline"


@pytest.mark.parametrize("model", MODELS)
def test_it_fixes_a_failing_test(installed, bench, model, tmp_path):
    sample = tmp_path / "sample"
    demo.copy_sample(sample)
    bench.lab.script = demo.script()
    done = bench.execute([installed, *bench.command("--yes", "fix", model=model)[1:]], cwd=sample)
    assert done.returncode == 0, done.stderr
    assert bench.execute([sys.executable, "-m", "unittest"], cwd=sample).returncode == 0
    assert breaks(bench.lab.exchanges) == []


def test_without_extras_it_audits_and_names_what_is_missing(installed, bench):
    capture = CHECKOUT / "tests/fixtures/capture-1.jsonl"
    audit = bench.execute([installed, "audit", capture, "--json", "--html", "audit.html"])
    assert json.loads(audit.stdout)["totals"]["calls"] > 0
    bench.lab.script = [Answer("done")]
    mapped = bench.execute([installed, *bench.command("--context", "map", "look")[1:]])
    assert (mapped.returncode, "install '.[map]'" in mapped.stderr) == (0, True)
    team = bench.execute([installed, "catalog", "publish", "--database", "postgresql:///team"])
    assert "install '.[postgres]'" in team.stderr


def test_the_demo_finds_its_sample(installed, bench):
    assert bench.execute([installed, "demo"]).stdout.startswith("Fixed")
