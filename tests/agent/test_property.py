"""Random lives of a session. Whatever happens, the server must see no undeclared break."""

import asyncio
import os
import random
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from tests.support.agents import CHAT, CLAUDE, GPT, pieces, until
from tests.support.waits import pass_time
from warmline.errors import WarmlineError
from warmline.lab.script import Answer, Fault, ScriptedCall
from warmline.session.events import Break, Replied, RequestSent
from warmline.session.log import read_log
from warmline.session.store import fork_log
from warmline.transport.http import HttpTransport
from warmline.wire.messages import Text

MODELS = [CLAUDE, GPT, CHAT, "anthropic/claude-sonnet-4-6"]
SEEDS = range(int(os.environ.get("WARMLINE_TEST_SEEDS", "8")))


class Life:
    def __init__(self, bench, seed):
        self.bench = bench
        self.random = random.Random(seed)
        self.model = MODELS[seed % len(MODELS)]
        self.stack = AsyncExitStack()
        self.agent = None
        self.hung = False
        self.steps = []
        self.bodies = {}
        bench.lab.script = self.answer
        bench.settings('[roles.interactive]\ncheckpoint = "auto"\n[limits]\nretries = 0')

    def answer(self, exchange):
        texts = [block.content for block in exchange.prompt.blocks if block.type == "text"]
        if b"write a checkpoint" in texts[-1]:
            return Answer("## Goal\nGo on.")
        if any(b"subtask" in text for text in texts) and b"You are a subagent" in exchange.body:
            return Answer("report")
        step = self.steps.pop(0) if self.steps else Answer("done", reasoning="finally")
        self.hung = isinstance(step, Fault) and step.stream == "hang"
        return step

    def some_call(self):
        pick = self.random.choice
        return pick(
            [
                ScriptedCall("read", {"path": pick(["app.py", "big.txt", "pkg/a.py", "missing"])}),
                ScriptedCall("write", {"path": "new.txt", "content": str(self.random.random())}),
                ScriptedCall("grep", {"pattern": "value_1"}),
                ScriptedCall("shell", {"command": "echo hello", "background": pick([True, False])}),
                ScriptedCall(
                    "agent",
                    {
                        "task": "subtask",
                        "fork": pick([True, False]),
                        "background": pick([True, False]),
                    },
                ),
                ScriptedCall("read", '{"path": '),
            ]
        )

    async def open(self, **choices):
        await self.stack.aclose()
        transport = Witness(self)
        self.stack.push_async_callback(transport.close)
        opening = self.bench.agent(self.model, kind="interactive", transport=transport, **choices)
        self.agent = await self.stack.enter_async_context(opening)

    async def turn(self, ending=None):
        pick = self.random.choice
        self.steps = [
            Answer(
                pick(["", "text"]),
                [self.some_call() for _ in range(pick([1, 1, 3]))],
                pick(["", "hmm"]),
            )
            for _ in range(pick([0, 1, 2]))
        ] + ([ending] if ending else [])
        self.hung = False
        turn = asyncio.create_task(self.agent.turn(Text(f"prompt {self.random.random()}")))
        await until(lambda: turn.done() or self.hung)
        turn.cancel()
        [outcome] = await asyncio.gather(turn, return_exceptions=True)
        assert not isinstance(outcome, Exception) or (ending and isinstance(outcome, WarmlineError))

    async def cancel(self):
        await self.turn(Fault(stream="hang"))

    async def failure(self):
        faults = [
            Fault(500),
            Fault(stream="cut"),
            Fault(400, "prompt is too long"),
            Answer(stop="refusal"),
        ]
        await self.turn(self.random.choice(faults))

    async def mode(self):
        self.agent.set_mode(self.random.choice(["plan", "build"]))

    async def effort(self):
        self.agent.set_effort(self.random.choice(["low", "high", "max"]))

    async def rules(self):
        (self.bench.workspace / "AGENTS.md").write_text(f"Rule {self.random.random()}")

    async def wait(self):
        await pass_time(self.bench.clock, self.agent, self.random.choice([280, 2000, 86400]))

    async def checkpoint(self):
        """Written now, and swapped in by the next turn, which finds the cache cold."""
        if self.agent.parts.checkpoints.possible:
            await self.agent.parts.keeper.stop()
            assert await self.agent.parts.checkpoints.write()
            await self.random.choice([self.resume, self.mode])()
            self.bench.clock.advance(86400)
            await self.turn()

    async def resume(self):
        await self.open(resume=self.agent.id)

    async def crash(self):
        """The process dies at any byte of a turn's log. Nothing is sent before it is logged."""
        path = self.agent.parts.recorder.log.path
        start = path.stat().st_size
        await self.turn()
        await self.stack.aclose()
        os.truncate(path, self.random.randint(start, path.stat().st_size))
        await self.open(resume=path.stem)

    async def fork(self):
        path = self.agent.parts.recorder.log.path
        log = fork_log(path, *read_log(path), self.bench.clock.now())
        log.close()
        await self.open(resume=log.header.id)


class Witness(HttpTransport):
    """Notes which logged request each body belongs to."""

    def __init__(self, life):
        super().__init__()
        self.life = life

    async def exchange(self, url, headers, body, *rest):
        event = self.life.bench.events[-1]
        while hasattr(event, "event"):
            event = event.event
        self.life.bodies[identity(event)] = body
        await super().exchange(url, headers, body, *rest)


def identity(request):
    return request.purpose, request.kept, request.digests, request.size, str(request.parameters)


def check(life):
    """Follows every log, and compares the bodies themselves, as the server got them."""
    received = {exchange.body: pieces(exchange) for exchange in life.bench.lab.exchanges}
    seen = []
    for path in Path(os.environ["WARMLINE_HOME"]).glob("projects/*/*/*.jsonl"):
        ancestor, overflowed = [], False
        for event in read_log(path)[1]:
            seen.append(event)
            overflowed |= "too long" in getattr(event, "reason", "")
            if isinstance(event, Break):
                assert event.declared
                ancestor, overflowed = [], False
            elif isinstance(event, RequestSent):
                request = received.get(life.bodies[identity(event)])
                if request and not (overflowed and event.purpose == "summary"):
                    assert request[: len(ancestor)] == ancestor
                    ancestor = request if event.purpose == "step" else ancestor
    return seen


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_undeclared_break(timed_bench, seed):
    workspace = timed_bench.workspace
    (workspace / "big.txt").write_text("a long file\n" * 1500)
    (workspace / "pkg").mkdir()
    (workspace / "pkg" / "AGENTS.md").write_text("Nested rules.")
    life = Life(timed_bench, seed)
    moves = [life.cancel, life.failure, life.mode, life.effort, life.rules, life.wait]
    moves += [life.resume, life.crash, life.fork, life.checkpoint, life.turn, life.turn, life.turn]
    async with life.stack:
        await life.open()
        await life.turn()
        for move in life.random.sample(moves * 2, 2 * len(moves)):
            await move()
        await life.turn()
        assert life.agent.last_words == "done"
    seen = check(life)
    assert sum(isinstance(event, Replied) for event in seen) > 15
