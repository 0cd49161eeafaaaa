"""The proxy: a relay on loopback, and a thread that analyses what has already been relayed."""

import itertools
import threading
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from aiohttp import web

from warmline.clock import Clock, SystemClock
from warmline.errors import InputError
from warmline.profiler.bodies import MOST_BYTES, endpoint_at
from warmline.profiler.calls import Call
from warmline.profiler.capture import CaptureWriter
from warmline.profiler.proxy import relay
from warmline.profiler.proxy.analyst import Analyst
from warmline.profiler.proxy.exchange import Exchange, Tape
from warmline.profiler.targets import Targets, provider_at
from warmline.transport.serving import LoopbackServer
from warmline.wire.messages import Json

# Past this backlog requests are relayed without analysis, so that memory stays bounded.
_MOST_WAITING_BYTES = 4 * MOST_BYTES
# A client has its whole reply a moment before the relay sees the end of it.
_SETTLE_SECONDS = 2


class Proxy:
    """`on_call` is called from the analysis thread. `overrides` is a `[models]` table."""

    def __init__(
        self,
        upstream: str,
        on_call: Callable[[Call], None],
        *,
        port: int = 0,
        capture: Path | None = None,
        hashes_only: bool = False,
        provider: str | None = None,
        overrides: Mapping[str, Json] | None = None,
        clock: Clock | None = None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        self.upstream = relay.Upstream(upstream)
        self._on_call = on_call
        self._clock = clock or SystemClock()
        targets = Targets(provider or provider_at(upstream), overrides)
        application = web.Application()
        application.router.add_route("*", "/{path:(?s:.*)}", self._handle)
        application.cleanup_ctx.append(self.upstream.connected)
        application.on_response_prepare.append(relay.without_added_headers)
        self._server = LoopbackServer(application, port, **relay.SERVER_OPTIONS)
        self.url = self._server.url
        if self.upstream.origin.replace("localhost", "127.0.0.1") == self.url:
            raise InputError("The upstream is the proxy itself. Name the provider's URL.")
        self._capture = CaptureWriter(capture, hashes_only=hashes_only) if capture else None
        self._numbers = itertools.count(self._capture.last_number + 1 if self._capture else 1)
        self._analyst = Analyst(targets, self._capture, warn)
        self._thread = ThreadPoolExecutor(1, "warmline-analysis")
        self._changed = threading.Condition()
        self._in_flight = 0
        self._waiting_bytes = 0

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()
        self._thread.shutdown()
        if self._capture:
            with suppress(OSError):  # The analyst has already said why.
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
            return await relay.relay(request, self.upstream, self._clock, exchange, None)
        finally:
            self._finish(exchange)

    def _begin(self, dialect: str, model: str, target: str, headers: Mapping[str, str]) -> Exchange:
        with self._changed:
            self._in_flight += 1
        return Exchange(next(self._numbers), self._clock.now(), dialect, model, target, headers)

    def _finish(self, exchange: Exchange) -> None:
        exchange.ended = self._clock.now()
        with self._changed:
            if self._waiting_bytes > _MOST_WAITING_BYTES:
                exchange.request, exchange.reply = Tape(), Tape()
                exchange.failure = "requests came faster than they could be analysed"
            self._waiting_bytes += exchange.size
            self._thread.submit(self._analyse, exchange)
            self._in_flight -= 1
            self._changed.notify_all()

    def _analyse(self, exchange: Exchange) -> None:
        try:
            call, _ = self._analyst.analyse(exchange)
            self._on_call(call)
        finally:
            with self._changed:
                self._waiting_bytes -= exchange.size


class Recording(Proxy):
    """A proxy that keeps its calls."""

    def __init__(self, upstream: str, **options: Any) -> None:
        self._calls: list[Call] = []
        super().__init__(upstream, self._calls.append, **options)

    def calls(self) -> list[Call]:
        """Those answered so far, in order of arrival."""
        self.settle()
        return sorted(self._calls, key=lambda call: call.number)
