"""The token that a proxy on a network demands, since whoever reaches it can reach the upstream."""

import hmac
import re
from collections.abc import Mapping
from ipaddress import ip_address

from warmline.errors import InputError

TOKEN_HEADER = "X-Warmline-Token"
TOKEN_VARIABLE = "WARMLINE_PROXY_TOKEN"
_TOKEN = re.compile(r"[\w.~-]{16,512}", re.ASCII)
# For clients that can be given a base URL and nothing else.
_IN_PATH = re.compile(r"/token/([^/?]*)(.*)", re.DOTALL)


def check_token(host: str, token: str | None) -> None:
    advice = f"Set {TOKEN_VARIABLE} to the output of `openssl rand -hex 24`."
    if token is None and not _is_loopback(host):
        raise InputError(f"A proxy that listens on {host or 'all hosts'} needs a token. {advice}")
    if token is not None and not _TOKEN.fullmatch(token):
        raise InputError(f"A token is 16 to 512 letters, digits or any of _.~-. {advice}")


def admitted_target(token: str | None, target: str, headers: Mapping[str, str]) -> str | None:
    """The path and query to pass on, without the token. None if the token is missing or wrong."""
    if token is None:
        return target
    if match := _IN_PATH.fullmatch(target):
        return "/" + match[2].removeprefix("/") if _is_same(match[1], token) else None
    return target if _is_same(headers.get(TOKEN_HEADER, ""), token) else None


def has_bearer(token: str | None, headers: Mapping[str, str]) -> bool:
    """Prometheus presents a token this way."""
    return token is None or _is_same(headers.get("Authorization", ""), f"Bearer {token}")


def _is_same(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(errors="backslashreplace"), token.encode())


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
