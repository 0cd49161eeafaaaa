"""Jobs and subagents, as the model and the provider see them."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.agents import (
    CLAUDE,
    GPT,
    MODELS,
    WARMLINE,
    breaks,
    call,
    extends,
    until,
    wait_until,
)
from tests.support.waits import HELD, hold, pass_time, release
from warmline.errors import WarmlineError
from warmline.lab.script import Answer, Fault, ScriptedCall
from warmline.session.events import ToolStarted
from warmline.session.live import SubagentEvent, ToolOutput
from warmline.wire.messages import Text


def task_of(exchange):
    """The subagent's task, or "parent"."""
    texts = [block.content for block in exchange.prompt.blocks if block.type == "text"]
    found = re.findall(rb"TASK-(\w+)", b" ".join(texts))
    return found[-1].decode() if found else "parent"


def cast(bench, **scripts):
    """Gives each agent a script of its own, which ends in a report."""

    def script(exchange):
        name = task_of(exchange)
        return scripts[name].pop(0) if scripts.get(name) else Answer(f"report of {name}")

    bench.lab.script = script


def requests_of(bench, name):
    return [exchange for exchange in bench.lab.exchanges if task_of(exchange) == name]


def spawn(*names, **options):
    return Answer(
        "", [ScriptedCall("agent", {"task": f"TASK-{name}"} | options) for name in names], "why"
    )


async def work(bench, model=CLAUDE, **choices):
    async with bench.agent(model, **choices) as agent:
        return agent.result(await agent.turn(Text("the parent's secret plan")))


def head_tokens(exchange):
    return sum(
        -(-block.size // 4) for block in exchange.prompt.blocks if block.section != "messages"
    )


@pytest.mark.parametrize("model", MODELS)
async def test_a_fresh_subagent_reads_the_parents_two_tiers_and_nothing_more(bench, model):
    cast(bench, parent=[spawn("a", role="explore")], a=[call("write", path="x", content="1")])
    result = await work(bench, model)
    first, second = requests_of(bench, "a")
    assert first.usage.cache_read == head_tokens(bench.last)
    assert b"secret plan" not in first.body
    assert b"with the role explore" in first.body
    assert b"Denied" in second.body
    assert not (bench.workspace / "x").exists()
    assert b"report of a" in bench.last.body
    assert [(line.name.split()[0], line.calls) for line in result.ledger.lines] == [
        ("steps", 2),
        ("explore", 2),
    ]
    shown = bench.execute([WARMLINE, "sessions", "show", "--json", result.session])
    assert json.loads(shown.stdout)["usage"] == result.usage


@pytest.mark.parametrize("model", MODELS)
async def test_forks_inherit_the_turn_under_way_and_write_what_they_share_once(bench, model):
    bench.settings(f'[roles.subagent]\nttl = "{"12h" if model == GPT else "1h"}"')
    cast(bench, parent=[call("read", path="app.py"), spawn("a", "b", "c", fork=True)])
    await work(bench, model)
    before = requests_of(bench, "parent")[1]
    leader, *followers = bench.lab.exchanges[2:5]
    for fork in (leader, *followers):
        assert extends(before, fork)
        assert not fork.prompt.blocks[-1].marker, "the parent's lifetime, not the role's"
    assert leader.usage.cache_read == before.usage.prompt
    assert all(each.usage.cache_read > before.usage.prompt + 40 for each in followers)
    assert breaks(requests_of(bench, "parent")) == []


async def test_siblings_wait_until_the_first_ones_entry_is_readable(timed_bench):
    bench = timed_bench
    cast(bench, parent=[spawn("a", "b", fork=True)], a=[Answer("slow", seconds=30)])
    running = asyncio.create_task(work(bench, GPT))
    await until(lambda: bench.clock.now() + 30 in bench.clock.sleepers)
    await asyncio.sleep(0.2)
    assert requests_of(bench, "b") == []
    bench.clock.advance(30)
    await running
    assert bench.lab.exchanges[2].usage.cache_read > bench.lab.exchanges[1].usage.cache_read


async def test_a_role_of_the_users_has_its_own_prompt_and_lifetime(bench):
    bench.settings('[roles.reviewer]\nprompt = "Look for races."\nttl = "1h"')
    cast(bench, parent=[spawn("a", role="reviewer"), spawn("b", role="nobody")])
    await work(bench)
    assert b"reviewer: Look for races." in bench.lab.exchanges[0].body
    assert requests_of(bench, "a")[0].prompt.blocks[-1].marker == "1h"
    assert "explore, worker, reviewer" in bench.last.body.decode()


async def test_a_subagent_of_a_parent_in_plan_mode_changes_nothing(bench):
    cast(bench, parent=[spawn("a")], a=[call("write", path="x", content="1")])
    await work(bench, mode="plan")
    assert not (bench.workspace / "x").exists()


async def test_depth_is_bounded(bench):
    cast(bench, parent=[spawn("a")], a=[spawn("b")], b=[spawn("c")])
    await work(bench)
    assert requests_of(bench, "c") == []
    assert b"may not nest" in requests_of(bench, "b")[-1].body


async def test_parallelism_is_bounded_and_cancelling_the_parent_cancels_all(bench):
    bench.settings("[limits]\nparallel_agents = 2")
    sleeps = {name: [call("shell", command="sleep 60")] for name in "abc"}
    cast(bench, parent=[spawn("a", background=True), spawn("b", "c")], **sleeps)
    async with bench.agent() as agent:
        turn = asyncio.create_task(agent.turn(Text("go")))
        await until(
            lambda: sum(isinstance(e.event, ToolStarted) for e in bench.shown(SubagentEvent)) == 2
        )
        turn.cancel()
        await asyncio.wait([turn])
        assert requests_of(bench, "c") == []
        await agent.turn(Text("again"))
    assert b"was cancelled" in bench.last.body
    assert len(requests_of(bench, "a")) == len(requests_of(bench, "b")) == 1


async def test_subagents_spend_from_the_parents_budget(bench):
    (bench.workspace / "big").write_text("a line of ordinary words\n" * 1000)
    cast(bench, parent=[spawn("a")], a=[call("read", path="big")])
    await work(bench, max_dollars=0.02)
    assert len(requests_of(bench, "a")) == 1
    assert b"Stopped at the limit" in bench.last.body


async def test_a_failing_subagent_is_a_tool_error(bench):
    cast(bench, parent=[spawn("a")], a=[Fault(400, "not today")])
    assert (await work(bench)).ending == "done"
    assert b"not today" in bench.last.body


async def test_a_background_subagent_reports_in_a_note_while_the_parent_is_kept_warm(timed_bench):
    bench = timed_bench
    bench.settings('[roles.worker]\nkeepalive = "off"')
    hold(bench.workspace)
    cast(bench, parent=[spawn("a", background=True), Answer("I will wait.")], a=[HELD])
    async with bench.agent() as agent:
        turn = asyncio.create_task(agent.turn(Text("go")))
        await until(lambda: agent.last_words == "I will wait." and requests_of(bench, "a"))
        await pass_time(bench.clock, agent, 400)
        await release(bench.workspace)
        await turn
    parent = requests_of(bench, "parent")
    assert [each.keepalive for each in parent] == [False, False, True, False]
    assert parent[-1].usage.cache_read == parent[1].usage.prompt
    assert [b.role for b in parent[-1].prompt.blocks if b"report of a" in b.content] == ["user"]


async def test_a_jobs_end_arrives_once_as_a_note(bench):
    hold(bench.workspace)
    steps = [call("shell", command="cat held", background=True), Answer("started")]
    bench.lab.script = [*steps, Answer("seen"), Answer("nothing new")]
    async with bench.agent() as agent:
        await agent.turn(Text("go"))
        await release(bench.workspace)
        await until(lambda: not agent.parts.background.is_running("1"))
        await agent.turn(Text("and?"))
        assert "exited with code 0" in bench.added_last()
        await agent.turn(Text("and?"))
    assert bench.last.body.count(b"released") == 1


def test_a_job_outlives_kill_9_and_is_found_on_resume(bench):
    hold(bench.workspace)
    start = call("shell", command="cat held", background=True)
    bench.lab.script = [
        start,
        Fault(stream="hang"),
        call("job", id="1", action="wait"),
        Answer("done"),
    ]
    process = subprocess.Popen(
        bench.command("--yes", "go"), cwd=bench.workspace, stdin=subprocess.DEVNULL
    )
    wait_until(lambda: len(bench.lab.script) == 2)
    process.kill()
    process.wait()
    resumed = subprocess.Popen(
        bench.command("--continue"), cwd=bench.workspace, stdin=subprocess.DEVNULL
    )
    wait_until(lambda: len(bench.lab.script) == 1)
    (bench.workspace / "held").write_text("released")
    assert resumed.wait() == 0
    assert bench.last.body.count(b"released") == 1
    assert breaks(bench.lab.exchanges) == []


async def test_a_report_that_the_parent_never_got_is_found_on_resume(bench):
    cast(bench, parent=[spawn("a", background=True), Answer("I will wait.")])
    await work(bench)
    [log] = Path(os.environ["WARMLINE_HOME"]).glob("projects/*/sessions/*.jsonl")
    log.write_text(log.read_text().partition('{"type":"note","topic":"job"')[0])
    await bench.turn("and?", continue_latest=True)
    assert b"report of a" in bench.last.body


async def test_max_steps_bounds_the_run_with_its_subagents(bench):
    first = Answer(calls=[ScriptedCall("agent", {"task": name}) for name in "abc"])
    bench.lab.script = lambda _: call("glob", pattern="*") if bench.lab.exchanges else first
    async with bench.agent(max_steps=5) as agent:
        with pytest.raises(WarmlineError, match="limit of 5 steps"):
            await agent.turn(Text("Go"))
        assert len(bench.lab.exchanges) == 5
        bench.lab.script = [Answer("An aside."), Answer("A new turn.")]
        assert await agent.ask_aside("Why?") == "An aside."
        assert await agent.turn(Text("Again")) == "done"


async def test_the_usual_limit_on_steps_is_each_agents_own(bench):
    bench.settings("[limits]\nsteps = 2")
    steps = [call("agent", task="Look"), call("glob", pattern="*"), Answer("Found.")]
    assert (await bench.turn("Go", steps)).ending == "done"


async def test_a_message_ends_a_wait_and_the_job_goes_on(bench):
    hold(bench.workspace)
    bench.lab.script = [
        call("shell", command="echo begun; cat held", background=True),
        call("job", id="1", action="wait"),
        Answer("Heard."),
    ]
    async with bench.agent() as agent:
        turn = asyncio.create_task(agent.turn(Text("Build")))
        await until(lambda: any(each.text == "begun\n" for each in bench.shown(ToolOutput)))
        agent.queue((Text("Never mind"),))
        assert await turn == "done"
        assert "the user sent a message. Job 1" in bench.added_last()
        assert "Never mind" in bench.added_last()
        assert list(agent.status().jobs) == ["1"]
        await release(bench.workspace)
    assert breaks(bench.lab.exchanges) == []
