"""Random lives of a session. Whatever happens, the server must see no undeclared break and no
request that it refuses, and a fold must lose nothing."""

import asyncio
import os
import random
import re
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from tests.support.agents import CHAT, CLAUDE, GPT, pieces, until
from tests.support.catalogs import NO_DOWNLOADS, listing_server, tool
from tests.support.waits import pass_time
from warmline.errors import WarmlineError
from warmline.lab.script import Answer, Fault, ScriptedCall
from warmline.session.events import (
    Break,
    Compacted,
    Folded,
    Replied,
    RequestSent,
    ToolFinished,
    UserMessage,
    Withdrawn,
)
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
        self.poison = None
        fold = ("cold", "auto")[seed // len(MODELS) % 2]
        tools = [tool("open_ticket", "Open a ticket in the tracker.", title="string")]
        bench.settings(
            f'[roles.interactive]\ncheckpoint = "auto"\nfold = "{fold}"\n[limits]\nretries = 0\n'
            + NO_DOWNLOADS
            + listing_server("desk", bench.workspace.parent / "tools.json", tools)
        )

    def answer(self, exchange):
        if self.poison and self.poison in exchange.body:
            return Fault(400, "scripted")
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
                ScriptedCall("read", {"path": "code.py", "offset": pick([1, 20]), "limit": 40}),
                ScriptedCall("discover", {"query": "open a ticket"}),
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

    async def turn(self, ending=None, counts=(0, 1, 2)):
        pick = self.random.choice
        self.steps = [
            Answer(
                pick(["", f"said {self.random.random()}"]),
                [self.some_call() for _ in range(pick([1, 1, 3]))],
                pick(["", "hmm"]),
            )
            for _ in range(pick(counts))
        ] + ([ending] if ending else [])
        self.hung = False
        turn = asyncio.create_task(self.agent.turn(Text(f"prompt {self.random.random()}")))
        await until(lambda: turn.done() or self.hung)
        turn.cancel()
        [outcome] = await asyncio.gather(turn, return_exceptions=True)
        assert not isinstance(outcome, Exception) or (ending and isinstance(outcome, WarmlineError))
        if outcome == "done":
            self.check_nothing_is_lost()

    def check_nothing_is_lost(self):
        """All that was said since the last summary is sent, and so is the tool that was loaded."""
        said = []
        for event in self.agent.events:
            if isinstance(event, Compacted | Withdrawn):
                said = []
            elif isinstance(event, UserMessage):
                said += event.content
            elif isinstance(event, Replied) and event.purpose == "step":
                said += [part for part in event.parts if isinstance(part, Text)]
        body = self.agent.parts.client.prepare().body.decode()
        assert [part.text for part in said if part.text not in body] == []
        keys = self.agent.parts.conversation.history.shown_keys()
        assert "in the tracker" in body or not any(key.startswith("card desk") for key in keys)

    async def fold(self):
        await self.turn(counts=[3, 5])
        await self.agent.fold()

    async def unfold(self):
        if self.agent.parts.conversation.history.is_folded:
            await self.agent.unfold()
            self.agent.set_fold(self.random.choice(["off", "cold", "auto"]))

    async def recall(self):
        body = self.agent.parts.client.prepare().body.decode()
        if handles := re.findall(r"\[#(\d+)\] (?!note)", body):
            handle = int(self.random.choice(handles))
            arguments = {"name": "recall", "arguments": {"handle": handle}}
            await self.turn(Answer(calls=[ScriptedCall("use", arguments)]), counts=[0])
            results = [each for each in self.agent.events if isinstance(each, ToolFinished)]
            assert self.agent.events[handle].full_text in results[-1].result.text

    async def switch(self):
        self.model = self.random.choice(MODELS)
        self.agent.set_model(self.model, self.bench.base_url(self.model))

    async def recover(self):
        """The server starts to refuse something that it took before."""
        poison = self.random.choice(["hmm", f"poison {self.random.random()}"])
        await self.turn(Answer(poison, reasoning=poison), counts=[0])
        self.poison = poison.encode()
        self.agent.allow_recovery()
        await self.turn(counts=[0])
        self.poison = None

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
        await self.random.choice([self.turn, self.fold, self.unfold])()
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
        # A recovery's request is shown only once it has been answered.
        self.life.bodies[identity(event) if isinstance(event, RequestSent) else len(body)] = body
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
                request = received.get(life.bodies.get(identity(event)) or life.bodies[event.size])
                if request and not (overflowed and event.purpose == "summary"):
                    assert request[: len(ancestor)] == ancestor
                    ancestor = request if event.purpose == "step" else ancestor
    return seen


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_undeclared_break(timed_bench, seed):
    workspace = timed_bench.workspace
    (workspace / "big.txt").write_text("a long file\n" * 1500)
    (workspace / "code.py").write_text("".join(f"name_{n} = other_{n}\n" for n in range(99)))
    (workspace / "pkg").mkdir()
    (workspace / "pkg" / "AGENTS.md").write_text("Nested rules.")
    life = Life(timed_bench, seed)
    moves = [life.cancel, life.failure, life.mode, life.effort, life.rules, life.wait]
    moves += [life.resume, life.crash, life.fork, life.checkpoint, life.turn, life.switch]
    moves += [life.fold, life.fold, life.unfold, life.recall, life.recover]
    async with life.stack:
        await life.open()
        await life.turn()
        for move in life.random.sample(moves * 2, 2 * len(moves)):
            await move()
        await life.turn()
        assert life.agent.last_words == "done"
    seen = check(life)
    assert any(isinstance(event, Folded) for event in seen)
    assert sum(isinstance(event, Replied) for event in seen) > 15
