"""Whatever goes wrong, the history that is left is one that the provider accepts."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.agents import (
    CHAT,
    CLAUDE,
    GPT,
    KEY,
    MODELS,
    WARMLINE,
    Bench,
    breaks,
    call,
    until,
)
from warmline.agent.costs.budget import LimitReachedError
from warmline.agent.questions import Answer as Reply
from warmline.errors import InputError
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer, Fault, ScriptedCall
from warmline.session.events import Break
from warmline.session.live import Notice
from warmline.tools.sandbox import why_unavailable
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Text

every_model = pytest.mark.parametrize("model", MODELS)
AT_ONCE = {"retry-after": "0"}


@every_model
async def test_passing_failures_are_retried_with_the_same_bytes(bench, model):
    faults = [Fault(stream="error"), Fault(stream="cut"), Fault(529, headers=AT_ONCE)]
    result = await bench.turn("task", faults, model)
    assert result.text == "done"
    assert len({exchange.body for exchange in bench.lab.exchanges}) == 1
    assert len(bench.shown(Notice)) == 3


async def test_retry_after_is_obeyed(timed_bench):
    clock = timed_bench.clock
    turn = asyncio.create_task(timed_bench.turn("task", [Fault(429, headers={"retry-after": "7"})]))
    await until(lambda: clock.now() + 7 in clock.sleepers)
    assert len(timed_bench.lab.exchanges) == 1
    clock.advance(7)
    assert (await turn).text == "done"


@pytest.mark.parametrize(
    ("fault", "attempts"),
    [
        (Fault(500, headers=AT_ONCE), 5),
        (Fault(429, "insufficient_quota"), 1),
        (Fault(429, headers={"retry-after": "3600"}), 1),
        (Fault(400), 1),
    ],
)
async def test_after_giving_up_the_session_goes_on(bench, fault, attempts):
    with pytest.raises(ProviderError):
        await bench.turn("first", [fault] * 9)
    assert len(bench.lab.exchanges) == attempts
    await bench.turn("second", continue_latest=True, mode="plan")
    assert breaks(bench.lab.exchanges) == []


@every_model
@pytest.mark.parametrize(
    ("answer", "ending"),
    [
        (Answer(stop="refusal"), "refused"),
        (
            Answer("No.", [ScriptedCall("write", {"path": "x", "content": ""})], stop="refusal"),
            "refused",
        ),
        (Answer(reasoning="cut short", stop="length"), "cut_off"),
        (Answer(" \n"), "done"),
    ],
)
async def test_refusals_and_empty_replies_leave_a_usable_history(bench, model, answer, ending):
    assert (await bench.turn("task", [answer], model)).ending == ending
    assert (await bench.turn("again", model=model, continue_latest=True)).text == "done"
    assert not (bench.workspace / "x").exists()
    assert breaks(bench.lab.exchanges) == []


@every_model
async def test_a_truncated_call_is_not_run_but_the_whole_ones_are(bench, model):
    calls = [
        ScriptedCall("write", {"path": "a", "content": "1"}),
        ScriptedCall("write", '{"path":"b","content":"2'),
    ]
    await bench.turn("task", [Answer(calls=calls, stop="length")], model)
    assert [path.name for path in bench.workspace.glob("[ab]")] == ["a"]
    assert "output limit" in bench.added_last()


@every_model
async def test_invalid_calls_are_explained_to_the_model(bench, model):
    calls = [
        ScriptedCall("read", "{oops"),
        ScriptedCall("read", {"file": "app.py"}),
        ScriptedCall("fly", {}),
        ScriptedCall("read", "[]"),
    ]
    await bench.turn("task", [Answer(calls=calls)], model)
    for advice in ("not a valid JSON object", "path, offset?, limit?", "no tool 'fly'"):
        assert advice in bench.added_last()


@every_model
async def test_a_cancel_while_streaming_keeps_notes_legal(bench, model):
    bench.lab.script = [Fault(stream="hang"), Answer("done")]
    async with bench.agent(model) as agent:
        turn = asyncio.create_task(agent.turn(Text("first")))
        await until(lambda: bench.lab.exchanges and bench.last.usage)
        turn.cancel()
        await asyncio.wait([turn])
        agent.set_mode("plan")
        await agent.turn(Text("second"))
    assert breaks(bench.lab.exchanges) == []
    assert bench.last.usage.cache_read == bench.lab.exchanges[0].usage.prompt


async def test_unbound_reasoning_is_dropped_from_then_on(bench, monkeypatch):
    """A gateway that edits the system prompt on the way unbinds the reasoning."""
    monkeypatch.delenv("WARMLINE_STRICT_CACHE")
    await bench.turn("task", [Answer("ok", reasoning="bound")])
    [log] = Path(os.environ["WARMLINE_HOME"]).glob("projects/*/sessions/*.jsonl")
    log.write_bytes(log.read_bytes().replace(b"Use tabs.", b"Use tabs!"))
    await bench.turn("again", continue_latest=True)
    await bench.turn("and again", continue_latest=True)
    refused = bench.lab.exchanges.pop(1)
    assert "bound to a different conversation" in refused.rejection
    for exchange in bench.lab.exchanges[1:]:
        assert exchange.json["thinking"]["block_binding"] == {
            "prefix_mismatch_behavior": "drop_block"
        }
    assert [each.kind for each in bench.shown(Break) if each.declared] == ["thinking_dropped"]


@pytest.mark.parametrize(
    "model",
    [
        "deepseek/deepseek-flash",
        "gemini/gemini-3.5-flash",
        "openrouter/anthropic/claude-sonnet-5.5",
        "neuralwatt/x",
    ],
)
async def test_each_preset_takes_its_own_history_and_another_models(bench, model):
    step = Answer("", [ScriptedCall("read", {"path": "app.py"})], "hmm")
    await bench.turn("task", [step])
    with LabProvider([], provider=model.partition("/")[0]) as lab:
        preset = Bench(lab, bench.workspace, bench.clock)
        result = await preset.turn("again", [step, step], model, continue_latest=True)
    assert [exchange.status for exchange in lab.exchanges] == [200] * 3
    assert breaks(lab.exchanges) == []
    assert result.usage["cache_read"] == sum(each.usage.cache_read for each in lab.exchanges)
    assert (result.ledger.joules is not None) == model.startswith("neuralwatt")


async def test_the_step_limit_stops_a_loop_and_the_turn_can_be_finished(bench):
    with pytest.raises(LimitReachedError, match="2 steps"):
        await bench.turn("task", [call("read", path="app.py")] * 2, max_steps=2)
    async with bench.agent(continue_latest=True) as agent:
        assert await agent.turn() == "done"
    assert breaks(bench.lab.exchanges) == []


async def test_the_dollar_limit_stops_before_the_request_that_would_pass_it(bench):
    (bench.workspace / "big.txt").write_text("a line of ordinary words\n" * 1000)
    with pytest.raises(LimitReachedError, match="--max-dollars"):
        await bench.turn("task", [call("read", path="big.txt")], max_dollars=0.015)
    assert len(bench.lab.exchanges) == 1


async def test_a_dollar_limit_on_an_unpriced_model_is_refused(bench):
    with pytest.raises(InputError, match="unpriced"):
        await bench.turn("task", model=CHAT, max_dollars=1)
    assert (await bench.turn("task", model=CHAT)).ledger.total.dollars is None


async def test_with_nobody_to_ask_a_change_is_denied_and_the_user_is_told(bench):
    await bench.turn("task", [call("write", path="x", content="1")], approve_all=False)
    assert not (bench.workspace / "x").exists()
    assert "Denied" in bench.added_last()
    assert "--yes" in bench.shown(Notice)[0].text


async def test_a_person_sees_the_diff_and_can_refuse_with_a_reason_or_allow_for_good(bench):
    answers, asked = [Reply("no", "Not that name."), Reply("always")], []

    async def ask(question):
        asked.append(question.detail)
        return answers.pop(0)

    writes = [call("write", path=name, content="new text") for name in "xyz"]
    await bench.turn("task", writes, approve_all=False, ask=ask)
    assert ["+new text" in detail for detail in asked] == [True, True]
    assert b"Not that name." in bench.last.body
    assert sorted(path.name for path in bench.workspace.glob("[xyz]")) == ["y", "z"]


@pytest.mark.parametrize("settings", ["", "[sandbox]\nenabled = false"])
async def test_plan_mode_changes_nothing_even_with_yes(bench, settings):
    bench.settings(settings)
    steps = [call("write", path="x", content="1"), call("shell", command="touch y")]
    await bench.turn("task", steps, mode="plan")
    assert not list(bench.workspace.glob("[xy]"))


@pytest.mark.parametrize(
    "pointer",
    ["git init -q && echo ~/other/.git > .git/commondir", "echo gitdir: ~/other/.git > .git"],
)
async def test_a_git_pointer_that_a_command_writes_opens_no_other_repository(bench, pointer):
    async with bench.agent() as agent:
        if reason := why_unavailable(agent.parts.tool_context()):
            pytest.skip(reason)
    other = Path.home() / "other"
    subprocess.run(["git", "init", "-q", other], check=True)
    shutil.rmtree(bench.workspace / ".git", ignore_errors=True)
    commands = [pointer, "touch ~/other/.git/intruder"]
    await bench.turn("task", [call("shell", command=command) for command in commands])
    assert b"Read-only file system" in bench.last.body
    assert not (other / ".git/intruder").exists()


async def test_the_key_reaches_neither_commands_nor_the_log(bench):
    (bench.workspace / ".env").write_text(f"ANTHROPIC_API_KEY={KEY}\n")
    steps = [call("shell", command="env"), call("read", path=".env"), Fault(500, KEY, AT_ONCE)]
    await bench.turn(f"my key is {KEY}", steps, CLAUDE)
    assert b"OPENAI_API_KEY" not in bench.last.body
    for path in Path(os.environ["WARMLINE_HOME"]).rglob("*"):
        assert path.is_dir() or KEY.encode() not in path.read_bytes()


async def test_input_that_the_provider_keeps_refusing_can_be_withdrawn(bench):
    with pytest.raises(ProviderError, match="--recover") as refusal:
        await bench.turn("task", [call("read", path="app.py"), Fault(400, "flagged")])
    session = str(refusal.value).split("--resume ")[1].split()[0]
    fork = bench.execute([WARMLINE, "sessions", "fork", "--withdraw", session]).stdout.strip()
    await bench.turn("go on", resume=fork)
    assert b"value_30" not in bench.last.body


async def test_a_mistyped_model_costs_neither_the_reasoning_nor_the_cache(bench):
    await bench.turn("task", [Answer("", [ScriptedCall("read", {"path": "app.py"})], "hmm")])
    with pytest.raises(ProviderError, match="not found"):
        await bench.turn("again", model="anthropic/unknown", continue_latest=True)
    await bench.turn("again", continue_latest=True)
    assert bench.last.usage.cache_read == bench.lab.exchanges[1].usage.prompt


async def test_a_role_outlasts_a_restart(bench):
    await bench.turn("task")
    await bench.turn("look", role="explore", continue_latest=True)
    await bench.turn("more", [call("write", path="x", content="1")], continue_latest=True)
    assert not (bench.workspace / "x").exists()


async def test_calls_that_report_no_usage_still_count_against_the_limit(bench):
    bench.settings("[limits]\nretries = 0")
    bench.lab.script = lambda exchange: Fault(stream="cut")
    async with bench.agent(GPT, max_dollars=0.008) as agent:
        with pytest.raises(ProviderError):
            await agent.turn(Text("task"))
        with pytest.raises(LimitReachedError):
            await agent.turn()
        statement = agent.statement()
    assert (statement.calls_without_usage, statement.dollars_are) == (1, "unknown")
