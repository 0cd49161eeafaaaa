"""Decides what goes upstream in place of a client's request, under `--repair` and `--ttl`.

Runs on the relay's event loop. Whatever goes wrong here, the client's own bytes are sent.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

import zstandard
from multidict import CIMultiDict

from warmline.profiler.bodies import UnreadableError
from warmline.profiler.calls import Repair
from warmline.profiler.proxy.body_reader import BodyReader
from warmline.profiler.proxy.callers import Callers
from warmline.profiler.proxy.exchange import Exchange
from warmline.profiler.proxy.relay import Fallback
from warmline.profiler.proxy.repairs.mender import Mended, Mender, Step
from warmline.profiler.proxy.request_body import ItemCache, RequestBody, compressed
from warmline.profiler.proxy.rewrites import with_lifetime
from warmline.profiler.proxy.warming import Warmer
from warmline.profiler.targets import Target, Targets

# The statuses that find fault with a body. The rest are about the account or the server.
_REFUSALS = (400, 413, 422)
# A larger body could hold up every other stream while it is first read.
_MOST_BYTES_ON_LOOP = 2_000_000
_Result = TypeVar("_Result")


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
        self._reader = BodyReader(cache)
        self._targets = targets
        self._callers = callers
        self._warn = warn
        self._steps: WeakValueDictionary[int, Step] = WeakValueDictionary()
        self._large = asyncio.Lock()
        # More threads would be no faster, and each keeps a heap of its own.
        self._thread = ThreadPoolExecutor(1, "warmline-reading")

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
            if own.size <= _MOST_BYTES_ON_LOOP:
                return await self._rewrite(exchange)
            # One at a time, so that only one is ever held in both its versions.
            async with self._large:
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
            body = await self._off_loop(self._reader.read, *arguments)
        else:
            body = self._reader.read(*arguments)
        exchange.parsed, prompt = body, body.prompt
        target = self._targets.find(prompt.dialect, prompt.model, prompt.parameters)
        mended = self._mend(exchange, body, target)
        sent = self._lengthened(exchange, (mended and mended.body) or content, target)
        fallback = await self._fallback(exchange, mended) if mended else None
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

    async def _fallback(self, exchange: Exchange, mended: Mended) -> Fallback:
        mender, own, headers = self._mender, exchange.request.joined(), exchange.headers
        assert mender
        # The original waits beside the mended body until the upstream answers.
        is_compressed = bool(mended.body) and len(own) > _MOST_BYTES_ON_LOOP
        if is_compressed:
            own = await self._off_loop(compressed, own)

        def on_status(status: int) -> bool:
            if mended.body and (
                status in _REFUSALS or (status == 500 and mender.failed_again(mended))
            ):
                mender.refused(mended)
                names = (each.name for each in mended.repairs if each.action != "passed")
                exchange.repairs = tuple(Repair(n, "refused", f"HTTP {status}") for n in names)
                exchange.replace_request(zstandard.decompress(own) if is_compressed else own)
                exchange.headers = headers
                exchange.own_prompt, exchange.ttl, exchange.premium = None, None, 0
                return True
            if status < 300:
                # Once the start of the reply has been passed on.
                asyncio.get_running_loop().call_soon(mender.accepted, mended)
            return False

        return on_status

    async def _off_loop(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def _lengthens(self, exchange: Exchange) -> bool:
        is_plain = "Content-Encoding" not in exchange.headers
        return bool(self._warmer and self._warmer.lengthens and is_plain)

    def _lengthened(self, exchange: Exchange, body: bytes, target: Target) -> bytes:
        warmer = self._warmer
        ttl = warmer and self._lengthens(exchange) and warmer.lifetime(exchange, target, body)
        if not (warmer and ttl):
            return body
        longer = with_lifetime(body, exchange.dialect, target.rules, ttl)
        fits = longer is not body and warmer.reserve(exchange, target, ttl, longer)
        return longer if fits else body
