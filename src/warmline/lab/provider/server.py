"""Receives requests, checks them, bills them and answers from a script."""

import asyncio
import math
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Self

import msgspec
from aiohttp import web
from msgspec.structs import replace

from warmline.cache.rules import Rules, rules_for
from warmline.cache.simulator import BYTES_PER_TOKEN, Simulator, tokens_of
from warmline.clock import Clock, SystemClock
from warmline.lab.provider import anthropic, chat, checks, gemini, responses, signatures
from warmline.lab.provider.rendering import BilledReply
from warmline.lab.script import Answer, Exchange, Fault, Script, ScriptedCall, Step
from warmline.transport.serving import LoopbackServer
from warmline.wire.dialects.registry import DIALECTS, endpoint_at
from warmline.wire.layout import PromptReader
from warmline.wire.messages import Json

_RENDERERS = {
    "anthropic": anthropic.RENDERER,
    "responses": responses.RENDERER,
    "chat": chat.RENDERER,
    "gemini": gemini.RENDERER,
}
_MOST_BYTES = 64_000_000
_PING_SECONDS = 0.05
_IMAGE = re.compile(rb'"type":\s*"(?:image|input_image|image_url)"')
_MALFORMED = (
    msgspec.DecodeError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    UnicodeError,
)
_BEFORE_FAULT = Answer(
    "This reply will never be", [ScriptedCall("read", {"path": "never-finished"})]
)


class LabProvider:
    """A context manager that serves `script` on loopback and keeps every exchange.

    `provider` names whose rules apply, where the dialect does not say, and `overrides` is a
    `[models]` table. Given a `key`, it refuses any other. A model named `*unknown*` is not found.
    `on_exchange` is handed each exchange, once it is billed or refused, in place of `exchanges`.
    """

    def __init__(
        self,
        script: Script,
        *,
        clock: Clock | None = None,
        key: str | None = None,
        overrides: Mapping[str, Json] | None = None,
        provider: str | None = None,
        port: int = 0,
        on_exchange: Callable[[Exchange], None] | None = None,
    ) -> None:
        self.script = script
        self.exchanges: list[Exchange] = []
        self.pages: dict[str, Json] = {}
        """What a GET of each path answers, such as Ollama's /api/ps."""
        self.simulator = Simulator()
        self._clock = clock or SystemClock()
        self._key = key
        self._overrides = overrides
        self._provider = provider
        self._on_exchange = on_exchange
        self._readers = {name: PromptReader(name) for name in _RENDERERS}
        application = web.Application(client_max_size=_MOST_BYTES)
        application.router.add_post("/{path:.*}", self._handle)
        application.router.add_get("/{path:.*}", self._page)
        self._server = LoopbackServer(application, port)
        self.url = self._server.url

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def base_url(self, dialect: str) -> str:
        return self.url if dialect == "anthropic" else f"{self.url}/v1"

    async def _page(self, request: web.Request) -> web.Response:
        if request.path in self.pages:
            return web.json_response(self.pages[request.path])
        return _error("chat", Fault(404, f"no such path: {request.path}"))

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        dialect, url_model = endpoint_at(request.path) or ("", "")
        if dialect not in _RENDERERS:
            return _error("chat", Fault(404, f"no such path: {request.path}"))
        try:
            exchange = self._receive(dialect, url_model, request.headers, await request.read())
            provider = self._provider or DIALECTS[dialect].usual_provider
            rules = rules_for(f"{provider}/{exchange.prompt.model}", self._overrides)
            refusal = self._refusal(exchange, rules)
        except _MALFORMED as error:
            return _error(dialect, Fault(400, f"malformed request: {error!r}"))
        if not self._on_exchange:
            self.exchanges.append(exchange)
        step = refusal or self._next_step(exchange)
        streams = exchange.json.get("stream") or request.path.endswith(":streamGenerateContent")
        if isinstance(step, Fault) and not (step.stream and streams):
            exchange.status = step.status
            self._report(exchange)
            return _error(dialect, step)
        reply = self._bill(
            exchange, provider, rules, step if isinstance(step, Answer) else _BEFORE_FAULT
        )
        self._report(exchange)
        if reply.answer.prefill:
            await self._clock.sleep(reply.answer.prefill)
        if streams:
            return await self._stream(request, reply, step if isinstance(step, Fault) else None)
        await self._clock.sleep(reply.answer.seconds)
        body = msgspec.json.encode(_RENDERERS[dialect].whole(reply))
        return web.Response(body=body, content_type="application/json")

    def _report(self, exchange: Exchange) -> None:
        if self._on_exchange:
            self._on_exchange(exchange)

    def _receive(
        self, dialect: str, url_model: str, headers: Mapping[str, str], body: bytes
    ) -> Exchange:
        json = msgspec.json.decode(body)
        prewarm = (json.get("prompt_cache_options") or {}).get("prewarm")
        least_output = 1 if dialect == "chat" else 0
        prompt = self._readers[dialect].read(body)
        return Exchange(
            dialect=dialect,
            headers={name.lower(): value for name, value in headers.items()},
            body=body,
            json=json,
            prompt=replace(prompt, model=url_model or prompt.model),
            at=self._clock.now(),
            keepalive=bool(prewarm or json.get("max_tokens") == least_output),
        )

    def _refusal(self, exchange: Exchange, rules: Rules) -> Fault | None:
        headers, model = exchange.headers, exchange.prompt.model
        key = headers.get("x-api-key") or headers.get("x-goog-api-key")
        key = key or headers.get("authorization", "").removeprefix("Bearer ")
        if self._key and key != self._key:
            return Fault(401, "invalid API key")
        if "unknown" in model:
            return Fault(404, f"model: {model}")
        if reason := checks.rejection(exchange, rules):
            exchange.rejection = reason
            return Fault(400, reason)
        if len(exchange.body) > rules.max_request_bytes:
            return Fault(413, f"the request exceeds {rules.max_request_bytes} bytes")
        if not rules.vision and _IMAGE.search(exchange.body):
            exchange.rejection = "unknown variant `image_url`, expected `text`"
            return Fault(400, exchange.rejection)
        if len(_IMAGE.findall(exchange.body)) > rules.max_images:
            return Fault(400, f"too many images: the most is {rules.max_images}")
        tokens = sum(map(tokens_of, exchange.prompt.blocks))
        if tokens > rules.context_window:
            overflow = _RENDERERS[exchange.dialect].overflow
            return Fault(400, overflow.format(tokens=tokens, window=rules.context_window))
        return None

    def _next_step(self, exchange: Exchange) -> Step:
        if exchange.keepalive:
            return Answer(stop=None if exchange.dialect == "responses" else "length")
        if callable(self.script):
            return self.script(exchange)
        return self.script.pop(0) if self.script else Fault(400, "the lab's script has run out")

    def _bill(self, exchange: Exchange, provider: str, rules: Rules, answer: Answer) -> BilledReply:
        prompt = exchange.prompt
        drops = checks.drops_unbound_reasoning(exchange.json)
        dropped = [block.path for block in signatures.unbound(prompt.blocks)] if drops else []
        prompt = replace(prompt, blocks=[b for b in prompt.blocks if b.path not in dropped])
        # Anthropic's entries can be read once the reply begins; others' once it has ended.
        began = exchange.at + answer.prefill
        readable_at = began + (0 if rules.readable_while_streaming else answer.seconds)
        said = answer.text + answer.reasoning + "".join(call.text for call in answer.calls)
        exchange.usage = replace(
            self.simulator.bill(prompt, rules, exchange.at, readable_at),
            output=math.ceil(len(said) / BYTES_PER_TOKEN),
        )
        return BilledReply(os.urandom(6).hex(), provider, exchange, answer, exchange.usage, dropped)

    async def _stream(
        self, request: web.Request, reply: BilledReply, fault: Fault | None
    ) -> web.StreamResponse:
        renderer = _RENDERERS[reply.exchange.dialect]
        first, *rest = renderer.stream(reply)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await response.write(first)
        await self._clock.sleep(reply.answer.seconds)
        if not (fault and fault.stream == "pings"):
            await response.write(b"".join(rest[:-5] if fault else rest))
        if fault and fault.stream == "error":
            await response.write(renderer.stream_error(fault.message))
        if fault and fault.stream == "hang":
            await asyncio.Event().wait()
        with suppress(ConnectionError):
            while fault and fault.stream == "pings":
                await response.write(b": ping\n\n")
                await asyncio.sleep(_PING_SECONDS)
        return response


def _error(dialect: str, fault: Fault) -> web.Response:
    body = DIALECTS[dialect].error_body(fault.status, fault.message)
    return web.json_response(body, status=fault.status, headers=fault.headers)
