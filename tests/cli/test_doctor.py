import json

import pytest

from tests.support.agents import CLAUDE, WARMLINE
from warmline.lab.script import Answer


def doctor(bench, *arguments):
    done = bench.execute([WARMLINE, "doctor", "--json", "--base-url", bench.lab.url, *arguments])
    return done.returncode, {check["name"]: check for check in json.loads(done.stdout)["checks"]}


def test_it_sends_nothing_unless_asked_and_leaves_no_session(bench):
    code, checks = doctor(bench, "--model", CLAUDE)
    assert (code, checks["git"]["status"], checks["settings"]["status"]) == (0, "ok", "ok")
    assert {"ripgrep", "sandbox"} < set(checks)
    assert bench.lab.exchanges == []
    assert bench.execute([WARMLINE, "sessions"]).stdout == ""


def test_a_missing_key_fails(bench, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    code, checks = doctor(bench, "--model", CLAUDE)
    assert code == 1
    assert "ANTHROPIC_API_KEY" in checks["settings"]["detail"]


@pytest.mark.parametrize(("markers", "status"), [("cache_control", "ok"), ("none", "failed")])
def test_the_probe_tells_whether_the_route_caches(bench, markers, status):
    model = "anthropic/claude-haiku-4-5"
    bench.settings(f'[models."{model}"]\nmarkers = "{markers}"')
    bench.lab.script = [Answer("ok"), Answer("ok")]
    assert doctor(bench, "--model", model, "--probe")[1]["cache"]["status"] == status
    assert len(bench.lab.exchanges) == 2


@pytest.mark.parametrize(("program", "status"), [("whoami", "ok"), ("false", "failed")])
def test_doctor_runs_the_key_command(bench, program, status):
    bench.settings(f'model = "{CLAUDE}"\nkey_command = ["{program}"]')
    check = doctor(bench)[1]["key"]
    assert (check["status"], "`key_command`" in check["detail"]) == (status, True)
