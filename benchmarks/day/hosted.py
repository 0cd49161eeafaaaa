"""Sends a day's requests to a real provider, at the day's own pace and under a spending cap.

The harness has already worked against the lab, so it never sees the key. The replies are dropped.
"""

import asyncio
from collections.abc import Mapping, Sequence

import msgspec
import zstandard
from msgspec import Struct

from warmline.cache.price_list import tariff_for
from warmline.cache.rules import rules_for
from warmline.clock import Clock
from warmline.errors import WarmlineError
from warmline.lab.script import Exchange
from warmline.transport.http import HttpTransport
from warmline.wire.dialects.registry import CODECS
from warmline.wire.messages import Json
from warmline.wire.request import Capabilities
from warmline.wire.usage import Usage

# No default lifetime outlasts this, so a longer wait would show nothing more.
_LONGEST_WAIT = 65 * 60
# The fewest that OpenAI accepts.
_OUTPUT_TOKENS = 16
_OUTPUT_FIELDS = {"anthropic": "max_tokens", "responses": "max_output_tokens", "chat": "max_tokens"}
_CACHE_HEADERS = ("anthropic-beta", "openai-beta")


class Recorded(Struct, frozen=True):
    at: float
    dialect: str
    headers: dict[str, str]
    packed: bytes

    @classmethod
    def of(cls, exchange: Exchange) -> "Recorded":
        body = exchange.json.copy()
        field = _OUTPUT_FIELDS[exchange.dialect]
        field = "max_completion_tokens" if "max_completion_tokens" in body else field
        body[field] = min(body.get(field, _OUTPUT_TOKENS), _OUTPUT_TOKENS)
        # A dearer tier would not be in the price list.
        body.pop("service_tier", None)
        # A provider accepts only reasoning that it has signed itself.
        for part in body.keys() & {"messages", "input"}:
            body[part] = _without_reasoning(body[part])
        headers = {name: text for name, text in exchange.headers.items() if name in _CACHE_HEADERS}
        packed = zstandard.compress(msgspec.json.encode(body))
        return cls(exchange.at, exchange.dialect, headers, packed)


def _without_reasoning(items: list[Json]) -> list[Json]:
    return [
        item | {"content": _without_reasoning(item["content"])}
        if isinstance(item.get("content"), list)
        else item
        for item in items
        if item.get("type") not in ("thinking", "reasoning")
    ]


class Bill(Struct):
    requests: int = 0
    usage: Usage = Usage()
    dollars: float = 0
    """As the provider states them, or else its reported usage at list prices."""


class Account:
    def __init__(self, model: str, base_url: str, key: str, cap: float, clock: Clock) -> None:
        self._model = model
        self._base_url = base_url.rstrip("/")
        self._key = key
        self._left = cap
        self._clock = clock
        self.stopped: str | None = None

    async def replay_all(self, days: Mapping[str, Sequence[Recorded]]) -> dict[str, Bill]:
        """Side by side. All stop together, so that the bills cover the same part of the day."""
        bills = {name: Bill() for name in days}
        try:
            async with asyncio.TaskGroup() as group:
                for name, requests in days.items():
                    group.create_task(self._replay(requests, bills[name]))
        except* WarmlineError as errors:
            self.stopped = str(errors.exceptions[0])
        return bills

    async def _replay(self, requests: Sequence[Recorded], bill: Bill) -> None:
        transport = HttpTransport()
        due, last = self._clock.now(), requests[0].at
        try:
            for request in requests:
                due, last = due + min(request.at - last, _LONGEST_WAIT), request.at
                await self._clock.sleep(due - self._clock.now())
                await self._send(request, transport, bill)
        finally:
            await transport.close()

    async def _send(self, request: Recorded, transport: HttpTransport, bill: Bill) -> None:
        tariff = tariff_for(self._model, rules_for(self._model), self._clock.now())
        assert tariff
        body = zstandard.decompress(request.packed)
        # At worst every byte is a token, written for the dearest lifetime.
        rates = tariff.rates(len(body))
        worst = len(body) * max(rates.write, *rates.writes_by_ttl.values(), rates.input)
        worst += _OUTPUT_TOKENS * rates.output
        if not worst <= self._left:  # Also where the cap is NaN.
            raise WarmlineError("The next request could pass the spending cap.")
        self._left -= worst
        dialect = CODECS[request.dialect]
        headers = dialect.headers(Capabilities(), self._key) | request.headers
        parser = dialect.parser()
        await transport.exchange(
            self._base_url + dialect.path, headers, body, parser, lambda _: None
        )
        bill.requests += 1
        if usage := parser.usage:
            dollars = usage.dollars or tariff.cost(usage)
            self._left += worst - dollars
            bill.usage += usage
            bill.dollars += dollars
