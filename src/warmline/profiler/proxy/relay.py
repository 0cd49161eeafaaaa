"""Passes bytes between a client and the one upstream, and keeps a copy."""

import io
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, TypeAlias
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from warmline.clock import Clock
from warmline.profiler.bodies import MOST_BYTES
from warmline.profiler.proxy.access import TOKEN_HEADER
from warmline.profiler.proxy.exchange import Exchange
from warmline.transport.endpoint import checked_url
from warmline.wire.dialects.registry import DIALECTS

# RFC 9110 7.6.1: these describe one connection, not the message.
_HOP_BY_HOP = frozenset(
    [
        "connection",
        "expect",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ]
)
_ADDED_BY_CLIENT = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")
_ADDED_BY_SERVER = ("Content-Type", "Server")
_ABSENT = web.ResponseKey("absent", list[str])
# How long a reply may take is for the client to say.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=15)
_LONGEST_HEADER = 65_536
_PIECE_BYTES = 256_000
SERVER_OPTIONS: dict[str, Any] = {
    "auto_decompress": False,
    "max_field_size": _LONGEST_HEADER,
    "max_line_size": _LONGEST_HEADER,
}

Fallback: TypeAlias = Callable[[int], bool]
"""Told the upstream's status. True once it has put the client's own request back, to be sent."""


class Upstream:
    def __init__(self, url: str) -> None:
        parts = urlsplit(checked_url(url, "an upstream"))
        self.origin = f"{parts.scheme}://{parts.netloc}"
        self.path = parts.path.rstrip("/")
        is_local = parts.hostname in ("127.0.0.1", "::1", "localhost")
        direct = is_local or proxy_bypass(parts.netloc)
        self._via = None if direct else getproxies().get(parts.scheme)

    async def connected(self, _: web.Application) -> AsyncIterator[None]:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=_ADDED_BY_CLIENT,
            timeout=_TIMEOUT,
            proxy=self._via,
            max_field_size=_LONGEST_HEADER,
        )
        async with self._session:
            yield

    async def send(
        self, method: str, target: str, headers: Mapping[str, str], body: object
    ) -> aiohttp.ClientResponse:
        """Redirects go back to the client: following one would reach another host."""
        url = URL(self.origin + self._upstream_target(target), encoded=True)
        sent = _end_to_end(headers)
        sent.popall(TOKEN_HEADER, None)
        if isinstance(body, bytes):
            sent["Content-Length"] = str(len(body))
            body = _in_pieces(body) if len(body) > _PIECE_BYTES else body
        return await self._session.request(
            method, url, headers=sent, data=body, allow_redirects=False
        )

    def _upstream_target(self, target: str) -> str:
        """Base URLs are written with and without their path, on either side."""
        if target.startswith(f"{self.path}/"):
            return target
        return (self.path.removesuffix("/v1") if target.startswith("/v1/") else self.path) + target


async def relay(
    request: web.Request,
    upstream: Upstream,
    clock: Clock,
    exchange: Exchange,
    rewrite: Callable[[Exchange], Awaitable[Fallback | None]] | None,
) -> web.StreamResponse:
    """Relay a model request. With `rewrite`, its body is first read whole and may be replaced."""
    began = time.perf_counter()
    try:
        answer = await _send(request, upstream, exchange, rewrite)
    except (aiohttp.ClientError, OSError) as error:
        exchange.status, exchange.failure = 502, _no_answer(upstream, error)
        return _bad_gateway(exchange.dialect, exchange.failure)
    exchange.status, exchange.reply_headers = answer.status, answer.headers
    exchange.answered = clock.now()
    return await _reply(
        request, answer, lambda chunk: exchange.reply.add(chunk, time.perf_counter() - began)
    )


async def relay_unrecorded(
    request: web.Request, upstream: Upstream, target: str
) -> web.StreamResponse:
    data = request.content.iter_any() if request.body_exists else None
    try:
        answer = await upstream.send(request.method, target, request.headers, data)
    except (aiohttp.ClientError, OSError) as error:
        return _bad_gateway("chat", _no_answer(upstream, error))
    return await _reply(request, answer, lambda _: None)


async def without_added_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name in response.get(_ABSENT, ()):
        response.headers.popall(name, None)


def refusal(dialect: str, status: int, message: str) -> web.Response:
    body = DIALECTS[dialect].error_body(status, f"warmline proxy: {message}")
    return web.json_response(body, status=status)


def closing(response: web.Response) -> web.Response:
    """A response that sends the client to another connection for its retry."""
    response.headers["Retry-After"] = "1"
    response.force_close()
    return response


async def _send(
    request: web.Request,
    upstream: Upstream,
    exchange: Exchange,
    rewrite: Callable[[Exchange], Awaitable[Fallback | None]] | None,
) -> aiohttp.ClientResponse:
    async def send(body: object) -> aiohttp.ClientResponse:
        return await upstream.send("POST", exchange.target, exchange.headers, body)

    if not request.body_exists:
        return await send(None)
    if rewrite is None:
        return await send(_copied(request, exchange))
    # Unlike joining chunks at the end, this never holds a body twice.
    with io.BytesIO() as body:
        async for chunk in request.content.iter_any():
            body.write(chunk)
            if body.tell() > MOST_BYTES:
                return await send(_copied(request, exchange, body.getvalue()))
        exchange.replace_request(body.getvalue())
    fallback = await rewrite(exchange)
    answer = await send(exchange.request.joined())
    if fallback and fallback(answer.status):
        answer.close()
        return await send(exchange.request.joined())
    return answer


async def _reply(
    request: web.Request, answer: aiohttp.ClientResponse, copy: Callable[[bytes], None]
) -> web.StreamResponse:
    async with answer:
        headers = _end_to_end(answer.headers)
        response = web.StreamResponse(status=answer.status, reason=answer.reason, headers=headers)
        response[_ABSENT] = [name for name in _ADDED_BY_SERVER if name not in headers]
        try:
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                copy(chunk)
                await response.write(chunk)
            await response.write_eof()
        except (aiohttp.ClientError, OSError):
            # One side hung up. Ending the reply properly would pass a cut one off as whole.
            if request.transport:
                request.transport.close()
        return response


async def _copied(
    request: web.Request, exchange: Exchange, already_read: bytes = b""
) -> AsyncIterator[bytes]:
    if already_read:
        exchange.request.add(already_read)
        yield already_read
    async for chunk in request.content.iter_any():
        exchange.request.add(chunk)
        yield chunk


async def _in_pieces(body: bytes) -> AsyncIterator[memoryview]:
    """Written at once, a large body would be copied whole into the connection's buffer."""
    for start in range(0, len(body), _PIECE_BYTES):
        yield memoryview(body)[start : start + _PIECE_BYTES]


def _no_answer(upstream: Upstream, error: Exception) -> str:
    # Not the error's own text, which may quote the URL and a key in its query.
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    return f"no answer from {upstream.origin} ({type(cause).__name__})"


def _bad_gateway(dialect: str, reason: str) -> web.Response:
    return refusal(dialect, 502, f"{reason}. Check that the server is running, and the --upstream.")


def _end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    named = {name.strip().lower() for name in headers.get("Connection", "").split(",")}
    dropped = _HOP_BY_HOP | named
    return CIMultiDict((name, v) for name, v in headers.items() if name.lower() not in dropped)
