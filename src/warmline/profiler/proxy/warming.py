"""`--ttl` and `--keep-warm`: the keeper's lossless policy, applied to another client's requests.

Everything here runs on the relay's event loop.
"""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.lifetime import choose_ttl
from warmline.cache.policy import Situation, decide
from warmline.cache.prices import Rates
from warmline.cache.simulator import BYTES_PER_TOKEN
from warmline.cache.waits import Wait, WaitHistory, WaitKind
from warmline.clock import Clock
from warmline.profiler.calls import ProxiedCall
from warmline.profiler.proxy.analysis.parsed_request import ParsedRequest
from warmline.profiler.proxy.exchange import Exchange
from warmline.profiler.proxy.rewrites import as_keepalive
from warmline.profiler.targets import Target
from warmline.text import dollars
from warmline.wire.dialects.registry import DIALECTS

# Each wait holds a request body in memory. Past these limits the oldest is taken to be over.
_MOST_WAITS = 2_048
_MOST_WAITING_TOKENS = 25_000_000
# Code comes to about three bytes a token, and a reservation must not fall short.
_FEWEST_BYTES_PER_TOKEN = 3
_RESERVATION_POLL_SECONDS = 0.05

SendKeepalive = Callable[[Exchange, bytes], Awaitable[ProxiedCall]]


class Warming(Struct, frozen=True):
    ttl: str | None
    """A lifetime, "auto", or None to leave the markers alone."""
    keep_warm: bool
    cap: float
    """Dollars for the whole run: keep-alives, and what longer lifetimes add to writes."""


class _Waiting(Struct):
    request: ParsedRequest
    kind: WaitKind
    added: int
    pinging: "asyncio.Task[None] | None" = None


class Warmer:
    def __init__(
        self,
        options: Warming,
        clock: Clock,
        send: SendKeepalive,
        warn: Callable[[str], None],
    ) -> None:
        self._options = options
        self._clock = clock
        self._send = send
        self._warn = warn
        self._spent = 0.0
        self._reserved = 0.0
        self._waiting_tokens = 0
        self._lengthens = options.ttl is not None
        self._history = WaitHistory()
        self._waits: dict[int, _Waiting] = {}
        self._chosen: dict[str, tuple[str | None, float]] = {}

    @property
    def lengthens(self) -> bool:
        return self._lengthens

    def lifetime(self, exchange: Exchange, target: Target, body: bytes) -> str | None:
        """The lifetime to give a request's markers, or None to leave them alone."""
        rates = self._rates(exchange, target, len(body) // BYTES_PER_TOKEN)
        return self._choose_lifetime(exchange, body, target, rates) if rates else None

    def reserve(self, exchange: Exchange, target: Target, ttl: str, body: bytes) -> bool:
        """Set aside what the longer lifetime adds to writing a whole prompt, if the cap allows."""
        tokens = len(body) // _FEWEST_BYTES_PER_TOKEN
        rates = target.rates(tokens, exchange.at)
        assert rates
        premium = rates.write_for(ttl) - rates.write
        if self._spent + tokens * premium > self._options.cap:
            # For good: going back to the longer lifetime would cost a whole write.
            self._lengthens = False
            self._warn(f"--ttl is now off: it could pass {dollars(self._options.cap)}.")
            return False
        if tokens * premium > self._unreserved:
            self._warn("--ttl passed over a request: with those under way, it could pass the cap.")
            return False
        exchange.ttl, exchange.premium, exchange.reserved = ttl, premium, tokens * premium
        self._reserved += exchange.reserved
        return True

    def observe(self, exchange: Exchange, call: ProxiedCall, request: ParsedRequest | None) -> None:
        """Settle a request's reservation, end the wait that it came back from, and begin one."""
        usage = call.usage
        self._reserved -= exchange.reserved
        if usage:
            self._spent += exchange.premium * usage.cache_write
        elif exchange.premium and (call.succeeded or call.status is None):
            self._spent += exchange.reserved
        if request is None or not call.succeeded or call.keepalive:
            return
        before = self._waits.get(call.verdict.predecessor or 0)
        if before and before.request.continued:
            self._end_wait(before.request.number, call.at, returned=True)
        # A call with no tools and no history, such as one for a title, is not coming back.
        is_conversation = request.answers or any(block.type == "tool" for block in request.head)
        if not (usage and usage.cache_reported and is_conversation):
            return
        kind: WaitKind = "tool" if request.reply.call_ids else "user"
        added = max(request.tokens - (before.request.tokens if before else 0), 0)
        wait = self._waits[request.number] = _Waiting(request, kind, added)
        self._waiting_tokens += request.tokens
        if self._options.keep_warm:
            wait.pinging = asyncio.create_task(self._keep_warm(wait, exchange))
            wait.pinging.add_done_callback(self._report_failure)
        while len(self._waits) > _MOST_WAITS or self._waiting_tokens > _MOST_WAITING_TOKENS:
            self._end_wait(next(iter(self._waits)), call.at, returned=False)

    def stop_keeping_warm(self) -> None:
        self._options = replace(self._options, keep_warm=False)
        for task in self._tasks():
            task.cancel()

    async def stop(self) -> None:
        self.stop_keeping_warm()
        # Each task has reported its own failure.
        await asyncio.gather(*self._tasks(), return_exceptions=True)

    @property
    def _unreserved(self) -> float:
        return self._options.cap - self._spent - self._reserved

    def _tasks(self) -> list["asyncio.Task[None]"]:
        return [wait.pinging for wait in self._waits.values() if wait.pinging]

    def _report_failure(self, task: "asyncio.Task[None]") -> None:
        # Not the error's own text, which may quote a header.
        if not task.cancelled() and (error := task.exception()):
            self._warn(f"Keep-alives stopped on a fault in Warmline ({type(error).__name__}).")

    def _end_wait(self, number: int, now: float, *, returned: bool) -> None:
        wait = self._waits.pop(number)
        self._waiting_tokens -= wait.request.tokens
        if wait.pinging:
            wait.pinging.cancel()
        past = Wait(wait.kind, now - wait.request.at, returned, wait.request.tokens, wait.added)
        self._history = self._history.adding([past])

    async def _keep_warm(self, wait: _Waiting, exchange: Exchange) -> None:
        request, usage = wait.request, wait.request.reply.usage
        tokens = usage.cache_read + usage.cache_write if usage else 0
        rates = self._rates(exchange, request.target, tokens)
        if rates is None or (body := self._keepalive_body(exchange, request.target)) is None:
            return
        # The keep-alive is now the one copy that a wait needs.
        exchange.replace_request(b"")
        touched, pings = request.at, 0
        while True:
            now = self._clock.now()
            situation = Situation(
                kind=wait.kind,
                tokens=tokens,
                rules=request.target.rules,
                ttl=request.granted_ttl,
                rates=rates,
                can_ping=True,
                waited=now - request.at,
                since_touch=now - touched,
                pings=pings,
                cap=self._options.cap - self._spent,
                history=self._history,
            )
            decision = decide(situation)
            if decision.action != "keepalive":
                return
            if (early := touched + decision.at - now) > 0.001:
                # Asked again on waking: a suspend may have outlasted the cache.
                await self._clock.sleep(early)
                continue
            # It may miss, so the cap must cover a write, beside all that is under way.
            worst = tokens * rates.write_for(request.granted_ttl)
            if self._spent + worst > self._options.cap:
                self._warn("A keep-alive was not sent: a miss would pass the cap.")
                return
            if worst > self._unreserved:
                await asyncio.sleep(_RESERVATION_POLL_SECONDS)
                continue
            call = await self._send_reserved(exchange, body, worst)
            if not call.succeeded or call.usage is None or call.verdict.kind:
                return
            touched, pings = now, pings + 1

    async def _send_reserved(self, exchange: Exchange, body: bytes, worst: float) -> ProxiedCall:
        cost = worst
        self._reserved += worst
        try:
            call = await self._send(exchange, body)
            if call.dollars is not None or not call.succeeded:
                cost = call.dollars or 0
            return call
        finally:
            self._reserved -= worst
            self._spent += cost

    def _keepalive_body(self, exchange: Exchange, target: Target) -> bytes | None:
        quiet = as_keepalive(exchange.body(), exchange.dialect)
        if quiet is None or not target.rules.keepalive:
            self._warn(f"{target.model} has no safe keep-alive with these settings. Try --ttl.")
            return None
        return quiet

    def _rates(self, exchange: Exchange, target: Target, tokens: int) -> Rates | None:
        """None where the proxy must not spend."""
        if exchange.protected:
            self._warn(f"--keep-warm is for API keys, and {exchange.protected}.")
            return None
        rates = target.rates(tokens, exchange.at)
        if rates is None:
            self._warn(
                f"{target.model} is unpriced, so no cap can hold. Set its prices in [models]."
            )
        return rates

    def _choose_lifetime(
        self, exchange: Exchange, body: bytes, target: Target, rates: Rates
    ) -> str | None:
        rules, ttl = target.rules, self._options.ttl
        dialect = DIALECTS[exchange.dialect]
        if rules.caching != "markers" and not dialect.sells_lifetimes:
            return None
        if ttl == "auto":
            ttl, last_used = self._chosen.get(target.model, (None, 0))
            # A change of lifetime can cost a write, so it waits until the cache is cold anyway.
            is_cold = exchange.at - last_used >= (rules.seconds(ttl) or 0)
            if not ttl or (is_cold and not self._is_pinging()):
                safe = rules.keepalive and as_keepalive(body, dialect.name) is not None
                route = replace(rules, keepalive=safe)
                ttl = choose_ttl(self._history, route, rates, self._options.keep_warm)
            self._chosen[target.model] = (ttl, exchange.at)
        elif ttl not in rules.lifetimes:
            self._warn(f"{target.model} does not sell --ttl {ttl}, so its markers are left alone.")
            return None
        return None if ttl == rules.default_ttl else ttl

    def _is_pinging(self) -> bool:
        return not all(task.done() for task in self._tasks())
