"""Decides what goes upstream in place of a client's request, under `--repair` and `--ttl`.

Runs on the relay's event loop. Whatever goes wrong here, the client's own bytes are sent.
"""

import asyncio
from collections.abc import Callable
from weakref import WeakValueDictionary

from multidict import CIMultiDict

from warmline.profiler.bodies import UnreadableError
from warmline.profiler.calls import Repair
from warmline.profiler.proxy.callers import Callers
from warmline.profiler.proxy.exchange import Exchange
from warmline.profiler.proxy.relay import Fallback
from warmline.profiler.proxy.repairs.mender import Mended, Mender, Step
from warmline.profiler.proxy.request_body import ItemCache, RequestBody
from warmline.profiler.proxy.rewrites import with_lifetime
from warmline.profiler.proxy.warming import Warmer
from warmline.profiler.targets import Target, Targets

# The statuses that find fault with a body. The rest are about the account or the server.
_REFUSALS = (400, 413, 422)
# A larger body could hold up every other stream while it is first read.
_MOST_BYTES_ON_LOOP = 2_000_000


class Rewriter:
    def __init__(
        self,
        mender: Mender | None,
        warmer: Warmer | None,
        cache: ItemCache,
        targets: Targets,
        callers: Callers,
        warn: Callable[[str], None],
    ) -> None:
        self._mender = mender
        self._warmer = warmer
        self._cache = cache
        self._targets = targets
        self._callers = callers
        self._warn = warn
        self._steps: WeakValueDictionary[int, Step] = WeakValueDictionary()

    def applies_to(self, exchange: Exchange) -> bool:
        """If not, the body streams through as it arrives."""
        if not (self._mender or self._lengthens(exchange)):
            return False
        if exchange.protected:
            self._warn(f"--repair and --ttl are for API keys, and {exchange.protected}.")
        return not exchange.protected

    async def rewrite(self, exchange: Exchange) -> Fallback | None:
        """Replace the exchange's request, which has been read whole, with the one to send."""
        own, headers = exchange.request, exchange.headers
        try:
            return await self._rewrite(exchange)
        except UnreadableError:
            pass  # The analysis will say why.
        except Exception as error:  # noqa: BLE001
            self._warn(f"A request went unmended, on a fault in Warmline ({type(error).__name__}).")
        exchange.request, exchange.headers, exchange.repairs = own, headers, ()
        return None

    def kept_warm(self, number: int, at: float) -> None:
        if step := self._steps.get(number):
            step.touch(at)

    async def _rewrite(self, exchange: Exchange) -> Fallback | None:
        content = exchange.body()
        arguments = exchange.dialect, content, exchange.url_model
        if len(content) > _MOST_BYTES_ON_LOOP:
            body = await asyncio.to_thread(self._cache.read, *arguments)
        else:
            body = self._cache.read(*arguments)
        exchange.parsed, prompt = body, body.prompt
        target = self._targets.find(prompt.dialect, prompt.model, prompt.parameters)
        mended = self._mend(exchange, body, target)
        sent = self._lengthened(exchange, (mended and mended.body) or content, target)
        fallback = self._fallback(exchange, mended) if mended else None
        if mended and exchange.ttl:
            mended.step.lifetime = target.rules.seconds(exchange.ttl)
        if sent is not content:
            exchange.replace_request(sent)
            exchange.parsed, exchange.own_prompt = None, prompt
            exchange.headers = headers = CIMultiDict(exchange.headers)
            headers.popall("Content-Encoding", None)
        return fallback

    def _mend(self, exchange: Exchange, body: RequestBody, target: Target) -> Mended | None:
        if self._mender is None or body.prompt.held_history:
            return None
        exchange.caller = self._callers.identify(exchange.target, exchange.headers, body.fields)
        mended = self._mender.mend(body, exchange.caller.scope, target, exchange.at)
        exchange.repairs = tuple(mended.repairs)
        self._steps[exchange.number] = mended.step
        return mended

    def _fallback(self, exchange: Exchange, mended: Mended) -> Fallback:
        mender, own, headers = self._mender, exchange.request, exchange.headers
        assert mender

        def on_status(status: int) -> bool:
            if mended.body and status in _REFUSALS:
                mender.refused(mended)
                names = (each.name for each in mended.repairs if each.action != "passed")
                exchange.repairs = tuple(Repair(n, "refused", f"HTTP {status}") for n in names)
                exchange.request, exchange.headers = own, headers
                exchange.own_prompt, exchange.ttl, exchange.premium = None, None, 0
                return True
            if status < 300:
                mender.accepted(mended)
            elif mended.body and status == 500:
                mender.failed(mended)
            return False

        return on_status

    def _lengthens(self, exchange: Exchange) -> bool:
        is_plain = "Content-Encoding" not in exchange.headers
        return bool(self._warmer and self._warmer.lengthens and is_plain)

    def _lengthened(self, exchange: Exchange, body: bytes, target: Target) -> bytes:
        warmer = self._warmer
        ttl = warmer and self._lengthens(exchange) and warmer.lifetime(exchange, target, body)
        if not (warmer and ttl):
            return body
        longer = with_lifetime(body, exchange.dialect, target.rules, ttl)
        return longer if longer is not body and warmer.reserve(exchange, target, ttl) else body
