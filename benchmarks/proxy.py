"""What `warmline proxy` adds to 800 KB requests, against a bare relay on the same library.

The upstream, the bare relay and the proxy each run in a process of their own. Linux only, for
/proc.
"""

import asyncio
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
from itertools import count
from pathlib import Path

import aiohttp
from aiohttp import web

BODY_BYTES = 800_000
TIMED_REQUESTS = 200
STREAMS = 50
SOAK_REQUESTS = 10_000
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


def bodies():
    """Conversations of about 400 blocks, each of which grows for 100 steps and then ends."""
    code = 'def parse(text):\n    return [word for word in text.split(" ") if word]\n' * 53

    def step(name, output):
        call = {"type": "tool_use", "id": name, "name": "read", "input": {"path": name}}
        result = {"type": "tool_result", "tool_use_id": name, "content": output}
        pair = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
        return ", " + json.dumps(pair)[1:-1]

    for number in count():
        head = {
            "model": "claude-sonnet-4-6",
            "system": "Be exact.",
            "cache_control": {"type": "ephemeral"},
        }
        text = json.dumps(head | {"messages": [{"role": "user", "content": f"Task {number}"}]})[:-2]
        while len(text) < BODY_BYTES:
            text += step(f"old-{number}-{len(text)}", code)
        for index in range(100):
            text += step(f"new-{number}-{index}", "ok")
            yield f"{text}]}}".encode()


class Server:
    def __init__(self, process, url):
        self.url, self._proc = url, Path(f"/proc/{process.pid}")

    def cpu_seconds(self):
        fields = (self._proc / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self):
        return int(re.search(r"VmRSS:\s+(\d+)", (self._proc / "status").read_text())[1]) / 1024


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
            yield Server(process, url[0])
        finally:
            process.terminate()
            process.wait()


async def exchange(session, server, body, query=""):
    """Seconds to the first byte of the reply's body, and whether all of it was right."""
    began = time.perf_counter()
    async with session.post(f"{server.url}/v1/messages{query}", data=body) as response:
        first = await response.content.readany()
        seconds = time.perf_counter() - began
        return seconds, first + await response.read() == b"".join([b": ping\n\n", *reply_to(body)])


async def latency(session, servers, source, pause):
    """Runs of ten, in shuffled order, so that all three feel the same load."""
    times = {name: [] for name in servers}
    cpu = {name: -server.cpu_seconds() for name, server in servers.items()}
    order = random.Random(0)
    for _ in range(TIMED_REQUESTS // 10):
        run = [next(source) for _ in range(10)]
        for name in order.sample(list(servers), len(servers)):
            for body in run:
                times[name].append((await exchange(session, servers[name], body))[0] * 1000)
                await asyncio.sleep(pause)
            await asyncio.sleep(0.1)  # The proxy's analysis must not slow the next server's turn.
    added = {
        name: statistics.median(times[name]) - statistics.median(times["direct"])
        for name in servers
    }
    for name, server in servers.items():
        spent = (cpu[name] + server.cpu_seconds()) / TIMED_REQUESTS * 1000
        p95 = statistics.quantiles(times[name], n=20)[-1]
        extra = (
            "" if name == "direct" else f", adds {added[name]:.2f} ms, CPU {spent:.1f} ms a request"
        )
        print(
            f"  {name:<7} median {statistics.median(times[name]):.2f} ms, p95 {p95:.2f} ms{extra}"
        )
    print(f"  added time, proxy / bare: {added['proxy'] / added['bare']:.2f}x")


async def measure(servers, soak):
    proxy, source = servers["proxy"], bodies()
    async with aiohttp.ClientSession() as session:
        for server in servers.values():
            await exchange(session, server, next(source))
        await asyncio.sleep(5)  # The first analysis loads the price list.
        for label, pause in PAUSES.items():
            print(f"Time to first byte, {label}:")
            await latency(session, servers, source, pause)
        streams = [exchange(session, proxy, next(source), "?slowly") for _ in range(STREAMS)]
        intact = sum(right for _, right in await asyncio.gather(*streams))
        print(f"Concurrent streams intact: {intact} of {STREAMS}")
        for number in range(1, soak + 1):
            assert (await exchange(session, proxy, next(source)))[1]
            if number % (soak // 10) == 0:
                print(
                    f"Resident memory after {number:>6,} requests: {proxy.megabytes():.0f} MB",
                    flush=True,
                )


def main(soak=SOAK_REQUESTS):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        capture = folder / "capture.jsonl"
        direct = stack.enter_context(started(folder, "benchmarks.proxy", "serve"))
        bare = stack.enter_context(started(folder, "benchmarks.proxy", "serve", direct.url))
        with started(
            folder, "warmline", "proxy", "--upstream", direct.url, "--capture", capture
        ) as proxy:
            asyncio.run(measure({"direct": direct, "bare": bare, "proxy": proxy}, soak))
        size, load = capture.stat().st_size / 1e6, os.getloadavg()[0]
        print(f"Capture: {size:.0f} MB. Load average: {load:.1f}", flush=True)
        subprocess.run([sys.executable, "-m", "warmline", "check", capture], check=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["serve"]:
        asyncio.run(serve(*sys.argv[2:]))
    else:
        main(*map(int, sys.argv[1:]))
