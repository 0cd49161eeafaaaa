"""Sends one request and feeds the answer to a parser."""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import httpx2
from socksio import SOCKSError

from warmline.config.settings import TlsSettings
from warmline.errors import InputError
from warmline.transport.network import http_client
from warmline.transport.retry import requested_wait
from warmline.wire.failures import ProviderError, http_failure, redirection
from warmline.wire.messages import Delta
from warmline.wire.parser import ReplyParser

# DeepSeek may queue a request for ten minutes, and a local server may prefill for as long.
_TIMEOUT = httpx2.Timeout(600, connect=15)
_GET_SECONDS = 3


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

    async def get(self, url: str, headers: dict[str, str]) -> bytes | None:
        """A small page that a server may or may not have. None if it cannot be had."""

    async def close(self) -> None: ...


class HttpTransport:
    def __init__(self, tls: TlsSettings | None = None) -> None:
        self._client = http_client(
            tls,
            timeout=_TIMEOUT,
            headers={"content-type": "application/json", "user-agent": "warmline"},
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
                if response.is_redirect:
                    raise redirection(response.status_code, response.headers.get("location", ""))
                if not response.is_success:
                    failure = http_failure(response.status_code, await response.aread())
                    if (wait := requested_wait(response.headers)) is not None:
                        failure.retry_after = wait
                    raise failure
                async for chunk in response.aiter_bytes():
                    for delta in parser.feed(chunk):
                        on_delta(delta)
                parser.end()
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            _explain_certificate(url, error)
            raise ProviderError("unreachable", str(error) or "no answer") from error
        except (httpx2.ProxyError, SOCKSError) as error:
            raise ProviderError("unreachable", f"the proxy failed: {error}") from error
        except (httpx2.RequestError, ssl.SSLError) as error:
            _explain_certificate(url, error)
            reason = str(error) or type(error).__name__
            raise ProviderError("transient", f"the connection failed: {reason}") from error

    async def get(self, url: str, headers: dict[str, str]) -> bytes | None:
        with suppress(httpx2.RequestError, ssl.SSLError):
            response = await self._client.get(url, headers=headers, timeout=_GET_SECONDS)
            return response.content if response.is_success else None
        return None

    async def close(self) -> None:
        await self._client.aclose()


def _explain_certificate(url: str, error: Exception) -> None:
    """Raise if either side refused the other's certificate, which no retry would mend."""
    host = httpx2.URL(url).host
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        raise InputError(
            f"The certificate of {host} is not trusted ({error}). If your company signs it, "
            "name that authority's PEM file as `ca_file` under [tls] in your settings."
        ) from error
    if any(f"ALERT_{why}" in str(error) for why in ("CERTIFICATE_REQUIRED", "UNKNOWN_CA")):
        raise InputError(
            f"{host} wants a client certificate that it trusts. "
            "Set `certificate` and `key` under [tls] in your settings."
        ) from error
