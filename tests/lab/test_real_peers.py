"""Real clients, through the real proxy, against the lab's provider."""

import pytest

from tests.support.peers import run_peer
from warmline.lab.peers.driver import drivers
from warmline.lab.peers.scorecard import score
from warmline.profiler.calls import REPAIRS

pytestmark = [pytest.mark.peers, pytest.mark.timeout(600)]


def breaks_in(run):
    return [call.verdict for call in run.calls if call.verdict.outcome == "breaks"]


def test_opencode_1_rewrites_its_system_prompt_on_a_new_date(tmp_path):
    run = run_peer("opencode-1", "midnight", tmp_path)
    assert run.breaks == ["system_text"]
    assert run.turns[1][0].usage.cache_read == 0
    assert score(run).remarks == []


def test_opencode_1_changes_its_tools_when_plan_mode_goes_on(tmp_path):
    run = run_peer("opencode-1", "plan-mode", tmp_path)
    assert run.breaks[0] == "tool_set"
    assert breaks_in(run)[0].broke.path.startswith("tools[")
    assert run.turns[1][0].usage.cache_read == 0


def test_omp_prunes_a_superseded_read(tmp_path):
    run = run_peer("omp", "read-again", tmp_path)
    assert run.breaks == ["result_pruned"]
    assert 0 < run.turns[1][0].usage.cache_read < run.turns[0][-1].usage.prompt


@pytest.mark.parametrize("scenario", ["restart", "midnight"])
@pytest.mark.parametrize("peer", ["claude-code", "codex", "deepseek-harness", "opencode-2"])
def test_a_harness_that_appends_keeps_its_cache(peer, scenario, tmp_path):
    run = run_peer(peer, scenario, tmp_path)
    assert run.breaks == []
    assert run.turns[1][0].usage.cache_read == run.turns[0][-1].usage.prompt
    sends_no_date = (peer, scenario) == ("deepseek-harness", "midnight")
    assert score(run).remarks == (["sends no date"] if sends_no_date else [])


@pytest.mark.parametrize("peer", ["claude-code", "codex", "pi"])
def test_the_tool_router_breaks_a_harness_that_appends(peer, tmp_path):
    assert run_peer(peer, "tool-router", tmp_path).breaks == ["tool_set"]


@pytest.mark.parametrize("peer", sorted(set(drivers()) - {"aider", "warmline"}))
def test_each_driver_works_its_harness_s_tools(peer, tmp_path):
    run = run_peer(peer, "plain", tmp_path)
    assert "TAX_PERCENT = 21" in (run.users["first"].workspace / "tax.py").read_text()
    assert [call.usage.prompt for call in run.calls] == [
        each.usage.prompt for each in run.exchanges
    ]


@pytest.mark.parametrize(
    ("peer", "scenario", "kind"),
    [
        ("cline", "plain", "no_marker"),
        ("kilo", "midnight", "system_text"),
        ("omp", "agents-md", "system_text"),
        ("omp", "midnight", "reminder_moved"),
        ("omp", "read-again", "result_pruned"),
        ("opencode-1", "midnight", "system_text"),
        ("pi", "agents-md", "system_text"),
    ],
)
def test_a_repair_saves_nine_tenths_of_what_the_break_cost(peer, scenario, kind, tmp_path):
    control = run_peer(peer, scenario, tmp_path / "a")
    mended = run_peer(peer, scenario, tmp_path / "b", REPAIRS)
    assert (set(control.breaks), mended.breaks) == ({kind}, [])
    lost = sum(call.verdict.lost_dollars for call in control.calls if call.verdict.kind == kind)
    assert score(control).dollars - score(mended).dollars >= 0.9 * lost
    # A remark would say that the new date or rule never reached the model.
    assert score(mended).remarks == []
