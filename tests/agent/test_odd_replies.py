"""Whatever a model or a gateway sends, the run ends truly and the next request is accepted."""

import asyncio
import base64
import os
import random
from pathlib import Path

import pytest

from tests.support.agents import CHAT, CLAUDE, GPT, KEY, MODELS, breaks, call, until
from tests.support.rich_conversation import PIXEL
from warmline.errors import InputError
from warmline.lab.script import Answer, Fault, ScriptedCall
from warmline.session.events import Break, Miss
from warmline.session.live import Notice, Retrying
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Delta, Text

GATEWAY_CLAUDE = "chat/claude-sonnet-4-6"
MISTRAL = "chat/devstral-small"
TEXT_ONLY = "chat/deepseek-v4-pro"
AT_ONCE = "[limits]\nretries = 1"
READ = {"path": "app.py"}
ODD_CALLS = [
    ScriptedCall("x" * 230, {}),
    ScriptedCall("functions.read<|channel|> é", READ),
    ScriptedCall("", "{"),
    ScriptedCall("read", READ, id="call_0"),
    ScriptedCall("read", READ, id="call_1_0"),
    ScriptedCall("read", READ, id="call_3_0"),
    ScriptedCall("read", READ, id="functions.read:0"),
    ScriptedCall("read", READ, id="i" * 300),
    ScriptedCall("read", READ, id=""),
    ScriptedCall("read", '{"path": "\\ud83d"}'),
    ScriptedCall("read", {"path": "dot.gif"}),
]


def statuses(bench):
    return [exchange.status for exchange in bench.lab.exchanges]


async def on_the_fast_clock(bench, work):
    """Run `work`, and skip each wait that a retry announces."""
    task, skipped = asyncio.create_task(work), 0
    while True:
        await until(lambda skipped=skipped: task.done() or len(bench.shown(Retrying)) > skipped)
        if task.done():
            return task.result()
        bench.clock.advance_to(bench.shown(Retrying)[skipped].until)
        skipped += 1


@pytest.mark.parametrize("model", [*MODELS, GATEWAY_CLAUDE, MISTRAL, TEXT_ONLY])
async def test_odd_replies_go_back_in_a_form_that_is_accepted_and_stable(bench, model):
    (bench.workspace / "dot.gif").write_bytes(base64.b64decode(PIXEL.data))
    steps = [Answer("\n\n", ODD_CALLS, "hm"), Answer(" ", ODD_CALLS, "hm", signed=False)]
    await bench.turn("task", steps, model)
    await bench.turn("again", steps, model, continue_latest=True, mode="plan")
    assert statuses(bench) == [200] * 6
    assert breaks(bench.lab.exchanges) == []


async def test_ids_that_mean_something_to_their_server_are_kept(bench):
    step = Answer(calls=[ScriptedCall("read", READ, id="functions.read:0")])
    await bench.turn("task", [step], "chat/kimi-k3")
    assert bench.last.json["messages"][-1]["tool_call_id"] == "functions.read:0"


async def test_an_image_that_one_model_cannot_see_is_there_for_the_next(bench):
    (bench.workspace / "dot.gif").write_bytes(base64.b64decode(PIXEL.data))
    await bench.turn("task", [call("read", path="dot.gif")], TEXT_ONLY)
    assert b"cannot see images" in bench.last.body
    assert "cannot see images" in bench.shown(Notice)[-1].text
    await bench.turn("look again", continue_latest=True)
    assert PIXEL.data.encode() in bench.last.body


@pytest.mark.parametrize("model", MODELS)
async def test_empty_replies_are_tried_again_and_billed_and_then_fail(timed_bench, model):
    bench = timed_bench
    bench.lab.script = lambda _: Answer(" \n", reasoning="hm")
    async with bench.agent(model) as agent:
        with pytest.raises(ProviderError, match="reply was empty"):
            await on_the_fast_clock(bench, agent.turn(Text("task")))
        assert agent.statement().total.calls == len(bench.lab.exchanges) == 3
    assert (await bench.turn("again", model=model, continue_latest=True)).text == "done"


@pytest.mark.parametrize(
    ("model", "reason", "requests"),
    [
        (CHAT, "insufficient_system_resource", 2),
        (CHAT, "function_call_filter: MALFORMED_FUNCTION_CALL", 2),
        (CHAT, "network_error", 2),
        (CHAT, "sensitive", 1),
        (CHAT, "model_length", 1),
        (CLAUDE, "pause_turn", 2),
        (CLAUDE, "schema_enforcement_failed", 1),
        (GPT, "steered", 1),
    ],
)
async def test_a_stop_that_is_no_success_fails_by_name(timed_bench, model, reason, requests):
    bench = timed_bench
    bench.settings(AT_ONCE)
    write = ScriptedCall("write", {"path": "x", "content": ""})
    steps = [Answer("Half", [write], stop_reason=reason)] * 2
    with pytest.raises(ProviderError, match=reason):
        await on_the_fast_clock(bench, bench.turn("task", steps, model))
    assert len(bench.lab.exchanges) == requests
    assert not (bench.workspace / "x").exists()


@pytest.mark.parametrize("reason", ["eos", "STOP", "end_turn", "all_done"])
async def test_other_words_for_success(bench, reason):
    bench.settings('[models."local-model"]\nnormal_stops = ["all_done"]')
    assert (await bench.turn("task", [Answer("Hi", stop_reason=reason)], CHAT)).text == "Hi"


@pytest.mark.parametrize("fault", [Fault(529), Fault(429, headers={"retry-after": "0"})])
@pytest.mark.parametrize(("outage", "outlasted"), [(240, True), (3600, False)])
async def test_minutes_of_overload_are_outlasted(timed_bench, fault, outage, outlasted):
    bench, start = timed_bench, timed_bench.clock.now()
    bench.settings('[limits]\noverload_seconds = 300\n[roles.headless]\nkeepalive = "off"')
    bench.lab.script = lambda each: fault if each.at < start + outage else Answer("done")
    async with bench.agent() as agent:
        turn = on_the_fast_clock(bench, agent.turn(Text("task")))
        [ending] = await asyncio.gather(turn, return_exceptions=True)
    assert (ending == "done") == outlasted
    assert 240 <= bench.clock.now() - start <= 300
    assert len(bench.lab.exchanges) < 35


@pytest.mark.parametrize("wait", ["inf", "1e999", "1e300"])
async def test_a_wait_without_end_is_named(bench, wait):
    with pytest.raises(ProviderError, match="Retry-After asks for a wait without end"):
        await bench.turn("task", [Fault(429, headers={"retry-after": wait})])


async def test_a_stream_of_only_pings_is_named_while_it_lasts_and_then_fails(bench):
    bench.settings('[models."local-model"]\nstall_seconds = 0.3\n[limits]\nretries = 0')
    with pytest.raises(ProviderError, match="only pings for"):
        await bench.turn("task", [Fault(stream="pings")], CHAT)
    assert "Still waiting" in bench.shown(Notice)[0].text


@pytest.mark.parametrize(
    ("model", "asked"), [(CLAUDE, b'"display":"summarized"'), (GPT, b'"summary":"auto"')]
)
async def test_reasoning_text_is_asked_for_where_a_person_watches(bench, model, asked):
    await bench.turn("task", model=model)
    await bench.turn("more", model=model, kind="interactive", continue_latest=True)
    assert asked not in bench.last.body
    await bench.turn("task", [Answer("Hi", reasoning="Hm.")], model, kind="interactive")
    assert asked in bench.last.body
    assert Delta("reasoning", "Hm.") in bench.events


async def test_claude_behind_a_gateway_gets_markers_and_prices(bench):
    result = await bench.turn("task", [call("read", **READ)], "chat/team/Claude-Sonnet-4.6")
    assert bench.last.usage.cache_read == bench.lab.exchanges[0].usage.prompt
    assert result.ledger.total.dollars > 0


async def test_claude_where_no_marker_fits_is_warned_of_and_the_server_not_blamed(bench):
    await bench.turn("task", [call("read", **READ)], "openai/claude-sonnet-4-6")
    assert "caches only at markers" in bench.shown(Notice)[0].text
    assert [miss.kind for miss in bench.shown(Miss)] == ["no_marker"]


async def test_an_effort_that_the_model_lacks_is_never_sent(bench):
    with pytest.raises(InputError, match="takes none"):
        await bench.turn("task", model="anthropic/claude-haiku-4-5", effort="low")
    await bench.turn("task", effort="max")
    assert bench.last.json["max_tokens"] == 128_000
    await bench.turn("more", model="anthropic/claude-haiku-4-5", continue_latest=True)
    assert (bench.last.json["max_tokens"], statuses(bench)) == (64_000, [200, 200])


@pytest.mark.parametrize(("window", "is_small"), [(8192, True), (262_144, False)])
async def test_ollamas_real_window_decides_when_to_compact(bench, monkeypatch, window, is_small):
    monkeypatch.setenv("OLLAMA_API_KEY", KEY)
    (bench.workspace / "big.txt").write_text("".join(f"line {n} of many\n" for n in range(450)))
    bench.lab.pages["/api/ps"] = {"models": [{"name": "qwen3:latest", "context_length": window}]}
    steps = [
        call("read", path="big.txt"),
        call("grep", pattern="line"),
        call("shell", command="cat big.txt | rev"),
    ]
    bench.lab.script = lambda each: (
        Answer("Summary") if b"write a checkpoint" in each.body or not steps else steps.pop(0)
    )
    async with bench.agent("ollama/qwen3") as agent:
        await agent.turn(Text("task"))
        assert agent.status().context_window == window
    assert any("OLLAMA_CONTEXT_LENGTH" in each.text for each in bench.shown(Notice)) == is_small
    assert any(each.kind == "compaction" for each in bench.shown(Break)) == is_small


async def test_a_long_session_on_openrouter_is_not_compacted_early(bench):
    bench.lab.script = lambda _: Answer("word " * 40_000)
    async with bench.agent("openrouter/moonshotai/kimi-k3") as agent:
        for _ in range(3):
            await agent.turn(Text("more " * 5_000))
        assert agent.status().context_window == 1_048_576
    assert bench.last.usage.prompt > 128_000 * 0.85
    assert bench.shown(Break) == []


SWITCHED = [CLAUDE, GPT, CHAT, GATEWAY_CLAUDE, MISTRAL, TEXT_ONLY, "anthropic/claude-haiku-4-5"]


def odd_step(pick):
    calls = [pick(ODD_CALLS) for _ in range(pick([0, 1, 1, 3]))]
    answer = Answer(
        pick(["", "\n\n", " ", "text", "🔥\x00"]),
        calls,
        pick(["", "hm"]),
        stop=pick([None] * 6 + ["length", "refusal"]),
        stop_reason=pick([None] * 9 + ["sensitive"]),
        signed=pick([True, True, False]),
    )
    return pick([answer] * 9 + [Fault(stream="cut")])


@pytest.mark.parametrize("seed", range(int(os.environ.get("WARMLINE_TEST_SEEDS", "5"))))
async def test_no_odd_reply_kill_or_switch_leads_to_a_refusal(bench, seed):
    dice = random.Random(seed)
    bench.settings("[limits]\nretries = 0")
    (bench.workspace / "dot.gif").write_bytes(base64.b64decode(PIXEL.data))
    model = dice.choice(SWITCHED)
    await bench.turn("task", model=model, effort="high" if model in (CLAUDE, GPT) else None)
    [log] = Path(os.environ["WARMLINE_HOME"]).glob("projects/*/sessions/*.jsonl")
    for _ in range(12):
        model = dice.choice([model, dice.choice(SWITCHED)])
        steps = [odd_step(dice.choice) for _ in range(3)]
        size, mode = log.read_bytes().rindex(b"\n") + 1, dice.choice(["plan", "build"])
        try:
            await bench.turn("go on", steps, model, continue_latest=True, mode=mode)
        except ProviderError as error:
            assert error.kind in ("bad_reply", "transient"), error
        if dice.random() < 0.4:
            # A kill leaves the log cut at any byte.
            os.truncate(log, dice.randint(size, log.stat().st_size))
    assert (await bench.turn("finish", model=model, continue_latest=True)).text == "done"
    assert [each.rejection for each in bench.lab.exchanges if each.status != 200] == []
    assert all(each.declared for each in bench.shown(Break))
