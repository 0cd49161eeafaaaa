"""The proxy: a relay, and a thread that analyses what has already been relayed."""

import asyncio
import itertools
import os
import threading
import warnings
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from aiohttp import ClientError, web
from msgspec import Struct
from multidict import CIMultiDict

from warmline.clock import Clock, SystemClock
from warmline.errors import InputError
from warmline.profiler.calls import ProxiedCall, RepairName
from warmline.profiler.capture import CaptureWriter
from warmline.profiler.capture_file import Retention
from warmline.profiler.proxy import relay
from warmline.profiler.proxy.access import TOKEN_HEADER, admitted_target, check_token
from warmline.profiler.proxy.analysis.analyzer import Analyzer
from warmline.profiler.proxy.analysis.queue import AnalysisQueue
from warmline.profiler.proxy.callers import Callers, why_protected
from warmline.profiler.proxy.exchange import Exchange
from warmline.profiler.proxy.repairs.mender import Mender
from warmline.profiler.proxy.request_body import ItemCache
from warmline.profiler.proxy.rewriter import Rewriter
from warmline.profiler.proxy.warming import Warmer, Warming
from warmline.profiler.targets import Targets, provider_at
from warmline.transport.serving import LoopbackServer
from warmline.wire.dialects.registry import endpoint_at
from warmline.wire.messages import Json

HEALTH_PATH = "/warmline/health"
# A client has its whole reply a moment before the relay sees the end of it.
_SETTLE_SECONDS = 2
_EXPIRY_CHECK_SECONDS = 3600


class TeamOptions(Struct, frozen=True):
    """How a proxy that several people share is reached, and tells them apart."""

    host: str = "127.0.0.1"
    token: str | None = None
    metrics_port: int | None = None
    person_header: str | None = None
    salt: bytes = b""
    """For hashes of keys. If empty, they differ in each run."""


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
        retention: Retention | None = None,
        provider: str | None = None,
        overrides: Mapping[str, Json] | None = None,
        warming: Warming | None = None,
        repairs: Collection[RepairName] = (),
        team: TeamOptions | None = None,
        clock: Clock | None = None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        team = team or TeamOptions()
        check_token(team.host, team.token)
        self.upstream = relay.Upstream(upstream)
        self._vendor = provider_at(upstream)
        self._token = team.token
        self._listeners = [on_call]
        self._clock = clock or SystemClock()
        self._changed = threading.Condition()
        self._in_flight = 0
        self._draining = False
        self._queue = AnalysisQueue(self._analyse)
        warn_once = lru_cache(maxsize=256)(warn)
        targets = Targets(provider or self._vendor, overrides)
        callers = Callers(team.salt or os.urandom(16), team.person_header, hashes_names=hashes_only)
        cache = ItemCache(keeps_sources=bool(repairs))
        self._warmer = (
            Warmer(warming, self._clock, self._send_keepalive, warn_once) if warming else None
        )
        mender = Mender(repairs, cache) if repairs else None
        self._rewriter = Rewriter(mender, self._warmer, cache, targets, callers, warn_once)
        self._servers = [
            LoopbackServer(self._application(), port, team.host, **relay.SERVER_OPTIONS)
        ]
        self.url = self._servers[0].url
        self.metrics_url = self._serve_metrics(team)
        if self.upstream.origin.replace("localhost", "127.0.0.1") == self.url:
            raise InputError("The upstream is the proxy itself. Name the provider's URL.")
        self._capture = (
            CaptureWriter(
                capture, hashes_only=hashes_only, retention=retention, now=self._clock.now
            )
            if capture
            else None
        )
        self._numbers = itertools.count(self._capture.last_number + 1 if self._capture else 1)
        self._analyzer = Analyzer(targets, cache, callers, self._capture, warn, mends=bool(repairs))

    def __enter__(self) -> Self:
        self._queue.run(self._analyzer.restore)
        for server in self._servers:
            server.start()
        return self

    def __exit__(self, *_: object) -> None:
        for server in self._servers:
            server.stop()
        self._queue.close()
        if self._capture:
            with suppress(OSError):  # The analyzer has already said why.
                self._capture.close()

    def settle(self) -> None:
        """Returns once every request that has been answered has been analysed."""
        self._wait_until_idle(_SETTLE_SECONDS)
        self._queue.wait_until_empty()

    def drain(self, seconds: float) -> bool:
        """Refuse new requests, and wait for those under way. False if some still are."""
        self._draining = True
        if self._warmer:
            self._loop.call_soon_threadsafe(self._warmer.stop_keeping_warm)
        return self._wait_until_idle(seconds)

    def _wait_until_idle(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._in_flight, seconds)

    def _application(self) -> web.Application:
        application = web.Application()
        application.router.add_get(HEALTH_PATH, self._health)
        application.router.add_route("*", "/{path:(?s:.*)}", self._handle)
        application.cleanup_ctx.extend([self.upstream.connected, self._running])
        application.on_response_prepare.append(relay.without_added_headers)
        return application

    def _serve_metrics(self, team: TeamOptions) -> str | None:
        if team.metrics_port is None:
            return None
        from warmline.profiler.proxy.metrics import Metrics

        metrics = Metrics(
            {
                ("in_flight", "Requests under way"): lambda: self._in_flight,
                ("backlog_bytes", "Waiting for analysis"): lambda: self._queue.waiting_bytes,
                ("conversations", "Remembered"): lambda: self._analyzer.memory.conversations,
                ("remembered_bytes", "Held for those"): lambda: self._analyzer.memory.size,
            }
        )
        self._listeners.insert(0, metrics.add)
        application = metrics.application(team.token, self._health)
        self._servers.append(LoopbackServer(application, team.metrics_port, team.host))
        return f"{self._servers[-1].url}/metrics"

    async def _running(self, _: web.Application) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        expiring = asyncio.create_task(self._expire_captures())
        yield
        expiring.cancel()
        if self._warmer:
            await self._warmer.stop()

    async def _expire_captures(self) -> None:
        """Text must expire on time even when no request comes."""
        while True:
            await asyncio.sleep(_EXPIRY_CHECK_SECONDS)
            self._queue.run(self._analyzer.expire_capture)

    async def _health(self, _: web.Request) -> web.Response:
        status = "draining" if self._draining else "ok"
        return web.json_response({"status": status}, status=503 if self._draining else 200)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if not request.raw_path.startswith("/"):
            return relay.refusal("chat", 400, "this is not an HTTP proxy. Use it as the base URL.")
        target = admitted_target(self._token, request.raw_path, request.headers)
        path = (target or request.raw_path).partition("?")[0]
        endpoint = endpoint_at(path) if request.method == "POST" else None
        dialect = endpoint[0] if endpoint else "chat"
        if target is None:
            where = f"as {TOKEN_HEADER}, or add /token/TOKEN to the base URL"
            return relay.refusal(dialect, 401, f"its token is missing or wrong. Send it {where}.")
        if "websocket" in request.headers.get("Upgrade", "").lower():
            return relay.refusal(dialect, 426, "WebSockets are not relayed. Use HTTP.")
        self._count_in_flight(1)
        try:
            if self._draining:
                return relay.closing(relay.refusal(dialect, 503, "shutting down. Try again."))
            if endpoint is None:
                return await relay.relay_unrecorded(request, self.upstream, target)
            await self._queue.admit()
            return await self._relay(request, self._begin(*endpoint, target, request.headers))
        finally:
            self._count_in_flight(-1)

    async def _relay(self, request: web.Request, exchange: Exchange) -> web.StreamResponse:
        try:
            rewrite = self._rewrite if self._rewriter.applies_to(exchange) else None
            return await relay.relay(request, self.upstream, self._clock, exchange, rewrite)
        finally:
            self._finish(exchange)

    async def _rewrite(self, exchange: Exchange) -> relay.Fallback | None:
        """Reading, rewriting and sending each put the analysis off, since they follow in turn."""
        self._queue.note_traffic()
        fallback = await self._rewriter.rewrite(exchange)
        self._queue.note_traffic()
        return fallback

    async def _send_keepalive(self, last: Exchange, body: bytes) -> ProxiedCall:
        headers = CIMultiDict(last.headers)
        for name in ("Content-Encoding", "Idempotency-Key"):
            headers.popall(name, None)
        exchange = self._begin(last.dialect, last.url_model, last.target, headers)
        exchange.keeps_warm, exchange.own_prompt, exchange.ttl = (
            last.number,
            last.own_prompt,
            last.ttl,
        )
        exchange.request.add(body)
        self._count_in_flight(1)
        try:
            async with await self.upstream.send("POST", last.target, headers, body) as answer:
                exchange.reply.add(await answer.read())
                exchange.status, exchange.reply_headers = answer.status, answer.headers
                if answer.ok:
                    self._rewriter.kept_warm(last.number, exchange.at)
        except (ClientError, OSError):
            exchange.failure = "the keep-alive was not answered"
        finally:
            analysed = self._finish(exchange)
            self._count_in_flight(-1)
        return await asyncio.shield(asyncio.wrap_future(analysed))

    def _count_in_flight(self, change: int) -> None:
        with self._changed:
            self._in_flight += change
            self._changed.notify_all()

    def _begin(self, dialect: str, model: str, target: str, headers: Mapping[str, str]) -> Exchange:
        exchange = Exchange(next(self._numbers), self._clock.now(), dialect, model, target, headers)
        exchange.protected = why_protected(headers, self._vendor)
        return exchange

    def _finish(self, exchange: Exchange) -> Future[ProxiedCall]:
        exchange.ended = self._clock.now()
        return self._queue.add(exchange)

    def _analyse(self, exchange: Exchange) -> ProxiedCall:
        call, request = self._analyzer.analyse(exchange)
        if self._warmer:
            with suppress(RuntimeError):  # The relay has stopped.
                self._loop.call_soon_threadsafe(self._warmer.observe, exchange, call, request)
        for listener in self._listeners:
            listener(call)
        return call


class Recording(Proxy):
    """A proxy that keeps its calls."""

    def __init__(self, upstream: str, **options: Any) -> None:
        self._calls: list[ProxiedCall] = []
        super().__init__(upstream, self._calls.append, **options)

    def calls(self) -> list[ProxiedCall]:
        """Those answered so far, in order of arrival."""
        self.settle()
        return sorted(self._calls, key=lambda call: call.number)
