"""Passes bytes between a client and the one upstream, and keeps a copy."""

import time
from collections.abc import AsyncIterator, Mapping
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from warmline.clock import Clock
from warmline.errors import InputError
from warmline.profiler.proxy.exchange import Exchange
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
SERVER_OPTIONS = {
    "auto_decompress": False,
    "max_field_size": _LONGEST_HEADER,
    "max_line_size": _LONGEST_HEADER,
}


class Upstream:
    def __init__(self, url: str) -> None:
        parts = urlsplit(_checked(url))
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
        if isinstance(body, bytes):
            sent["Content-Length"] = str(len(body))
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
    exchange: Exchange | None,
    body: bytes | None,
) -> web.StreamResponse:
    """`body` is sent in place of the request's own, which has then been read."""
    began = time.perf_counter()
    data = body if body is not None or not request.body_exists else _copied(request, exchange)
    try:
        answer = await upstream.send(request.method, request.raw_path, request.headers, data)
    except (aiohttp.ClientError, OSError) as error:
        return _bad_gateway(upstream, exchange, error)
    async with answer:
        headers = _end_to_end(answer.headers)
        response = web.StreamResponse(status=answer.status, reason=answer.reason, headers=headers)
        response[_ABSENT] = [name for name in _ADDED_BY_SERVER if name not in headers]
        if exchange:
            exchange.status, exchange.reply_headers = answer.status, answer.headers
            exchange.answered = clock.now()
        try:
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                if exchange:
                    exchange.reply.add(chunk, time.perf_counter() - began)
                await response.write(chunk)
        except (aiohttp.ClientError, OSError):
            # One side hung up. Ending the reply properly would pass a cut one off as whole.
            if request.transport:
                request.transport.close()
        return response


async def without_added_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name in response.get(_ABSENT, ()):
        response.headers.popall(name, None)


def refusal(dialect: str, status: int, message: str) -> web.Response:
    body = DIALECTS[dialect].error_body(status, f"warmline proxy: {message}")
    return web.json_response(body, status=status)


async def _copied(request: web.Request, exchange: Exchange | None) -> AsyncIterator[bytes]:
    async for chunk in request.content.iter_any():
        if exchange:
            exchange.request.add(chunk)
        yield chunk


def _bad_gateway(upstream: Upstream, exchange: Exchange | None, error: Exception) -> web.Response:
    # Not the error's own text, which may quote the URL and a key in its query.
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    reason = f"no answer from {upstream.origin} ({type(cause).__name__})"
    if exchange:
        exchange.status, exchange.failure = 502, reason
    message = f"{reason}. Check that the server is running, and the --upstream."
    return refusal(exchange.dialect if exchange else "chat", 502, message)


def _end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    named = {name.strip().lower() for name in headers.get("Connection", "").split(",")}
    dropped = _HOP_BY_HOP | named
    return CIMultiDict((name, v) for name, v in headers.items() if name.lower() not in dropped)


def _checked(url: str) -> str:
    if "@" in url or "?" in url:
        raise InputError("The upstream must hold no credentials or query. The client sends those.")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise InputError(f"{url!r} is not an upstream. Write one like https://api.anthropic.com.")
    return url
