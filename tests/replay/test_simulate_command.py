import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.replay import stores
from tests.replay.stores import claude_reply, claude_session, says
from tests.support.agents import WARMLINE, call
from tests.support.transcripts import run, write
from warmline.profiler.replay.content import savings

ROWS = [
    {"trace": 1, "t": 0, "input": 50_000, "shared_prev": 0, "stop": "tool_use"},
    {"trace": 1, "t": 400, "input": 51_000, "shared_prev": 50_000, "stop": "end_turn"},
    {"trace": 1, "stream": "agent_001", "t": 5, "input": 9_000, "shared_prev": 0},
]
LINES = [json.dumps(row) for row in ROWS]


def simulate(*arguments):
    command = [WARMLINE, "simulate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def report(*arguments):
    done = run("simulate", *arguments, "--json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def screen(*arguments):
    return " ".join(run("simulate", *arguments).stdout.split())


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "requests.jsonl"
    path.write_text("\n".join(LINES))
    return path


def test_a_trace_is_reported_with_its_subagents_apart(trace):
    found = report(trace.parent, "--read-multiplier", 0.05)
    assert found["policies"]["5m"]["cost"] == 101_000 * 1.25
    assert found["policies"]["1h"]["cost"] == 51_000 * 2 + 50_000 * 0.05
    assert found["policies"]["lossless"]["handoffs"] == 0
    assert found["subagents"]["policies"]["5m"]["cost"] == 9_000 * 1.25
    assert (found["basis"], found["requests"]) == ("simulated", 2)
    assert "content" not in found


def test_the_tables_say_what_they_assume(trace):
    shown = simulate(trace).stdout
    for words in ("Simulated: 1 session, 2 requests", "126,250", "expired", "reads at 0.1x"):
        assert words in shown


def test_a_trace_saved_on_windows_in_another_order_gives_the_same(trace):
    clean = report(trace)
    lines = [*LINES[:0:-1], json.dumps(ROWS[0] | {"stream": "Main "})]
    trace.write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
    assert report(trace) == clean


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "Found no model calls"),
        (LINES[0] + "\n{", [], "line 2"),
        (LINES[0].replace("50000", "-1"), [], "$.input"),
        (LINES[0], ["--read-multiplier", "nan"], "from 0 to 1"),
        ('{"type": "session", "format": 99, "workspace": "."}', [], "Upgrade Warmline"),
    ],
)
def test_unusable_input_is_explained(trace, content, options, message):
    trace.write_text(content)
    done = simulate(trace, *options)
    assert done.returncode == 2
    assert message in done.stderr


async def test_warmlines_own_sessions_are_replayed(timed_bench):
    await timed_bench.turn("Look", [call("read", path="app.py")])
    timed_bench.clock.advance(600)
    await timed_bench.turn("Again", continue_latest=True)
    first, second, third = (each.usage.prompt for each in timed_bench.lab.exchanges)

    causes = report(os.environ["WARMLINE_HOME"])["policies"]["5m"]["causes"]

    assert causes["read"] == pytest.approx(first * 0.1)
    assert causes["expired"] == second * 1.25
    assert causes["new"] == (third - first) * 1.25
    assert causes["history_edit"] == 0


@pytest.fixture
def session(tmp_path):
    return write(tmp_path / "sessions/s1.jsonl", claude_session())


def test_dollars_are_at_the_model_s_prices_beside_the_real_bill(session):
    found = report(session)
    content, billed = found["content"], found["content_coverage"]["billed"]
    assert list(content) == ["baseline", "lossless", "cold", "auto"]
    for outcome in content.values():
        assert outcome["dollars"] == pytest.approx(outcome["cost"] * 3e-6)
        saved = content["baseline"]["dollars"] - outcome["dollars"]
        assert outcome["dollars_saved"] == pytest.approx(saved)
    assert billed == pytest.approx({"input": 6_000 * 3.75e-6, "output": 30 * 15e-6})
    shown = screen(session)
    order = ["Simulated: input cost", "Hides nothing lossless $", "Hides history cold $", "$0.0225"]
    assert sorted(order, key=shown.index) == order


@pytest.mark.parametrize(
    ("model", "read", "write_at"), [("claude-opus-5-5", 0.05, 2), ("gpt-5", 0.1, 1)]
)
def test_each_model_has_its_own_cache_unless_a_multiplier_is_given(session, model, read, write_at):
    write(session, claude_session(model))

    def baseline(*options):
        return report(session, *options)["content"]["baseline"]["cost"]

    written = baseline("--read-multiplier", 0) / 2
    reads = baseline("--read-multiplier", 1) - written * 2
    assert baseline() == pytest.approx(written * write_at + reads * read)


def test_an_unpriced_session_is_named_and_never_free(session):
    priced = report(session)
    other = write(session.with_name("s2.jsonl"), claude_session("[bold]mine", session="s2"))
    both = report(session.parent)
    assert both["content"]["cold"]["dollars"] == priced["content"]["cold"]["dollars"]
    assert both["content"]["cold"]["cost"] > priced["content"]["cold"]["cost"]
    assert both["content_coverage"]["billed"] == priced["content_coverage"]["billed"]
    assert report(other)["content"]["cold"]["dollars"] is None
    assert "1 session (s2) of chat/[bold]mine" in screen(other)
    assert "$" not in screen(other)

    home = Path(os.environ["WARMLINE_HOME"])
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text('[models."chat/[bold]mine"]\nprices = {input=2, output=9}')
    cold = report(other)["content"]["cold"]
    assert cold["dollars"] == pytest.approx(cold["cost"] * 2e-6)


def test_subagents_are_counted_as_left_out(session):
    aside = claude_reply("side", 7, None, 8_000, says("Aside."), isSidechain=True, agentId="x")
    write(session, [*claude_session(), *aside])
    assert "Not replayed: 1 call of subagents" in screen(session)
    assert report(session)["content_coverage"]["billed_left_out"]["input"] == pytest.approx(0.03)


def test_scrubbed_text_gets_a_warning_wherever_the_figures_go(session):
    assert run("simulate", session).stderr == ""
    write(session, claude_session(text="x" * 900))
    assert "1 of 1 session looks scrubbed" in run("simulate", session, "--json").stderr
    assert report(session)["content_coverage"]["scrubbed"] == ["s1"]
    assert "looks scrubbed" in screen(session)


def test_without_tool_results_there_is_only_timing(session):
    write(session, claude_reply("a1", 4, None, 9_000, says("Hello.")))
    assert "content" not in report(session)


def test_without_a_path_the_agents_own_folders_are_read(session):
    assert "Found no model calls. Looked in" in simulate().stderr
    write(Path.home() / ".claude/projects/app/s1.jsonl", claude_session())
    assert report() == report(session)


def test_workers_give_the_same_report(session, monkeypatch):
    for name in ("s2", "s3"):
        write(session.with_name(f"{name}.jsonl"), claude_session(text=name * 99, session=name))
    alone = report(session.parent)
    monkeypatch.setattr(savings, "_CALLS_FOR_WORKERS", 0)
    assert report(session.parent) == alone


def test_a_neutral_folder_is_read_past_a_damaged_file(session, tmp_path):
    (folder := tmp_path / "neutral").mkdir()
    whole = stores.write_neutral(folder / "s1.jsonl.xz").read_bytes()
    (folder / "cut.jsonl.xz").write_bytes(whole[:-40])
    found, expected = report(folder), report(session)
    assert found["content"]["baseline"] == expected["content"]["baseline"]
    assert found["policies"] == expected["policies"]
    assert "cut.jsonl.xz is not a session" in run("simulate", folder).stderr
    assert simulate(folder / "cut.jsonl.xz").returncode == 2


def test_a_trace_is_not_mixed_with_transcripts(trace, session):
    done = simulate(trace, session)
    assert (done.returncode, "replayed alone" in done.stderr) == (2, True)


def test_a_damaged_result_is_reported_once(session):
    session.write_bytes(session.read_bytes().replace(b'"tool_use_id": "t2"', b'"tool_use_id": t2'))
    assert run("simulate", session).stderr.count("1 damaged") == 1
