"""A gateway in front of the lab, which records requests and may refuse their credentials."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import httpx2
import pytest
from aiohttp import web

from tests.support.agents import KEY, split
from warmline.agent.factory import open_agent
from warmline.lab.script import Answer
from warmline.transport.http import HttpTransport
from warmline.transport.serving import LoopbackServer
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Text

CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key")


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def credentials(self):
        return {name: self.headers[name] for name in CREDENTIAL_HEADERS if name in self.headers}


class Gateway:
    def __init__(self, bench):
        self.bench = bench
        self.received = []
        self.accepts = lambda _: True
        application = web.Application()
        application.router.add_post("/{path:.*}", self._relay)
        self.server = LoopbackServer(application)
        self.url = self.server.url

    @property
    def last(self):
        return self.received[-1]

    def agent(self, model, path="", **choices):
        """With `path=None`, the settings or the environment must point here."""
        bench = self.bench
        choices.setdefault("base_url", None if path is None else self.url + path)
        defaults = {"workspace": bench.workspace, "approve_all": True, "clock": bench.clock}
        options, services = split(model=model, **defaults | choices)
        return open_agent(options, bench.events.append, services)

    async def turn(self, model, path="", steps=(), **choices):
        self.bench.lab.script = [*steps, Answer("done")]
        async with self.agent(model, path, **choices) as agent:
            return agent.result(await agent.turn(Text("Go on.")))

    async def _relay(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.received.append(received := Received(request.raw_path, headers, await request.read()))
        if not self.accepts(received):
            # Quoting the request, as careless gateways do.
            return web.json_response({"error": f"refused: {received.credentials}"}, status=401)
        passed = {name: value for name, value in headers.items() if name.startswith("anthropic-")}
        async with httpx2.AsyncClient(trust_env=False, verify=False) as client:
            answer = await client.post(
                self.bench.lab.url + request.raw_path,
                headers=passed | {"x-api-key": KEY},
                content=received.body,
            )
        kind = {"content-type": answer.headers["content-type"]}
        return web.Response(status=answer.status_code, body=answer.content, headers=kind)


@pytest.fixture
def gateway(timed_bench):
    gateway = Gateway(timed_bench)
    gateway.server.start()
    yield gateway
    gateway.server.stop()


class Rerouted(HttpTransport):
    """Stands in for the network: a URL under `listening` is served by `server`, and no other."""

    def __init__(self, server, listening="https://"):
        super().__init__()
        self.urls = []
        self._server = server
        self._listening = listening

    async def exchange(self, url, *rest):
        self.urls.append(url)
        if not url.startswith(self._listening):
            raise ProviderError("unreachable", "All connection attempts failed")
        await super().exchange(self._server + httpx2.URL(url).raw_path.decode(), *rest)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.close()


async def keep_alive(agent):
    client, history = agent.parts.client, agent.parts.conversation.history
    await client.send(client.prepare("keepalive", history.turns[: history.sent]))


def set_variables(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def stored_state():
    """All that Warmline has written, apart from the settings and the credentials themselves."""
    files = (path for path in Path(os.environ["WARMLINE_HOME"]).rglob("*") if path.is_file())
    kept = (f for f in files if f.name != "config.toml" and f.parent.name != "credentials")
    return "".join(path.read_text(errors="replace") for path in kept)
