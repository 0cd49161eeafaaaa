"""Request bodies as other clients write them, and a proxy in front of the lab's provider."""

import copy
import json
import time
from contextlib import contextmanager, nullcontext

import aiohttp
import httpx2
from aiohttp import web

from warmline.lab.clock import ManualClock
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer
from warmline.profiler.proxy import Recording
from warmline.transport.serving import LoopbackServer

MODEL = "claude-sonnet-4-6"
MARK = {"cache_control": {"type": "ephemeral"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"}}
PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}


def prose(topic, lines=150):
    """About ten tokens a line."""
    return "".join(f"{topic} line {number:04}: nothing more to add.\n" for number in range(lines))


def text(words):
    return {"type": "text", "text": words}


def tool(name):
    schema = {"type": "object", "properties": {"path": {"type": "string"}, "limit": {}}}
    return {"name": name, "description": f"Does {name}.", "input_schema": schema}


def user(*parts):
    return {"role": "user", "content": [text(p) if isinstance(p, str) else p for p in parts]}


def assistant(*parts):
    return user(*parts) | {"role": "assistant"}


def call(name):
    return {"type": "tool_use", "id": name, "name": "read", "input": {"path": name, "limit": 9}}


def result(name, content=None):
    return {"type": "tool_result", "tool_use_id": name, "content": content or prose(name)}


def step(name):
    return [assistant(call(name)), user(result(name))]


def turn(name):
    return [assistant(f"Finished before {name}."), user(f"Now do {name}.\n{prose(name)}")]


def request(*messages, system=None, tools=("edit", "read"), marked=True, **fields):
    """A Messages body, marked at the end of its system prompt and of its last message."""
    body = {
        "model": MODEL,
        "max_tokens": 100,
        "tools": [tool(each) if isinstance(each, str) else each for each in tools],
        "system": [text(part) for part in system or [prose("rules")]],
        "messages": copy.deepcopy(list(messages)),
    }
    if marked:
        body["system"][-1] |= MARK
        body["messages"][-1]["content"][-1] |= MARK
    return body | fields


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Wire:
    def __init__(self, proxy, lab, clock, client):
        self.proxy, self.lab, self.clock, self.client = proxy, lab, clock, client

    def post(self, body, dialect="anthropic", **options):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.client.post(self.proxy.url + PATHS[dialect], content=content, **options)

    def send(self, body, dialect="anthropic", **options):
        """Returns the verdict."""
        response = self.post(body, dialect, **options)
        assert response.status_code == 200, response.text
        return self.proxy.calls()[-1].verdict


@contextmanager
def gateway(upstream, change):
    """Passes on each body as `change` returns it."""

    async def forward(incoming):
        body = change(await incoming.read())
        async with aiohttp.request("POST", upstream + incoming.path, data=body) as answer:
            return web.Response(body=await answer.read(), status=answer.status)

    application = web.Application()
    application.router.add_post("/{path:.*}", forward)
    server = LoopbackServer(application)
    server.start()
    try:
        yield server.url
    finally:
        server.stop()


@contextmanager
def wired(script=None, on_the_way=None, **options):
    clock = ManualClock()
    with (
        LabProvider(script or (lambda _: Answer("Done.")), clock=clock) as lab,
        gateway(lab.url, on_the_way) if on_the_way else nullcontext(lab.url) as upstream,
        Recording(upstream, clock=clock, **options) as proxy,
        httpx2.Client(trust_env=False, verify=False, timeout=60) as client,
    ):
        yield Wire(proxy, lab, clock, client)
