"""The proxy: a relay on loopback, and a thread that analyses what has already been relayed."""

import asyncio
import itertools
import threading
import warnings
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec
from aiohttp import ClientError, web
from multidict import CIMultiDict

from warmline.cache.simulator import BYTES_PER_TOKEN
from warmline.clock import Clock, SystemClock
from warmline.errors import InputError
from warmline.profiler.bodies import MOST_BYTES
from warmline.profiler.calls import ProxiedCall
from warmline.profiler.capture import CaptureWriter
from warmline.profiler.proxy import relay
from warmline.profiler.proxy.analysis.analyzer import Analyzer
from warmline.profiler.proxy.exchange import BodyBuffer, Exchange
from warmline.profiler.proxy.rewrites import with_lifetime
from warmline.profiler.proxy.warming import Warmer, Warming
from warmline.profiler.targets import Targets, provider_at
from warmline.transport.serving import LoopbackServer
from warmline.wire.dialects.registry import endpoint_at
from warmline.wire.messages import Json
from warmline.wire.parser import WRONG_SHAPE

# Past this backlog requests are relayed without analysis, so that memory stays bounded.
_MOST_WAITING_BYTES = 4 * MOST_BYTES
# A client has its whole reply a moment before the relay sees the end of it.
_SETTLE_SECONDS = 2


class Proxy:
    """`on_call` is called from the analysis thread. `overrides` is a `[models]` table."""

    def __init__(
        self,
        upstream: str,
        on_call: Callable[[ProxiedCall], None],
        *,
        port: int = 0,
        capture: Path | None = None,
        hashes_only: bool = False,
        provider: str | None = None,
        overrides: Mapping[str, Json] | None = None,
        warming: Warming | None = None,
        clock: Clock | None = None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        self.upstream = relay.Upstream(upstream)
        self._on_call = on_call
        self._clock = clock or SystemClock()
        self._targets = targets = Targets(provider or provider_at(upstream), overrides)
        self._warmer = Warmer(warming, self._clock, self._send_keepalive, warn) if warming else None
        application = web.Application()
        application.router.add_route("*", "/{path:(?s:.*)}", self._handle)
        application.cleanup_ctx.extend([self.upstream.connected, self._running])
        application.on_response_prepare.append(relay.without_added_headers)
        self._server = LoopbackServer(application, port, **relay.SERVER_OPTIONS)
        self.url = self._server.url
        if self.upstream.origin.replace("localhost", "127.0.0.1") == self.url:
            raise InputError("The upstream is the proxy itself. Name the provider's URL.")
        self._capture = CaptureWriter(capture, hashes_only=hashes_only) if capture else None
        self._numbers = itertools.count(self._capture.last_number + 1 if self._capture else 1)
        self._analyzer = Analyzer(targets, self._capture, warn)
        self._thread = ThreadPoolExecutor(1, "warmline-analysis")
        self._changed = threading.Condition()
        self._in_flight = 0
        self._waiting_bytes = 0

    def __enter__(self) -> Self:
        self._thread.submit(self._analyzer.restore)
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()
        self._thread.shutdown()
        if self._capture:
            with suppress(OSError):  # The analyzer has already said why.
                self._capture.close()

    def settle(self) -> None:
        """Returns once every request that has been answered has been analysed."""
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight, _SETTLE_SECONDS)
        with suppress(RuntimeError):  # After the exit there is nothing left to wait for.
            self._thread.submit(lambda: None).result()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if not request.raw_path.startswith("/"):
            return relay.refusal("chat", 400, "this is not an HTTP proxy. Use it as the base URL.")
        if "Upgrade" in request.headers and "websocket" in request.headers["Upgrade"].lower():
            return relay.refusal("chat", 426, "WebSockets are not relayed. Use HTTP.")
        endpoint = endpoint_at(request.rel_url.raw_path) if request.method == "POST" else None
        if endpoint is None:
            return await relay.relay(request, self.upstream, self._clock, None, None)
        exchange = self._begin(*endpoint, request.raw_path, request.headers)
        try:
            body = await self._rewritten(request, exchange)
            return await relay.relay(request, self.upstream, self._clock, exchange, body)
        finally:
            self._finish(exchange)

    async def _running(self, _: web.Application) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        yield
        if self._warmer:
            await self._warmer.stop()

    async def _rewritten(self, request: web.Request, exchange: Exchange) -> bytes | None:
        """None to let the body stream through, as it does unless `--ttl` may change it."""
        is_plain = "Content-Encoding" not in request.headers
        fits = (request.content_length or 0) <= MOST_BYTES
        if not (self._warmer and self._warmer.lengthens and is_plain and fits):
            return None
        body = await request.content.read()
        with suppress(*WRONG_SHAPE):
            fields = msgspec.json.decode(body, type=Json)
            name = exchange.url_model or fields["model"]
            target = self._targets.find(exchange.dialect, name, fields)
            if ttl := self._warmer.lifetime(exchange, target, body):
                longer = with_lifetime(body, exchange.dialect, target.rules, ttl)
                tokens = len(body) // BYTES_PER_TOKEN
                if longer is not body and self._warmer.approve(exchange, target, tokens, ttl):
                    body = longer
        exchange.request.add(body)
        return body

    async def _send_keepalive(self, last: Exchange, body: bytes) -> ProxiedCall:
        headers = CIMultiDict(last.headers)
        for name in ("Content-Encoding", "Idempotency-Key"):
            headers.popall(name, None)
        exchange = self._begin(last.dialect, last.url_model, last.target, headers)
        exchange.keeps_warm = last.number
        exchange.request.add(body)
        try:
            async with await self.upstream.send("POST", last.target, headers, body) as answer:
                exchange.reply.add(await answer.read())
                exchange.status, exchange.reply_headers = answer.status, answer.headers
        except (ClientError, OSError):
            exchange.failure = "the keep-alive was not answered"
        finally:
            analysed = self._finish(exchange)
        return await asyncio.shield(asyncio.wrap_future(analysed))

    def _begin(self, dialect: str, model: str, target: str, headers: Mapping[str, str]) -> Exchange:
        with self._changed:
            self._in_flight += 1
        return Exchange(next(self._numbers), self._clock.now(), dialect, model, target, headers)

    def _finish(self, exchange: Exchange) -> Future[ProxiedCall]:
        exchange.ended = self._clock.now()
        with self._changed:
            if self._waiting_bytes > _MOST_WAITING_BYTES:
                exchange.request, exchange.reply = BodyBuffer(), BodyBuffer()
                exchange.failure = "requests came faster than they could be analysed"
            self._waiting_bytes += exchange.size
            self._in_flight -= 1
            self._changed.notify_all()
            return self._thread.submit(self._analyse, exchange)

    def _analyse(self, exchange: Exchange) -> ProxiedCall:
        try:
            call, request = self._analyzer.analyse(exchange)
            if self._warmer:
                with suppress(RuntimeError):  # The relay has stopped.
                    self._loop.call_soon_threadsafe(self._warmer.observe, exchange, call, request)
            self._on_call(call)
            return call
        finally:
            with self._changed:
                self._waiting_bytes -= exchange.size


class Recording(Proxy):
    """A proxy that keeps its calls."""

    def __init__(self, upstream: str, **options: Any) -> None:
        self._calls: list[ProxiedCall] = []
        super().__init__(upstream, self._calls.append, **options)

    def calls(self) -> list[ProxiedCall]:
        """Those answered so far, in order of arrival."""
        self.settle()
        return sorted(self._calls, key=lambda call: call.number)
