"""Sends one request and feeds the answer to a parser."""

import ssl
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Protocol

# Left to httpx2, it would load in the certificates' thread, and the two would fight for the GIL.
import httpcore2  # noqa: F401
import httpx2

from warmline.transport.retry import requested_wait
from warmline.wire.failures import ProviderError, http_failure
from warmline.wire.messages import Delta
from warmline.wire.parser import ReplyParser

# DeepSeek may queue a request for ten minutes, and a local server may prefill for as long.
_TIMEOUT = httpx2.Timeout(600, connect=15)
# As `mounts`: a server on this machine is never reached through HTTP_PROXY.
LOOPBACK_DIRECT = {"all://127.0.0.1": None, "all://localhost": None}


@cache
def load_certificates() -> Future[ssl.SSLContext]:
    """In a thread. It takes a tenth of the start-up time, and can pass while modules load."""
    return ThreadPoolExecutor(1).submit(httpx2.create_ssl_context)


class Transport(Protocol):
    async def exchange(
        self,
        url: str,
        headers: dict[str, str],
        body: bytes,
        parser: ReplyParser,
        on_delta: Callable[[Delta], None],
    ) -> None:
        """Raises `ProviderError`."""

    async def close(self) -> None: ...


class HttpTransport:
    def __init__(self) -> None:
        self._client = httpx2.AsyncClient(
            verify=load_certificates().result(),
            timeout=_TIMEOUT,
            headers={"content-type": "application/json", "user-agent": "warmline"},
            mounts=LOOPBACK_DIRECT,
        )

    async def exchange(
        self,
        url: str,
        headers: dict[str, str],
        body: bytes,
        parser: ReplyParser,
        on_delta: Callable[[Delta], None],
    ) -> None:
        try:
            async with self._client.stream("POST", url, headers=headers, content=body) as response:
                if not response.is_success:
                    failure = http_failure(response.status_code, await response.aread())
                    if (wait := requested_wait(response.headers)) is not None:
                        failure.retry_after = wait
                    raise failure
                async for chunk in response.aiter_bytes():
                    for delta in parser.feed(chunk):
                        on_delta(delta)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise ProviderError("unreachable", str(error) or "no answer") from error
        except httpx2.RequestError as error:
            reason = str(error) or type(error).__name__
            raise ProviderError("transient", f"the connection failed: {reason}") from error

    async def close(self) -> None:
        await self._client.aclose()
