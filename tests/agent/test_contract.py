"""The cache contract, judged by what the server received."""

import json
import os
import subprocess
from pathlib import Path

import msgspec
import pytest

from tests.support.agents import CHAT, CLAUDE, GPT, MODELS, breaks, call, unmarked
from tests.support.bench_fixtures import make_repository
from warmline.agent.execution import toolbox
from warmline.agent.model.guard import UndeclaredBreakError
from warmline.agent.notes import state
from warmline.lab.script import Answer, ScriptedCall
from warmline.session.events import Break, Miss
from warmline.wire.messages import Text, UserTurn

every_model = pytest.mark.parametrize("model", MODELS)


def head(exchange):
    return [block.content for block in exchange.prompt.blocks if block.section != "messages"]


@every_model
async def test_each_change_of_state_is_appended_and_the_model_learns_of_it(timed_bench, model):
    bench, repo = timed_bench, timed_bench.workspace
    (repo / "sub").mkdir()
    await bench.turn(
        "start", [Answer("", [ScriptedCall("read", {"path": "app.py"})], "hmm")], model
    )

    async def next_turn(**choices):
        await bench.turn("again", model=model, continue_latest=True, **choices)
        return bench.added_last()

    assert "<note" not in await next_turn()
    subprocess.run(["git", "switch", "-qc", "feature"], cwd=repo, check=True)
    assert "branch feature" in await next_turn()
    (repo / "AGENTS.md").write_text("Use spaces.\n")
    assert "Use spaces." in await next_turn()
    assert "plan mode" in await next_turn(mode="plan")
    assert "build mode" in await next_turn(mode="build")
    assert str(repo / "sub") in await next_turn(workspace=repo / "sub")
    assert all(exchange.usage.cache_read for exchange in bench.lab.exchanges[1:])
    bench.clock.advance(86400)
    assert "2026-12-02" in await next_turn()
    assert breaks(bench.lab.exchanges) == []


@every_model
async def test_an_upgrade_sends_the_head_and_notes_that_were_logged(bench, model, monkeypatch):
    await bench.turn("start", model=model, mode="plan")
    monkeypatch.setattr(toolbox, "prompt", lambda name: "A new system prompt.")
    monkeypatch.setattr(toolbox, "builtin_tools", list)
    worded = state.note
    monkeypatch.setattr(state, "note", lambda t, text, v=None: worded(t, text + " (new)", v))
    bench.settings(f'[models."{model}"]\nsystem_notes = false\nbetas = ["new"]')
    await bench.turn("again", model=model, continue_latest=True)
    first, second = bench.lab.exchanges
    assert breaks([first, second]) == []
    assert first.headers.get("anthropic-beta") == second.headers.get("anthropic-beta")
    assert "plan mode" not in bench.added_last()


@every_model
async def test_two_users_send_the_same_two_tiers_and_key(timed_bench, model, tmp_path):
    await timed_bench.turn("one task", model=model)
    other = make_repository(tmp_path / "elsewhere" / "checkout")
    (other / "AGENTS.md").write_bytes(b"\xef\xbb\xbfUse tabs.\r\n")
    home = tmp_path / "other-home"
    home.mkdir()
    (home / "AGENTS.md").write_text("Call me by no name.")
    timed_bench.clock.advance(3 * 86400)
    environ = os.environ | {"HOME": str(home), "WARMLINE_HOME": str(home)}
    await timed_bench.turn("another", model=model, workspace=other, environ=environ, mode="plan")
    first, second = timed_bench.lab.exchanges
    assert head(first) == head(second)
    assert b"Use tabs." in head(first)[-1]
    assert b"Call me by no name." in second.body
    assert first.json.get("prompt_cache_key") == second.json.get("prompt_cache_key")


async def test_the_cache_key_depends_on_the_stable_tier_alone(bench):
    await bench.turn("one", model=GPT)
    (bench.workspace / "AGENTS.md").write_text("Other rules.")
    await bench.turn("two", model=GPT)
    first, second = bench.lab.exchanges
    assert first.json["prompt_cache_key"] == second.json["prompt_cache_key"]
    assert second.usage.cache_read > 1024


async def test_no_learned_figure_reaches_a_request(bench):
    await bench.turn("task")
    learned = Path(os.environ["WARMLINE_HOME"], "learned.json")
    figures = json.loads(learned.read_text())
    assert 3.2 < figures["characters_per_token"][CLAUDE] < 5
    for ratio in (1.0, 11.9):
        learned.write_text(json.dumps(figures | {"characters_per_token": {CLAUDE: ratio}}))
        await bench.turn("task")
        assert bench.last.body == bench.lab.exchanges[0].body


@every_model
async def test_the_head_with_its_ten_tools_is_small(bench, model):
    (bench.workspace / "AGENTS.md").unlink()
    await bench.turn("task", model=model)
    body = bench.last.json
    messages = body.get("messages") or body["input"]
    system = body.get("system") or body.get("instructions") or messages[0]
    sent = [msgspec.json.encode(part) for part in (body["tools"], system)]
    assert b"You are Warmline" in sent[1] and all(part in bench.last.body for part in sent)
    assert sum(map(len, sent)) < 8000


async def test_the_head_matches_its_snapshot(bench):
    """Changing the head costs every user a write. Review it, then update the file."""
    await bench.turn("task")
    sent = {name: unmarked(bench.last.json[name]) for name in ("tools", "system")}
    snapshot = Path(__file__).parents[1] / "fixtures" / "head.json"
    if os.environ.get("WARMLINE_TEST_UPDATE"):
        snapshot.write_text(json.dumps(sent, indent=2) + "\n")
    assert sent == json.loads(snapshot.read_text())


@pytest.mark.parametrize("name", ["CLAUDE.md", "GEMINI.md"])
async def test_other_agents_instruction_files_are_fallbacks(bench, name):
    (bench.workspace / name).write_text("From the fallback.")
    await bench.turn("task")
    assert (b"From the fallback." in bench.last.body) == (name == "CLAUDE.md")
    (bench.workspace / "AGENTS.md").unlink()
    await bench.turn("task")
    assert b"From the fallback." in head(bench.last)[-1]


async def test_instructions_are_not_read_through_a_link_out_of_the_repository(bench, tmp_path):
    (tmp_path / "secret").write_text("private words")
    (bench.workspace / "AGENTS.md").unlink()
    (bench.workspace / "AGENTS.md").symlink_to(tmp_path / "secret")
    await bench.turn("task")
    assert b"private words" not in bench.last.body


@pytest.mark.parametrize(
    "touch", [call("read", path="pkg/a.py"), call("shell", command="cat pkg/a.py")]
)
async def test_nested_instructions_are_admitted_once_when_first_touched(bench, touch):
    folder = bench.workspace / "pkg"
    folder.mkdir()
    (folder / "AGENTS.md").write_text("No globals here.")
    (folder / "a.py").write_text("a = 1\n")
    await bench.turn("task", [call("read", path="app.py"), touch, touch])
    await bench.turn("again", [touch], continue_latest=True)
    counts = [exchange.body.count(b"No globals here.") for exchange in bench.lab.exchanges]
    assert counts == [0, 0, 1, 1, 1, 1]


async def test_a_file_read_again_is_short_even_after_a_restart(bench):
    await bench.turn("task", [call("read", path="app.py")])
    await bench.turn("again", [call("read", path="app.py")], continue_latest=True)
    assert "unchanged" in bench.added_last()
    assert bench.last.body.count(b"value_30") == 1


@pytest.mark.parametrize("model", [CLAUDE, GPT])
async def test_effort_is_appended_where_the_route_allows(bench, model):
    await bench.turn("task", model=model, effort="low")
    await bench.turn("again", model=model, effort="max", continue_latest=True)
    assert breaks(bench.lab.exchanges) == []
    assert '"effort":"max"' in bench.added_last()
    assert bench.last.usage.cache_read == bench.lab.exchanges[0].usage.prompt


async def test_elsewhere_an_effort_switch_is_a_priced_declared_break(bench):
    model = "anthropic/claude-sonnet-4-6"
    await bench.turn("task", model=model)
    await bench.turn("the default, spelled out", model=model, effort="high", continue_latest=True)
    result = await bench.turn("again", model=model, effort="low", continue_latest=True)
    assert breaks(bench.lab.exchanges) == [2]
    [loss] = result.ledger.losses
    assert (loss.source, loss.kind) == ("declared", "parameter")
    assert loss.dollars == pytest.approx(loss.tokens * 3e-6 * 1.15)


@pytest.mark.parametrize("second", [GPT, CHAT, "anthropic/claude-opus-5-5"])
async def test_a_model_switch_is_declared_and_leaves_the_reasoning_behind(bench, second):
    thinking = Answer("", [ScriptedCall("read", {"path": "app.py"})], "private thoughts")
    await bench.turn("task", [thinking])
    assert b"private thoughts" in bench.last.body
    await bench.turn("again", model=second, continue_latest=True)
    assert b"private thoughts" not in bench.last.body
    assert b"value_30" in bench.last.body
    assert [(each.kind, each.declared) for each in bench.shown(Break)] == [("model", True)]


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-5", CHAT, "vllm/x"])
async def test_notes_travel_as_user_text_where_system_messages_are_unsafe(
    bench, model, monkeypatch
):
    monkeypatch.setenv("VLLM_API_KEY", os.environ["OPENAI_API_KEY"])
    await bench.turn("task", model=model)
    assert {b.role for b in bench.last.prompt.blocks if b"Today is" in b.content} == {"user"}


async def test_a_wide_step_still_reads_the_last_entry(bench):
    for number in range(30):
        (bench.workspace / f"d{number}").mkdir()
        (bench.workspace / f"d{number}" / "AGENTS.md").write_text(f"Rule {number}")
    reads = [ScriptedCall("read", {"path": f"d{number}/AGENTS.md"}) for number in range(30)]
    await bench.turn("task", [Answer(calls=reads)])
    assert bench.last.usage.cache_read == bench.lab.exchanges[0].usage.prompt


async def test_tool_arguments_are_sent_back_in_the_order_they_were_written(bench):
    await bench.turn("task", [Answer(calls=[ScriptedCall("read", '{"limit":2,"path":"app.py"}')])])
    await bench.turn("again", continue_latest=True)
    assert b'"input":{"limit":2,"path":"app.py"}' in bench.last.body


async def tamper(bench, **choices):
    bench.lab.script = [Answer("one"), Answer("two")]
    async with bench.agent(**choices) as agent:
        await agent.turn(Text("task"))
        agent.parts.conversation.history.turns[0] = UserTurn(content=(Text("rewritten"),))
        return agent.result(await agent.turn(Text("again")))


async def test_an_undeclared_break_raises_in_tests(bench):
    with pytest.raises(UndeclaredBreakError, match=r"messages\[0\]"):
        await tamper(bench)
    assert len(bench.lab.exchanges) == 1


async def test_for_a_user_an_undeclared_break_is_shown_and_the_work_goes_on(bench, monkeypatch):
    monkeypatch.delenv("WARMLINE_STRICT_CACHE")
    result = await tamper(bench)
    assert result.text == "two"
    assert [(loss.source, loss.kind) for loss in result.ledger.losses] == [
        ("undeclared", "history_edit")
    ]


async def test_the_guard_remembers_its_ancestor_across_a_restart(bench):
    await bench.turn("the first wording")
    [log] = Path(os.environ["WARMLINE_HOME"]).glob("projects/*/sessions/*.jsonl")
    log.write_bytes(log.read_bytes().replace(b"first wording", b"other wording"))
    with pytest.raises(UndeclaredBreakError):
        await bench.turn("again", continue_latest=True)


async def test_a_miss_by_the_server_is_shown_as_the_servers(timed_bench):
    await timed_bench.turn("task")
    timed_bench.lab.simulator.forget()
    await timed_bench.turn("again", continue_latest=True)
    timed_bench.clock.advance(301)
    result = await timed_bench.turn("later", continue_latest=True)
    assert [miss.kind for miss in timed_bench.shown(Miss)] == ["unexplained", "expired"]
    [loss] = result.ledger.losses
    assert (loss.source, loss.tokens) == ("server", timed_bench.lab.exchanges[1].usage.prompt)
    assert msgspec.to_builtins(result)["usage"] == timed_bench.last.usage.counts()


async def test_a_session_stored_in_format_1_resumes_with_the_bytes_that_it_last_sent(bench):
    """The guard raises if today's encoders or digests differ from those that wrote the file."""
    folder = Path(os.environ["WARMLINE_HOME"], "projects", "example", "sessions")
    folder.mkdir(parents=True)
    stored = (Path(__file__).parents[1] / "fixtures" / "session-v1.jsonl").read_bytes()
    (folder / "stored.jsonl").write_bytes(stored)
    await bench.turn("again", resume="stored")
    assert "Is it done? ünïcode".encode() in bench.last.body
    assert bench.shown(Break) == []
    assert (folder / "stored.jsonl").read_bytes().startswith(stored)
