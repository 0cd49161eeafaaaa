"""Builds HTTP clients that work on a company's network: its certificates and its proxies."""

import os
import ssl
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NoReturn

# Left to httpx2, it would load in the certificates' thread, and the two would fight for the GIL.
import httpcore2  # noqa: F401
import httpx2

from warmline.errors import InputError
from warmline.transport.certificate_index import holds_bundle

if TYPE_CHECKING:
    from warmline.config.settings import TlsSettings

# A server on this machine is never reached through a proxy.
_LOOPBACK_DIRECT = {"all://127.0.0.1": None, "all://localhost": None, "all://[::1]": None}
# Where other tools are told of a company's authority. These add to the system's.
_EXTRA_AUTHORITIES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


@cache
def load_certificates() -> Future[ssl.SSLContext]:
    """In a thread, since a whole bundle is slow to parse and that can pass while modules load."""
    folder = _hashed_folder()
    load = partial(ssl.create_default_context, capath=folder) if folder else _trusted_authorities
    return ThreadPoolExecutor(1).submit(load)


def http_client(tls: "TlsSettings | None" = None, **options: Any) -> httpx2.AsyncClient:
    """`options` are those of `httpx2.AsyncClient`."""
    own = tls and (tls.ca_file or tls.certificate)
    context = _with_settings(tls) if tls and own else load_certificates().result()
    client = partial(httpx2.AsyncClient, verify=context, **options)
    try:
        return client(mounts=_LOOPBACK_DIRECT)
    except (ValueError, httpx2.InvalidURL):
        # Only a request that would need the proxy is to fail.
        refusing = {"all://": httpx2.MockTransport(_refuse_proxy)}
        return client(mounts=refusing | _LOOPBACK_DIRECT, trust_env=False)


def _refuse_proxy(_: httpx2.Request) -> NoReturn:
    # By name alone, since a proxy's URL may hold a password.
    names = [name for name in os.environ if name.upper().endswith("_PROXY") and os.environ[name]]
    raise InputError(
        f"The proxy settings cannot be used. Check {', '.join(sorted(names))}: a proxy is "
        "http://, https://, socks5:// or socks5h://, then HOST:PORT."
    )


def _hashed_folder() -> str | None:
    """The system's folder of authorities, if it alone gives what `_trusted_authorities` would."""
    variables = ("SSL_CERT_FILE", "SSL_CERT_DIR", *_EXTRA_AUTHORITIES)
    if sys.platform != "linux" or any(map(os.environ.get, variables)):
        return None
    paths = ssl.get_default_verify_paths()
    folder = paths.openssl_capath
    return folder if holds_bundle(folder, paths.openssl_cafile) else None


def _trusted_authorities() -> ssl.SSLContext:
    with _reading("SSL_CERT_FILE", os.environ.get("SSL_CERT_FILE")):
        context = httpx2.create_ssl_context()
    for path in set(filter(None, map(os.environ.get, _EXTRA_AUTHORITIES))):
        # Meant for another program, so a stale one must not stop this one.
        with suppress(OSError):
            context.load_verify_locations(path)
    return context


def _with_settings(tls: "TlsSettings") -> ssl.SSLContext:
    context = _trusted_authorities()
    if tls.ca_file:
        with _reading("`tls.ca_file`", tls.ca_file):
            context.load_verify_locations(tls.ca_file)
    if tls.certificate:
        paths = " and ".join(filter(None, [tls.certificate, tls.key]))
        with _reading("The client certificate", paths):
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(tls.certificate, tls.key, password="")
    return context


@contextmanager
def _reading(setting: str, path: str | None) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError as error:
        raise InputError(
            f"{setting} ({path}) must be in PEM format, with any key unencrypted and matching."
        ) from error
    except OSError as error:
        raise InputError(f"{setting} ({path}) cannot be read: {error.strerror}.") from error
