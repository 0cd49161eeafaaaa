"""The kinds of credential: a key that never changes, and a token that is fetched and renewed."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

from msgspec import Struct

from warmline.errors import InputError
from warmline.transport.credentials.user import UserSetup

KeyHeaders: TypeAlias = Callable[[str], dict[str, str]]
"""From a key or token to the headers that carry it."""

CLAUDE_PLANS = (
    "Anthropic does not permit other tools to use a Claude subscription. Use an API key or a "
    "cloud. To make a plan go further in Claude Code, run `warmline audit` and `warmline tune`."
)
# Entra tokens with many groups reach 8 KB, and servers refuse much longer headers.
MOST_KEY_BYTES = 16_384


class HttpRequest(Struct, frozen=True):
    url: str
    headers: dict[str, str]
    body: bytes

    def __repr__(self) -> str:
        return f"HttpRequest({self.url})"


class Credential(ABC):
    origin: str
    """Where the credential comes from, in words that can follow "Check" or "From"."""

    @abstractmethod
    async def headers(self, request: HttpRequest) -> dict[str, str]:
        """The headers that authorise a request which is otherwise final."""

    def discard(self, refused: HttpRequest) -> bool:
        """Drop what the server refused. False if another attempt would send the same."""
        return False


class FixedKey(Credential):
    def __init__(self, origin: str, headers: dict[str, str]) -> None:
        self.origin = origin
        self._headers = headers

    async def headers(self, request: HttpRequest) -> dict[str, str]:
        return self._headers


class RenewedToken(Credential):
    """Fetched on first use, and again when old or refused. Parallel requests share one fetch."""

    def __init__(self, user: UserSetup, key_headers: KeyHeaders) -> None:
        self.user = user
        self._key_headers = key_headers
        self._lock = asyncio.Lock()
        self._token: str | None = None
        self._good_until = 0.0

    @abstractmethod
    async def fetch(self, stale: str | None) -> tuple[str, float]:
        """A token to replace `stale`, and the time until which it may be used."""

    async def headers(self, request: HttpRequest) -> dict[str, str]:
        async with self._lock:
            if self._token is None or self.user.clock.now() >= self._good_until:
                self._token, self._good_until = await self.fetch(self._token)
                self.user.redactor.add("access token", self._token)
            return self._key_headers(self._token)

    def discard(self, refused: HttpRequest) -> bool:
        # A parallel request may have renewed the token already.
        if self._token and self._key_headers(self._token).items() <= refused.headers.items():
            self._good_until = 0.0
        return True


def bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}


def is_claude_plan_token(key: str) -> bool:
    return key.startswith("sk-ant-oat")


def checked_key(key: str, origin: str) -> str:
    """Refuse what no header can carry. The message never quotes the key."""
    if not (key.isascii() and key.isprintable()) or len(key) > MOST_KEY_BYTES:
        raise InputError(f"{origin} holds characters that no API key has. Set it again.")
    if is_claude_plan_token(key):
        raise InputError(f"{origin} holds a subscription's token. {CLAUDE_PLANS}")
    return key
