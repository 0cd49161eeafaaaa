"""Runs the agent against the lab, in this process or as the installed command."""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from itertools import pairwise
from pathlib import Path

from warmline.agent.factory import open_agent
from warmline.agent.options import Options, Services
from warmline.lab.script import Answer, ScriptedCall
from warmline.wire.messages import Text

CLAUDE = "anthropic/claude-sonnet-5-5"
GPT = "openai/gpt-6.1-sol"
CHAT = "chat/local-model"
MODELS = [CLAUDE, GPT, CHAT]
KEY = "sk-test-0123456789abcdef"
WARMLINE = str(Path(sys.executable).with_name("warmline"))


def call(name, /, **arguments):
    return Answer(calls=[ScriptedCall(name, arguments)])


def split(**given):
    """Keyword arguments as the options and the services that they name."""
    services = {name: given.pop(name) for name in Services.__struct_fields__ if name in given}
    return Options(**given), Services(**services)


class Bench:
    """A repository, a lab, and the events that the agent showed."""

    def __init__(self, lab, workspace, clock):
        self.lab = lab
        self.workspace = workspace
        self.clock = clock
        self.events = []

    def base_url(self, model):
        return self.lab.base_url("anthropic" if model.startswith("anthropic/") else "chat")

    def settings(self, text):
        home = Path(os.environ["WARMLINE_HOME"])
        home.mkdir(exist_ok=True)
        (home / "config.toml").write_text(text)

    @asynccontextmanager
    async def agent(self, model=CLAUDE, **choices):
        defaults = {"workspace": self.workspace, "approve_all": True, "clock": self.clock}
        options, services = split(model=model, base_url=self.base_url(model), **defaults | choices)
        async with open_agent(options, self.events.append, services) as agent:
            yield agent

    async def turn(self, prompt, steps=(), model=CLAUDE, **choices):
        """One process's worth of work. The script ends with a plain answer."""
        self.lab.script = [*steps, Answer("done")]
        async with self.agent(model, **choices) as agent:
            return agent.result(await agent.turn(Text(prompt)))

    def command(self, *arguments, model=CLAUDE):
        return [WARMLINE, "run", "--model", model, "--base-url", self.base_url(model), *arguments]

    def run(self, *arguments, model=CLAUDE, **options):
        return self.execute(self.command(*arguments, model=model), **options)

    def execute(self, command, **options):
        defaults = {"cwd": self.workspace, "input": "", "timeout": 120}
        return subprocess.run(command, capture_output=True, text=True, **defaults | options)

    def shown(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def last(self):
        return self.lab.exchanges[-1]

    def added_last(self):
        """What the last request holds beyond the one before it."""
        before = len(self.lab.exchanges[-2].prompt.blocks)
        return "\n".join(block.content.decode() for block in self.last.prompt.blocks[before:])


def unmarked(value):
    if isinstance(value, dict):
        markers = ("cache_control", "prompt_cache_breakpoint")
        return {key: unmarked(inner) for key, inner in value.items() if key not in markers}
    return [unmarked(inner) for inner in value] if isinstance(value, list) else value


def pieces(exchange):
    """A request in cache order. Shares no code with the guard, so that it can check the guard."""
    body = unmarked(json.loads(exchange.body))
    history = body.pop("messages", None) or body.pop("input")
    for free in ("stream", "max_tokens", "prompt_cache_options"):
        body.pop(free, None)
    return [json.dumps(piece) for piece in (body, *history)]


def extends(earlier, later):
    return pieces(later)[: len(pieces(earlier))] == pieces(earlier)


def breaks(exchanges):
    """The positions of the requests that do not extend the one before."""
    return [i for i, pair in enumerate(pairwise(exchanges), 1) if not extends(*pair)]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
