"""Prometheus metrics. No label names a person, and none holds text from a prompt."""

from collections.abc import Callable, Mapping

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from warmline.profiler.calls import ProxiedCall
from warmline.profiler.proxy.access import has_bearer
from warmline.text import one_line

# Clients choose the names of models, and each name is a series for ever.
_MOST_MODELS = 100
_FIRST_TOKEN_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    """`gauges` maps each name and description to the function that gives its present value."""

    def __init__(self, gauges: Mapping[tuple[str, str], Callable[[], float]]) -> None:
        self._registry = registry = CollectorRegistry()
        self._models: set[str] = set()

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(name, description, labels, "warmline", registry=registry)

        def gauge(name: str, description: str, *labels: str) -> Gauge:
            return Gauge(name, description, labels, "warmline", registry=registry)

        ProcessCollector(registry=registry)
        self._requests = counter("requests", "Model requests", "model", "outcome", "status")
        self._keepalives = counter("keepalives", "Requests that the proxy made itself")
        self._tokens = counter("tokens", "Tokens, as billed", "model", "type")
        self._dollars = counter("dollars", "Cost, at list prices unless stated", "model")
        self._misses = counter("misses", "Requests that lost their cache", "kind")
        self._lost_tokens = counter("lost_tokens", "Tokens bought again, estimated", "kind")
        self._lost_dollars = counter("lost_dollars", "What those cost, estimated", "kind")
        self._repairs = counter("repairs", "What each repair did", "repair", "action")
        # A gauge, since a repair can cost more than it saves.
        self._saved = gauge("saved_dollars", "Saved by repairs, simulated", "repair")
        self._first_token = Histogram(
            "warmline_first_token_seconds",
            "Time to the first token",
            buckets=_FIRST_TOKEN_SECONDS,
            registry=registry,
        )
        for (name, description), value in gauges.items():
            gauge(name, description).set_function(value)

    def add(self, call: ProxiedCall) -> None:
        model, verdict = self._label(call.model), call.verdict
        for name, count in (call.usage.counts() if call.usage else {}).items():
            self._tokens.labels(model, name).inc(max(count, 0))
        self._dollars.labels(model).inc(max(call.dollars or 0, 0))
        if call.keepalive:
            self._keepalives.inc()
            return
        self._requests.labels(model, verdict.outcome, call.status or "cancelled").inc()
        if verdict.kind:
            self._misses.labels(verdict.kind).inc()
            self._lost_tokens.labels(verdict.kind).inc(max(verdict.lost_tokens, 0))
            self._lost_dollars.labels(verdict.kind).inc(max(verdict.lost_dollars or 0, 0))
        for repair in call.repairs:
            self._repairs.labels(repair.name, repair.action).inc()
            self._saved.labels(repair.name).inc(repair.saved_dollars or 0)
        if call.first_token is not None:
            self._first_token.observe(call.first_token)

    def application(self, token: str | None, health: Handler) -> web.Application:
        async def scrape(request: web.Request) -> web.Response:
            if not has_bearer(token, request.headers):
                return web.Response(status=401, text="Send the proxy's token as a bearer token.\n")
            headers = {"Content-Type": CONTENT_TYPE_LATEST}
            return web.Response(body=generate_latest(self._registry), headers=headers)

        application = web.Application()
        application.add_routes([web.get("/metrics", scrape), web.get("/", scrape)])
        application.add_routes([web.get("/health", health), web.get("/healthz", health)])
        return application

    def _label(self, model: str) -> str:
        if len(self._models) < _MOST_MODELS:
            self._models.add(model)
        return one_line(model) if model in self._models else "other"
