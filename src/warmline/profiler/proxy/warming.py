"""`--ttl` and `--keep-warm`: the keeper's lossless policy, applied to another client's requests.

Everything here runs on the relay's event loop.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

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

# Each holds a request body in memory. Past this many the oldest is taken to be over.
_MOST_WAITS = 32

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
        self._warned: set[str] = set()
        self._spent = 0.0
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

    def approve(self, exchange: Exchange, target: Target, tokens: int, ttl: str) -> bool:
        """Whether the cap covers writing a whole prompt at the longer lifetime."""
        rates = target.rates(tokens, exchange.at)
        assert rates
        premium = rates.write_for(ttl) - rates.write
        if self._spent + tokens * premium > self._options.cap:
            # For good: going back to the longer lifetime would cost a whole write.
            self._lengthens = False
            self._say(f"--ttl is now off: it could pass {dollars(self._options.cap)}.")
            return False
        exchange.premium = premium
        return True

    def observe(self, exchange: Exchange, call: ProxiedCall, request: ParsedRequest | None) -> None:
        """Ends the wait that a request came back from, and begins the next."""
        usage = call.usage
        self._spent += exchange.premium * (usage.cache_write if usage else 0)
        if request is None or not call.succeeded or call.keepalive:
            return
        before = self._waits.get(call.verdict.predecessor or 0)
        if before and before.request.continued:
            self._end_wait(before.request.number, call.at, returned=True)
        # A call with no tools and no history, such as one for a title, is not coming back.
        is_conversation = request.answers or any(block.type == "tool" for block in request.head)
        if not (usage and usage.cache_reported and is_conversation):
            return
        if len(self._waits) >= _MOST_WAITS:
            self._end_wait(next(iter(self._waits)), call.at, returned=False)
        kind: WaitKind = "tool" if request.reply.call_ids else "user"
        added = max(request.tokens - (before.request.tokens if before else 0), 0)
        wait = self._waits[request.number] = _Waiting(request, kind, added)
        if self._options.keep_warm:
            wait.pinging = asyncio.create_task(self._keep_warm(wait, exchange))
            wait.pinging.add_done_callback(self._report_failure)

    async def stop(self) -> None:
        tasks = [wait.pinging for wait in self._waits.values() if wait.pinging]
        self._options = replace(self._options, keep_warm=False)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _report_failure(self, task: "asyncio.Task[None]") -> None:
        # Not the error's own text, which may quote a header.
        if not task.cancelled() and (error := task.exception()):
            self._say(f"Keep-alives stopped on a fault in Warmline ({type(error).__name__}).")

    def _end_wait(self, number: int, now: float, *, returned: bool) -> None:
        wait = self._waits.pop(number)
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
            # Counted first, so that conversations that wait together cannot pass the cap.
            expected = tokens * rates.read
            self._spent += expected
            call = await self._send(exchange, body)
            self._spent += (call.dollars or expected) - expected
            if not call.succeeded or call.usage is None or call.verdict.kind:
                return
            touched, pings = now, pings + 1

    def _keepalive_body(self, exchange: Exchange, target: Target) -> bytes | None:
        quiet = as_keepalive(exchange.body(), exchange.dialect)
        if quiet is None or not target.rules.keepalive:
            self._say(f"{target.model} has no safe keep-alive with these settings. Try --ttl.")
            return None
        return quiet

    def _rates(self, exchange: Exchange, target: Target, tokens: int) -> Rates | None:
        """None where the proxy must not spend."""
        if _is_subscription(exchange.headers):
            self._say("--ttl and --keep-warm are for API keys, and this client is signed in.")
            return None
        rates = target.rates(tokens, exchange.at)
        if rates is None:
            self._say(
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
            self._say(f"{target.model} does not sell --ttl {ttl}, so its markers are left alone.")
            return None
        return None if ttl == rules.default_ttl else ttl

    def _is_pinging(self) -> bool:
        return any(wait.pinging and not wait.pinging.done() for wait in self._waits.values())

    def _say(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)


def _is_subscription(headers: Mapping[str, str]) -> bool:
    """A plan's limits are not dollars, and its terms may forbid requests made on its behalf."""
    return "sk-ant-oat" in headers.get("Authorization", "") or "ChatGPT-Account-Id" in headers
