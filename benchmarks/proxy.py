"""What `warmline proxy` adds to a request, and how it bears a team's load, mending or not.

Prints the tables of benchmarks/results/proxy.md. `latency` or `load` as an argument runs one part.
The upstream, a bare relay on the same library and each proxy run in processes of their own. Linux
only, for /proc.
"""

import asyncio
import io
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import ExitStack, contextmanager
from itertools import count, islice, product
from pathlib import Path

import aiohttp
from aiohttp import web

BODY_BYTES = 800_000
TIMED_REQUESTS = 200
CODE = 'def parse(text):\n    return [word for word in text.split(" ") if word]\n' * 53
# Conversations, the size of each, requests in each, and how many are sent at once.
LOADS = ((2_000, 100_000, 4, 16), (50, 5_000_000, 6, 50))
REPAIRS = {"proxy": (), "mending": ("--repair", "all")}
# An agent's next request waits for a tool at the least.
PAUSES = {"50 ms apart": 0.05, "back to back": 0}


def event(**data):
    return b"data: %s\n\n" % json.dumps(data).encode()


def reply_to(body):
    """Depends on every byte of the request, so that damage in either direction shows."""
    tokens, stamp = len(body) // 4, zlib.crc32(body)
    usage = {"input_tokens": 0, "cache_read_input_tokens": tokens, "output_tokens": 20}
    return [
        event(type="message_start", message={"usage": usage}),
        event(type="content_block_start", index=0, content_block={"type": "text", "text": ""}),
        *(
            event(
                type="content_block_delta",
                index=0,
                delta={"type": "text_delta", "text": f"{stamp} {n}"},
            )
            for n in range(20)
        ),
        event(type="message_stop"),
    ]


async def answer(request):
    body = await request.read()
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    await response.write(b": ping\n\n")
    for chunk in reply_to(body):
        await response.write(chunk)
        if "slowly" in request.query:
            await asyncio.sleep(0.05)
    return response


def bare_relay(session, upstream):
    async def relay(request):
        headers = {"content-length": request.headers["content-length"]}
        sent = session.post(
            upstream + request.raw_path, data=request.content.iter_any(), headers=headers
        )
        async with sent as answered:
            response = web.StreamResponse(headers={"content-type": answered.content_type})
            await response.prepare(request)
            async for chunk in answered.content.iter_any():
                await response.write(chunk)
            return response

    return relay


async def serve(upstream=None):
    async with aiohttp.ClientSession() as session:
        application = web.Application(client_max_size=10 * BODY_BYTES)
        application.router.add_post(
            "/v1/messages", bare_relay(session, upstream) if upstream else answer
        )
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        print(f"http://127.0.0.1:{runner.addresses[0][1]}", file=sys.stderr, flush=True)
        await asyncio.Event().wait()


def step(name, output):
    call = {"type": "tool_use", "id": name, "name": "read", "input": {"path": name}}
    result = {"type": "tool_result", "tool_use_id": name, "content": f"{name}\n{output}"}
    pair = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    return ", " + json.dumps(pair)[1:-1]


def conversation(number, size, breaks_every=None):
    """Bodies that grow from `size`, in results of 4 KB, with a clock in the system prompt."""
    opening = json.dumps({"role": "user", "content": f"Task {number}"})
    old = step("NAME", CODE)
    for steps in count(1):
        minute = steps // breaks_every if breaks_every else 0
        head = {
            "model": "claude-sonnet-4-6",
            "system": f"Be exact. It is {minute // 60}:{minute % 60:02}.",
            # On a busy machine, a round of 2,000 can outlast the default lifetime.
            "cache_control": {"type": "ephemeral", "ttl": "1h"},
        }
        # Built anew each time, so that 2,000 of them need not be held.
        yield "".join(
            [
                f'{json.dumps(head)[:-1]}, "messages": [{opening}',
                *(old.replace("NAME", f"old-{number}-{n}") for n in range(size // len(old))),
                *(step(f"new-{number}-{n}", "ok") for n in range(steps)),
                "]}",
            ]
        ).encode()


def bodies(first, breaks_every):
    """Conversations of about 400 blocks, each of which grows for 100 steps and then ends."""
    for number in count(first):
        yield from islice(conversation(number, BODY_BYTES, breaks_every), 100)


class Server:
    def __init__(self, process, url, log):
        self.url, self._log, self._proc = url, log, Path(f"/proc/{process.pid}")

    def cpu_seconds(self):
        fields = (self._proc / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    async def idle(self):
        spent = None
        while spent != (spent := self.cpu_seconds()):
            await asyncio.sleep(0.1)

    def peak_megabytes(self):
        return int(re.search(r"VmHWM:\s+(\d+)", (self._proc / "status").read_text())[1]) / 1024

    def lines(self):
        """A proxy prints one for each request that it has analysed."""
        return re.findall(r"(?m)^#\d.*", self._log.read_text())


@contextmanager
def started(folder, *arguments):
    with tempfile.NamedTemporaryFile(dir=folder) as log:
        environment = os.environ | {"WARMLINE_HOME": str(folder)}
        process = subprocess.Popen(
            [sys.executable, "-m", *arguments], stdout=log, stderr=log, env=environment
        )
        try:
            while not (
                url := re.search(r"http://127.0.0.1:\d+\b(?=\D)", Path(log.name).read_text())
            ):
                assert process.poll() is None, Path(log.name).read_text()
                time.sleep(0.05)
            yield Server(process, url[0], Path(log.name))
        finally:
            process.terminate()
            process.wait()


async def exchange(session, server, body, query=""):
    """Seconds to the first byte of the reply's body, and whether the request arrived unchanged."""
    began = time.perf_counter()
    async with session.post(f"{server.url}/v1/messages{query}", data=io.BytesIO(body)) as response:
        first = await response.content.readany()
        seconds = time.perf_counter() - began
        reply = first + await response.read()
    assert reply.endswith(reply_to(b"")[-1])
    return seconds, reply == b"".join([b": ping\n\n", *reply_to(body)])


async def latency(session, servers, source, pause):
    """Runs of ten, in shuffled order, so that all feel the same load."""
    times = {name: [] for name in servers}
    cpu = {name: -server.cpu_seconds() for name, server in servers.items()}
    order = random.Random(0)
    for _ in range(TIMED_REQUESTS // 10):
        run = [next(source) for _ in range(10)]
        for name in order.sample(list(servers), len(servers)):
            for body in run:
                times[name].append((await exchange(session, servers[name], body))[0] * 1000)
                await asyncio.sleep(pause)
            await servers[name].idle()  # Its analysis must not slow the next server's turn.
    medians = {name: statistics.median(each) for name, each in times.items()}
    added = {name: medians[name] - medians["direct"] for name in servers}
    spent = [(cpu[n] + s.cpu_seconds()) / TIMED_REQUESTS * 1000 for n, s in servers.items()]
    return [
        f"{medians['direct']:.1f} ms",
        f"{added['bare']:.1f} ms",
        *(f"{added[name]:.1f} ms, {added[name] / added['bare']:.2f}x" for name in REPAIRS),
        " / ".join(f"{each:.1f}" for each in spent[1:]) + " ms",
    ]


async def measure_latency(servers):
    print_header(
        *("Client", "Requests", "Direct, first byte", "Bare relay adds", "Proxy adds"),
        *("Mending adds", "CPU a request: bare / proxy / mending"),
    )
    async with aiohttp.ClientSession() as session:
        for server in servers.values():
            await exchange(session, server, next(bodies(0, None)))
        await asyncio.sleep(5)  # The first analysis loads the price list.
        cases = product({"appends": None, "breaks every time": 1}.items(), PAUSES.items())
        for number, ((client, breaks_every), (pace, pause)) in enumerate(cases, 1):
            source = bodies(10 * number, breaks_every)
            print_row(client, pace, *await latency(session, servers, source, pause))


async def measure_load(name, proxy, conversations, size, requests, at_once):
    """Every request but a conversation's first breaks its cache. None waits for the analysis."""
    sources = [conversation(number, size, breaks_every=1) for number in range(conversations)]
    total, room = conversations * requests, asyncio.Semaphore(at_once)

    async def send(source):
        async with room:
            query = "?slowly" if at_once == conversations else ""
            return (await exchange(session, proxy, next(source), query))[1]

    async with aiohttp.ClientSession() as session:
        began, cpu, unchanged = time.perf_counter(), proxy.cpu_seconds(), 0
        for _ in range(requests):
            unchanged += sum(await asyncio.gather(*map(send, sources)))
        ended = time.perf_counter()
    while len(lines := proxy.lines()) < total:
        await asyncio.sleep(0.05)
    behind = time.perf_counter() - ended
    found = sum(bool(re.search(r"BREAKS #\d+: system_text", line)) for line in lines)
    mended = sum("extends" in line and "system_text mended" in line for line in lines)
    assert unchanged == total - mended
    print_row(
        f"{conversations:,} of {size / 1e6:g} MB",
        name,
        f"{total:,} in {ended - began:.0f} s",
        *(f"{each:,}" for each in (total - conversations, found, mended)),
        f"{sum('not analysed' in line for line in lines):,}",
        f"{(proxy.cpu_seconds() - cpu) / total * 1000:.1f} ms",
        f"{behind:.1f} s",
        f"{proxy.peak_megabytes():.0f} MB",
    )


def print_header(*titles):
    print()
    print_row(*titles)
    print_row("---", "---", *["--:"] * (len(titles) - 2))


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


@contextmanager
def started_proxy(upstream, name):
    with tempfile.TemporaryDirectory() as folder:
        options = ("--upstream", upstream.url, "--capture", f"{folder}/run.jsonl", *REPAIRS[name])
        with started(folder, "warmline", "proxy", *options) as proxy:
            yield proxy


def main(parts):
    with (
        tempfile.TemporaryDirectory() as folder,
        started(folder, "benchmarks.proxy", "serve") as direct,
    ):
        if "latency" in parts:
            with ExitStack() as stack:
                bare = stack.enter_context(started(folder, "benchmarks.proxy", "serve", direct.url))
                proxies = {n: stack.enter_context(started_proxy(direct, n)) for n in REPAIRS}
                asyncio.run(measure_latency({"direct": direct, "bare": bare} | proxies))
        if "load" in parts:
            print_header(
                *("Conversations", "Run", "Requests", "Breaks made", "Found", "Mended"),
                *("Not analysed", "CPU a request", "Analysis ends after", "Peak memory"),
            )
            for load, name in product(LOADS, REPAIRS):
                with started_proxy(direct, name) as proxy:
                    asyncio.run(measure_load(name, proxy, *load))
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["serve"]:
        asyncio.run(serve(*sys.argv[2:]))
    else:
        main(sys.argv[1:] or ["latency", "load"])
