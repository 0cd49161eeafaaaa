"""What the agent adds to a bare HTTP client: at start-up, at each step, and on resuming.
Also how a step, a list of sessions and an edit grow with their size.

Each pair is measured in turns, in one run, against a server that does no work.
"""

import asyncio
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import msgspec

from warmline.agent.agent import Agent
from warmline.agent.factory import open_agent
from warmline.agent.options import Options, Services
from warmline.config import other_agents
from warmline.session import events
from warmline.session.listing import index_path
from warmline.tools.base import ToolError
from warmline.tools.edit import Edit
from warmline.wire.messages import Text, ToolCall, ToolResult

MODEL = "anthropic/claude-sonnet-5-5"
BARE_SCRIPT = "import httpx2, sys; httpx2.post(sys.argv[1], json={'messages': []})"

# It prints the time at which a request to /start arrives, and answers that one when told to.
SERVER = r"""
import http.server, json, sys, time
EVENTS = [
    {"type": "message_start", "message": {}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "ok"}},
    {"type": "message_stop"},
]
REPLY = "".join(f"data: {json.dumps(event)}\n\n" for event in EVENTS).encode()
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, wbufsize, log_message = "HTTP/1.1", -1, lambda *_: None
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        if self.path.startswith("/start"):
            print(time.monotonic(), flush=True)
            sys.stdin.readline()
        self.send_response(200)
        self.send_header("content-length", len(REPLY))
        self.end_headers()
        self.wfile.write(REPLY)
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@contextmanager
def idle_server() -> Iterator[tuple[subprocess.Popen[str], str]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", SERVER], stdin=pipe, stdout=pipe, text=True
    ) as server:
        try:
            yield server, f"http://127.0.0.1:{server.stdout.readline().strip()}"
        finally:
            server.kill()


def to_first_request(command, server, environ, workspace) -> tuple[float, float, float]:
    """Seconds from starting the process, and its CPU seconds and peak megabytes by then."""
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    started = time.monotonic()
    with subprocess.Popen(command, env=environ, cwd=workspace, **quiet) as process:
        seconds = float(server.stdout.readline()) - started
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        cpu = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9
        print(file=server.stdin, flush=True)
    return seconds, cpu, int(peak[1]) / 1024


def start_up(server, url, environ, workspace) -> None:
    warmline = Path(sys.executable).with_name("warmline")
    commands = [
        [sys.executable, "-c", BARE_SCRIPT, f"{url}/start"],
        [warmline, "run", "--model", MODEL, "--base-url", f"{url}/start", "hello"],
    ]
    rounds = [
        [to_first_request(c, server, environ, workspace) for c in commands] for _ in range(21)
    ]
    for measure, name in enumerate(("wall", "CPU")):
        bare, ours = (
            statistics.median(each[side][measure] for each in rounds[1:]) for side in (0, 1)
        )
        times = f"{ours * 1e3:.0f} ms, bare {bare * 1e3:.0f} ms"
        print(f"start to first request, {name}: {times}: {ours / bare:.2f}x")
    megabytes = max(each[1][2] for each in rounds[1:])
    print(f"peak memory by then: {megabytes:.0f} MB")


def add_steps(agent: Agent, count: int, result_size: int) -> None:
    """Four events a step, as a real one logs."""
    record = agent.parts.recorder.record
    for _ in range(count):
        call = ToolCall(os.urandom(8).hex(), "read", '{"path":"src/module.py"}')
        text = (f'    value = lookup("{call.id}", default=None)\n' * result_size)[:result_size]
        record(
            events.RequestSent("step", 0, MODEL, {}, agent.parts.conversation.steps * 3, ("a",) * 3)
        )
        record(events.Replied("step", (Text("Reading the next file."), call), "tool_calls", None))
        record(events.ToolStarted(call.id, "read", "src/module.py"))
        record(events.ToolFinished(ToolResult(call.id, text)))
    agent.parts.conversation.ancestor = None


async def step(options: Options, services: Services) -> None:
    async with (
        open_agent(options, lambda _: None, services) as agent,
        httpx2.AsyncClient() as client,
    ):
        agent.parts.recorder.record(events.UserMessage((Text("Read everything."),)))
        add_steps(agent, 200, 3700)
        await agent.turn()
        bare, ours = [], []
        for _ in range(60):
            started = time.perf_counter()
            await agent.turn(Text("Go on."))
            ours.append(time.perf_counter() - started)
            body = msgspec.json.decode(encoded := agent.parts.client.prepare().body)
            started = time.perf_counter()
            await client.post(options.base_url, json=body)
            bare.append(time.perf_counter() - started)
    bare_ms, ours_ms = statistics.median(bare) * 1e3, statistics.median(ours) * 1e3
    size = f"{len(encoded) // 4000}k tokens"
    print(f"a step at {size}: {ours_ms:.1f} ms, bare {bare_ms:.1f} ms: {ours_ms / bare_ms:.2f}x")


async def resume(choices, services: Services) -> None:
    for count in (2_500, 5_000, 10_000, 20_000):
        async with open_agent(Options(**choices), lambda _: None, services) as agent:
            agent.parts.recorder.record(events.UserMessage((Text("Read everything."),)))
            add_steps(agent, count // 4, 400)
        times = []
        for _ in range(7):
            started = time.process_time()
            async with open_agent(
                Options(**choices, resume=agent.id), lambda _: None, services
            ) as again:
                again.parts.client.prepare()
                times.append(time.process_time() - started)
        took = statistics.median(times)
        print(
            f"resume {count:>6,} events: {took * 1e3:.0f} ms, {took / count * 1e6:.1f} µs an event"
        )


async def step_growth(options: Options, services: Services) -> None:
    """The bare client posts the finished bytes, which no agent can avoid."""
    for count in (200, 2_000):
        async with (
            open_agent(options, lambda _: None, services) as agent,
            httpx2.AsyncClient() as client,
        ):
            agent.parts.recorder.record(events.UserMessage((Text("Read everything."),)))
            add_steps(agent, count, 400)
            await agent.turn()
            bare, ours = [], []
            for _ in range(30):
                started = time.process_time()
                await agent.turn(Text("Go on."))
                ours.append(time.process_time() - started)
                body = agent.parts.client.prepare().body
                started = time.process_time()
                await client.post(options.base_url, content=body)
                bare.append(time.process_time() - started)
        ours_ms, bare_ms = statistics.median(ours) * 1e3, statistics.median(bare) * 1e3
        print(
            f"CPU of a step after {count:>5,} steps, {len(body) / 1e6:.2f} MB: "
            f"{ours_ms:.1f} ms, posting the bytes alone {bare_ms:.1f} ms"
        )


async def listing(options: Options, services: Services, environ) -> None:
    async with open_agent(options, lambda _: None, services) as agent:
        agent.parts.recorder.record(events.UserMessage((Text("Read everything."),)))
        add_steps(agent, 200, 2_000)
        log = agent.parts.recorder.log.path
    content = log.read_bytes()
    shutil.rmtree(log.parent)
    log.parent.mkdir()

    def cpu(indexed: bool, limit: str) -> float:
        if not indexed:
            index_path(log.parent).unlink(missing_ok=True)
        command = [Path(sys.executable).with_name("warmline"), "sessions", "--limit", limit]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, cwd=options.workspace, env=environ, capture_output=True, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    cases = {
        "all, indexed": (True, "0"),
        "all, first time": (False, "0"),
        "as a terminal shows them, first time": (False, "40"),
    }
    times = {}
    for count in (100, 1_000):
        for number in range(count):
            log.with_stem(f"{number:010x}").write_bytes(content)
        for name, case in cases.items():
            times[name, count] = statistics.median(cpu(*case) for _ in range(5))
    for name in cases:
        few, many = times[name, 100], times[name, 1_000]
        print(
            f"CPU to list sessions of {len(content) / 1e6:.1f} MB, {name}: "
            f"100 in {few:.2f} s, 1,000 in {many:.2f} s: {many / few:.2f}x"
        )


async def edits(options: Options, services: Services) -> None:
    entry = '"p{0}": {{\n"version": "1",\n"url": "https://old/{0}",\n"dev": true\n}},\n'
    cases = {"every fifth line": "//old", "no match": '"url": "https://older/77",'}
    async with open_agent(options, lambda _: None, services) as agent:
        context = agent.parts.tool_context()
        for name, old in cases.items():
            times = []
            for lines in (10_000, 100_000):
                text = "".join(map(entry.format, range(lines // 5)))
                (options.workspace / "lock").write_text(text)
                arguments = {"path": "lock", "old": old, "new": "//new", "all": True}
                started = time.process_time()
                with suppress(ToolError):
                    await Edit().prepare(arguments, context).run()
                times.append(f"{lines:,} lines in {time.process_time() - started:.2f} s")
            print(f"CPU of an edit, {name}: {', '.join(times)}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, idle_server() as (server, url):
        workspace = Path(scratch, "repository")
        subprocess.run(["git", "init", "-q", workspace], check=True)
        (workspace / "AGENTS.md").write_text("Use tabs.\n")
        environ = {"PATH": os.environ["PATH"], "HOME": scratch, "ANTHROPIC_API_KEY": "dummy"}
        environ[other_agents.MANAGED_FOLDER_VARIABLE] = scratch
        start_up(server, url, environ, workspace)
        environ["WARMLINE_HOME"] = f"{scratch}/home"
        choices = {"model": MODEL, "base_url": url, "workspace": workspace}
        services = Services(environ=environ)
        asyncio.run(step(Options(**choices), services))
        asyncio.run(resume(choices, services))
        asyncio.run(step_growth(Options(**choices), services))
        asyncio.run(edits(Options(**choices), services))
        asyncio.run(listing(Options(**choices), services, environ))


if __name__ == "__main__":
    main()
