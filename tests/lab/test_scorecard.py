"""The scenarios and the scorecard, with Warmline as the harness: it needs no installing."""

import json
import subprocess
import sys

import pytest
from msgspec.structs import replace

from tests.support.peers import INSTALLED, run_peer
from warmline.cli.scorecard import format_scorecard
from warmline.lab.peers.actions import Read, Wait
from warmline.lab.peers.driver import Setup, ToolCall, driver_named, drivers, fill
from warmline.lab.peers.matrix import with_warmline
from warmline.lab.peers.run import obstacle, real_wait, run_scenario
from warmline.lab.peers.scenarios import SCENARIOS, Scenario, Turn
from warmline.lab.peers.scorecard import Cell, score

WARMLINE = driver_named("warmline")


def lab(*arguments):
    command = [sys.executable, "-m", "warmline", "lab", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def one_turn(*actions):
    return Scenario("short", (Turn("Go on.", actions),))


def test_the_command_scores_warmline_and_shows_a_missing_peer(tmp_path):
    kept = tmp_path / "kept runs"
    done = lab("--peer", "codex", "--scenario", "midnight", "--keep", kept, "--json")
    assert done.returncode == 0, done.stderr
    ours, theirs = json.loads(done.stdout)["cells"]
    assert (ours["peer"], ours["model"]) == ("warmline", driver_named("codex").model)
    assert (ours["status"], ours["breaks"], ours["remarks"]) == ("ran", [], [])
    assert ours["dollars"] > 0
    assert ours["usage"]["cache_read"] > ours["usage"]["cache_write"]
    assert (theirs["peer"], theirs["status"], theirs["dollars"]) == ("codex", "missing", None)
    assert "warmline lab install" in done.stderr
    assert len(list(kept.glob("*/warmline/midnight/capture.jsonl"))) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--peer", "emacs"], "no peer 'emacs'. The peers are aider, "),
        (["install", "emacs"], "no peer 'emacs'"),
        (["--scenario", "noon"], "no scenario 'noon'. Use plain, "),
        (["--keep", "/usr"], "is not empty"),
    ],
)
def test_a_bad_choice_is_refused_before_anything_runs(arguments, message):
    done = lab(*arguments)
    assert done.returncode == 2
    assert message in done.stderr


def test_the_control_breaks_even_warmline(tmp_path):
    run = run_peer("warmline", "tool-router", tmp_path)
    assert score(run).breaks == ["tool_set"]
    assert run.turns[1][0].usage.cache_read == 0


def test_warmline_s_driver_makes_it_compact(tmp_path):
    last = run_peer("warmline", "compaction", tmp_path).exchanges[-1].body
    assert b"The three fee tables were read." in last
    assert b"customs fee of zone" not in last


def test_a_subagent_is_scripted_apart_from_its_parent(tmp_path):
    errand = SCENARIOS["subagent"].turns[0].actions[-1]
    run = run_peer("warmline", one_turn(errand), tmp_path)
    assert len(run.exchanges) == 4
    assert errand.report.encode() in run.exchanges[-1].body
    assert b"def tax(" not in run.exchanges[-1].body
    assert list(run.users["first"].home.rglob("subagents/*.jsonl"))


def test_a_harness_without_timers_waits_on_a_skipped_clock(tmp_path):
    tools = {name: calls for name, calls in WARMLINE.tools.items() if name != "wait"}
    driver, scenario = replace(WARMLINE, tools=tools), one_turn(Wait(7200))
    assert (real_wait(driver, scenario), real_wait(WARMLINE, scenario)) == (0, 7200)
    assert score(run_scenario(driver, scenario, tmp_path, INSTALLED)).breaks == ["expired"]


def test_a_tool_that_did_nothing_fails_the_cell(tmp_path):
    driver = replace(WARMLINE, tools={"read": [ToolCall("read", {"path": "elsewhere"})]})
    cell = score(run_scenario(driver, one_turn(Read("tax.py", "def tax")), tmp_path, INSTALLED))
    assert (cell.status, cell.dollars) == ("failed", None)
    assert cell.remarks[0].startswith("its read did not work")


def test_a_harness_that_exits_with_an_error_fails_the_cell(tmp_path):
    driver = replace(WARMLINE, usual=WARMLINE.usual | Setup(arguments=("--no-such-flag",)))
    cell = score(run_scenario(driver, one_turn(), tmp_path, INSTALLED))
    assert cell.status == "failed"
    assert "--no-such-flag" in cell.remarks[0]


@pytest.mark.parametrize(
    ("peer", "scenario", "why"),
    [
        ("pi", "subagent", "has no subagent tool"),
        ("codex", "plan-mode", "has no flag for plan mode"),
        ("cline", "restart", "cannot resume a session headless"),
        ("cline", "second-user", None),
        ("aider", "wait", "has no shell tool"),
        ("mini-swe-agent", "tool-router", "has only one tool"),
    ],
)
def test_what_a_peer_cannot_do_has_a_reason(peer, scenario, why):
    assert obstacle(driver_named(peer), SCENARIOS[scenario]) == why


def test_warmline_can_do_every_scenario_and_drivers_name_only_real_ones():
    assert not any(obstacle(WARMLINE, scenario) for scenario in SCENARIOS.values())
    for driver in drivers().values():
        assert {*driver.cannot, *driver.remarks} <= set(SCENARIOS)


def test_each_peer_meets_warmline_on_its_own_model():
    chosen = with_warmline([driver_named(name) for name in ("pi", "codex", "omp")])
    assert [driver.name for driver in chosen] == ["warmline", "pi", "omp", "warmline", "codex"]
    assert (chosen[0].model, chosen[3].model) == (chosen[1].model, chosen[4].model)


def test_warmline_runs_on_the_model_of_every_peer(tmp_path):
    ours = [each for each in with_warmline([*drivers().values()]) if each.name == "warmline"]
    for number, driver in enumerate(ours):
        run = run_scenario(driver, one_turn(), tmp_path / str(number), INSTALLED)
        assert run.faults == [], driver.model


def test_a_value_is_never_read_as_a_template():
    template = {"a": ["$command", "run($command_json)"], "b": 1}
    filled = fill(template, {"command": 'echo "$HOME"'})
    assert filled == {"a": ['echo "$HOME"', r'run("echo \"$HOME\"")'], "b": 1}


def test_a_cell_that_warmline_loses_is_printed_like_any_other():
    def cell(peer, scenario, status="ran", **fields):
        return Cell(peer, "1.0", "anthropic/m", scenario, status, **fields)

    cells = [
        cell("warmline", "subagent", dollars=0.1),
        cell("warmline", "plain", dollars=0.2),
        cell("pi", "plain", dollars=0.1, breaks=["expired", "expired"]),
        cell("pi", "subagent", "cannot", remarks=["has no subagent tool"]),
    ]
    assert format_scorecard(cells).splitlines()[3:] == [
        "| m        | Warmline 1.0 | pi 1.0        |",
        "| -------- | ------------ | ------------- |",
        "| plain    | $0.2000      | 0.50x expired |",
        "| subagent | $0.1000      | cannot        |",
        "",
        "- pi (subagent): has no subagent tool.",
    ]
