import asyncio
import json
import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tests.support.agents import CHAT, CLAUDE, GPT, Bench, breaks, call, pieces, until
from tests.support.waits import HELD, hold, pass_time, release
from warmline.agent.questions import Answer as Reply
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer, Fault
from warmline.session.events import Compacted, Miss, ToolStarted
from warmline.session.live import Notice
from warmline.tools.jobs import list_jobs
from warmline.transport.http import HttpTransport
from warmline.wire.messages import Text

MINUTE = 60
PROMPT = "Build it. The API must stay stable."
SUMMARY = Answer("## Goal\nBuild it.\n## Constraints\n> The API must stay stable.")


def pings(bench):
    return [exchange for exchange in bench.lab.exchanges if exchange.keepalive]


def notices(bench):
    return " ".join(notice.text for notice in bench.shown(Notice))


@asynccontextmanager
async def in_a_command(bench, model=CLAUDE, **choices):
    hold(bench.workspace)
    bench.lab.script = [HELD, Answer("done")]
    async with bench.agent(model, **choices) as agent:
        turn = asyncio.create_task(agent.turn(Text(PROMPT)))
        await until(lambda: bench.shown(ToolStarted))
        yield agent
        await release(bench.workspace)
        assert await turn == "done"


@pytest.mark.parametrize(
    ("model", "minutes", "count"), [(CLAUDE, 4, 0), (CLAUDE, 20, 4), (GPT, 70, 2)]
)
async def test_a_long_command_keeps_its_cache(timed_bench, model, minutes, count):
    bench = timed_bench
    async with in_a_command(bench, model, effort="low") as agent:
        await pass_time(bench.clock, agent, minutes * MINUTE)
    first = bench.lab.exchanges[0]
    assert [pieces(ping) for ping in pings(bench)] == [pieces(first)] * count
    assert all(
        ping.headers.get("anthropic-beta") == first.headers.get("anthropic-beta")
        for ping in pings(bench)
    )
    assert bench.last.usage.cache_read == first.usage.prompt
    assert len(agent.parts.conversation.history.turns) == 4
    if count:
        line = agent.statement().lines[1]
        assert (line.name, line.calls) == ("keep-alives", count)
        assert line.dollars == pytest.approx(count * first.usage.prompt * 0.1e-6)


@pytest.mark.parametrize(
    ("settings", "model", "count"),
    [
        ('[roles.headless]\nkeepalive = "off"', CLAUDE, 0),
        ("[limits]\nkeepalive_dollars = 0.0005", CLAUDE, 2),
        ("", CLAUDE, 24),
        ("", CHAT, 0),
        (f'[models."{CLAUDE}"]\nmin_tokens = 50000', CLAUDE, 0),
    ],
    ids=["off", "the cap", "break-even", "no expiry", "too short to cache"],
)
async def test_what_stops_keep_alives(timed_bench, settings, model, count):
    timed_bench.settings(settings)
    async with in_a_command(timed_bench, model) as agent:
        await pass_time(timed_bench.clock, agent, 300 * MINUTE)
    assert len(pings(timed_bench)) == count


async def test_after_one_misses_no_more_are_sent(timed_bench):
    async with in_a_command(timed_bench) as agent:
        timed_bench.lab.simulator.forget()
        await pass_time(timed_bench.clock, agent, 20 * MINUTE)
    assert len(pings(timed_bench)) == 1
    assert timed_bench.shown(Miss)[0].kind == "unexplained"


async def test_none_is_sent_once_a_suspend_has_outlived_the_cache(timed_bench):
    async with in_a_command(timed_bench) as agent:
        await pass_time(timed_bench.clock, agent, MINUTE)
        timed_bench.clock.advance(10 * MINUTE)
        await pass_time(timed_bench.clock, agent, 10 * MINUTE)
    assert pings(timed_bench) == []


async def test_a_failed_keep_alive_does_not_fail_the_task(timed_bench):
    async with in_a_command(timed_bench) as agent:
        key, timed_bench.lab._key = timed_bench.lab._key, "another"
        await pass_time(timed_bench.clock, agent, 20 * MINUTE)
        timed_bench.lab._key = key
    assert [ping.status for ping in pings(timed_bench)] == [401]
    assert "keep-alive failed" in notices(timed_bench)


async def test_a_slow_reply_is_a_wait(timed_bench):
    bench = timed_bench
    bench.lab.script = [Answer(calls=call("glob", pattern="*").calls, seconds=400), Answer("done")]
    async with bench.agent() as agent:
        turn = asyncio.create_task(agent.turn(Text(PROMPT)))
        await until(lambda: bench.clock.now() + 400 in bench.clock.sleepers)
        await pass_time(bench.clock, agent, 399, others=1)
        bench.clock.advance(1)
        await turn
    assert len(pings(bench)) == 1
    assert bench.last.usage.cache_read == bench.lab.exchanges[0].usage.prompt


async def test_an_approval_is_a_wait_and_an_idle_user_is_given_up_on_sooner(timed_bench):
    bench = timed_bench

    async def ask(question):
        await pass_time(bench.clock, agent, 6 * MINUTE)
        return Reply("yes")

    bench.lab.script = [call("write", path="x", content="1"), Answer("done")]
    async with bench.agent(kind="interactive", ask=ask, approve_all=False) as agent:
        await agent.turn(Text(PROMPT))
        assert len(pings(bench)) == 1
        await pass_time(bench.clock, agent, 300 * MINUTE)
    assert 2 < len(pings(bench)) < 20


def marker_lifetimes(exchange):
    return [
        block.marker or "default" for block in exchange.prompt.blocks if block.marker is not None
    ]


async def test_the_tiers_get_the_longest_lifetime_that_any_role_uses(bench):
    bench.settings('[roles.interactive]\nttl = "1h"')
    result = await bench.turn("task")
    assert marker_lifetimes(bench.last) == ["1h", "1h", "default"]
    assert list(result.ledger.writes_by_ttl) == ["5m", "1h"]
    assert result.ledger.warnings == []


async def test_auto_follows_a_roles_own_waits_and_is_frozen_at_the_start(timed_bench):
    bench = timed_bench
    bench.settings('[roles.slow]\nkeepalive = "off"\n[roles.headless]\nkeepalive = "off"')
    bench.lab.script = lambda exchange: Answer("done")
    async with bench.agent(role="slow") as agent:
        for _ in range(25):
            await agent.turn(Text("more"))
            bench.clock.advance(20 * MINUTE)
    await bench.turn("resumed", continue_latest=True)
    assert set(marker_lifetimes(bench.last)) == {"default"}
    await bench.turn("a new session", role="slow")
    assert set(marker_lifetimes(bench.last)) == {"1h"}
    await bench.turn("another role")
    assert marker_lifetimes(bench.last)[-1] == "default"


async def test_a_route_without_a_keep_alive_gets_the_longer_lifetime(bench):
    with LabProvider([], provider="openrouter") as lab:
        await Bench(lab, bench.workspace, bench.clock).turn(
            "task", model="openrouter/anthropic/claude-sonnet-5.5"
        )
    assert set(marker_lifetimes(lab.exchanges[0])) == {"1h"}


async def test_the_ledger_warns_when_another_lifetime_was_billed(bench):
    class StripsLifetimes(HttpTransport):
        async def exchange(self, url, headers, body, *rest):
            await super().exchange(url, headers, body.replace(b',"ttl":"1h"', b""), *rest)

    bench.settings('[roles.headless]\nttl = "1h"')
    result = await bench.turn("task", transport=(gateway := StripsLifetimes()))
    await gateway.close()
    assert result.ledger.warnings == ["A lifetime of 1h was requested, but the server billed 5m."]


@pytest.mark.parametrize(("keepalive", "kept"), [("auto", True), ("off", False)])
def test_a_real_run_keeps_a_three_second_cache_through_an_eight_second_command(
    bench, keepalive, kept
):
    bench.settings(
        f'[roles.headless]\nkeepalive = "{keepalive}"\n[models."{CLAUDE}"]\nttl_seconds = 3'
    )
    script = [call("shell", command="sleep 8"), Answer("done")]
    with LabProvider(script, overrides={CLAUDE: {"ttl_seconds": 3}}) as lab:
        done = Bench(lab, bench.workspace, None).run("--yes", "--json", "build")
    assert json.loads(done.stdout.splitlines()[-1])["text"] == "done"
    assert (lab.exchanges[-1].usage.cache_read == lab.exchanges[0].usage.prompt) == kept
    assert (len(lab.exchanges) > 2) == kept


class TestCheckpoints:
    async def idle(
        self, bench, minutes, setting="auto", summary=SUMMARY, first=(), come_back=True, **choices
    ):
        """A large context, then a user who is away."""
        bench.settings(f'[roles.interactive]\ncheckpoint = "{setting}"\nfold = "off"')
        for number in range(12):
            (bench.workspace / f"f{number}").write_text(f"a longer line of file {number}\n" * 1000)
        steps = [*first, call("write", path="new.py", content="x = 1\n")]
        steps += [call("read", path=f"f{number}") for number in range(12)]
        steps += [Answer("Which name?")]

        def script(exchange):
            if b"write a checkpoint" in exchange.prompt.blocks[-1].content:
                return summary
            return steps.pop(0) if steps else Answer("done")

        bench.lab.script = script
        async with bench.agent(kind="interactive", **choices) as agent:
            await agent.turn(Text(PROMPT))
            self.before = bench.last
            await pass_time(bench.clock, agent, minutes * MINUTE)
            self.written = agent.parts.conversation.checkpoint
            if come_back:
                assert await agent.turn(Text("The second one.")) == "done"

    async def test_one_is_written_warm_and_used_on_a_cold_return(self, timed_bench):
        await self.idle(timed_bench, 300)
        [summary] = [
            each for each in timed_bench.lab.exchanges if b"write a checkpoint" in each.body
        ]
        assert (summary.usage.cache_read, summary.usage.cache_write) == (
            self.before.usage.prompt,
            0,
        )
        assert timed_bench.last.usage.prompt < self.before.usage.prompt / 10
        for kept in (PROMPT, "new.py", "- read f3", "Which name?", "The second one.", "Today is"):
            assert kept.encode() in timed_bench.last.body

    async def test_a_warm_return_carries_on_whole(self, timed_bench):
        await self.idle(timed_bench, 300)
        summary = next(
            each for each in timed_bench.lab.exchanges if b"write a checkpoint" in each.body
        )
        minutes = (summary.at - self.before.at) / MINUTE + 1
        timed_bench.events.clear()
        (timed_bench.workspace / "new.py").unlink()
        Path(os.environ["WARMLINE_HOME"], "learned.json").unlink()
        await self.idle(timed_bench, minutes)
        assert self.written
        assert timed_bench.last.usage.cache_read == self.before.usage.prompt

    @pytest.mark.parametrize("choice", ["yes", "no"])
    async def test_ask_gives_both_prices(self, timed_bench, choice):
        asked = []

        async def ask(question):
            asked.append(question)
            return Reply(choice)

        await self.idle(timed_bench, 300, "ask", ask=ask)
        assert [(each.kind, each.detail.count("$")) for each in asked] == [("checkpoint", 2)]
        assert bool(timed_bench.shown(Compacted)) == (choice == "yes")

    @pytest.mark.parametrize("setting", ["off", "ask"])
    async def test_off_or_with_nobody_to_ask_the_full_history_stays(self, timed_bench, setting):
        await self.idle(timed_bench, 300, setting)
        assert breaks(timed_bench.lab.exchanges) == []

    @pytest.mark.parametrize(
        ("summary", "why"),
        [
            (Answer("## Constraints\n> The API may change."), "not in the log"),
            (call("read", path="f0"), "no summary"),
            (Answer("long " * 3000), "over 12,000"),
            (Fault(400, "no"), "no checkpoint was written"),
        ],
    )
    async def test_an_unsound_one_is_not_used_and_fails_nothing(self, timed_bench, summary, why):
        await self.idle(timed_bench, 300, summary=summary)
        assert why in notices(timed_bench)
        assert b"a longer line of file 0" in timed_bench.last.body

    async def test_one_that_counts_on_a_lost_process_is_not_used(self, timed_bench):
        bench = timed_bench
        hold(bench.workspace)
        job = call("shell", command="cat held", background=True)
        await self.idle(bench, 300, first=[job], come_back=False)
        assert "Job 1 (cat held)" in self.written.text
        await release(bench.workspace)
        [started] = list_jobs(*Path(os.environ["WARMLINE_HOME"]).glob("projects/*/jobs"))
        await started.wait()
        (started.folder / "ending").unlink()
        await bench.turn("back", kind="interactive", continue_latest=True)
        assert "job 1, whose process is gone" in notices(bench)
        assert b"a longer line of file 0" in bench.last.body

    async def test_a_warm_context_that_has_grown_dear_is_handed_off(self, bench):
        bench.settings('[roles.headless]\ncheckpoint = "auto"')
        steps = [call("glob", pattern="*"), SUMMARY]
        result = await bench.turn(f"{PROMPT}\n{'pasted material ' * 80_000}", steps)
        assert bench.last.usage.prompt < 10_000
        assert [line.name for line in result.ledger.lines] == ["steps", "checkpoints"]
        assert "grown dear" in result.ledger.losses[0].reason


async def test_a_keeper_that_failed_says_so_and_the_turn_goes_on(timed_bench, monkeypatch):
    def broken(_):
        raise ArithmeticError("no price")

    monkeypatch.delenv("WARMLINE_STRICT_CACHE")
    monkeypatch.setattr("warmline.agent.waits.keeper.decide", broken)
    async with in_a_command(timed_bench) as agent:
        await pass_time(timed_bench.clock, agent, 6 * MINUTE)
    assert "not kept warm during a wait: ArithmeticError('no price')" in notices(timed_bench)
