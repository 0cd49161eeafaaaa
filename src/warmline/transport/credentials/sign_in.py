"""Sign in with ChatGPT: the tokens that it yields, and how they are stored, renewed and revoked.

The flow is OpenAI's for open-source tools: https://developers.openai.com/siwc/token-sharing-open-source
"""

import uuid
from contextlib import suppress

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from warmline.errors import InputError, MissingCredentialError, WarmlineError
from warmline.storage import check_format, write_private
from warmline.text import one_line
from warmline.transport.credentials.credential import checked_key
from warmline.transport.credentials.store import SecretStore
from warmline.transport.credentials.user import UserSetup
from warmline.transport.network import http_client
from warmline.wire.failures import ProviderError

FORMAT = 1
ISSUER = "https://auth.openai.com"
RESOURCE = "https://api.openai.com/v1"
_TOKEN_PATH = "/api/accounts/oauth/token"
_ACCESS_TOKEN, _REFRESH_TOKEN = "chatgpt access token", "chatgpt refresh token"
_TIMEOUT_SECONDS = 30
# Renew this long before a token expires, so that none does in flight.
_MARGIN_SECONDS = 60


class Registration(Struct, frozen=True):
    """What is no secret. It outlives a sign-out, since OpenAI wants one host id a machine."""

    format: int = FORMAT
    host_id: str = msgspec.field(default_factory=lambda: uuid.uuid4().urn)
    issuer: str = ISSUER
    client_id: str | None = None
    """Issued at the first sign-in, for that account."""
    good_until: float = 0
    """When the access token is to be renewed."""


class Tokens(Struct, frozen=True):
    access_token: str
    refresh_token: str
    good_until: float


class TokenResponse(Struct, frozen=True):
    """The token endpoint's answer."""

    access_token: str
    refresh_token: str | None = None
    expires_in: float = 3600
    id_token: str = ""
    scope: str = ""


def read_registration(store: SecretStore) -> Registration:
    path = store.folder / "chatgpt.json"
    try:
        registration = msgspec.json.decode(path.read_bytes(), type=Registration)
    except FileNotFoundError:
        return Registration()
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged. Delete it, and sign in again.") from error
    check_format(path, registration.format, FORMAT)
    return registration


def save_registration(store: SecretStore, registration: Registration) -> None:
    write_private(store.folder / "chatgpt.json", msgspec.json.encode(registration))


def is_signed_in(store: SecretStore) -> bool:
    return _REFRESH_TOKEN in store.names()


def stored_tokens(store: SecretStore) -> Tokens | None:
    access, refresh = store.get(_ACCESS_TOKEN), store.get(_REFRESH_TOKEN)
    if not (access and refresh):
        return None
    return Tokens(access, refresh, read_registration(store).good_until)


def save_tokens(user: UserSetup, registration: Registration, issued: TokenResponse) -> str:
    """Returns where the tokens are kept."""
    if issued.refresh_token:
        user.store.set(_REFRESH_TOKEN, issued.refresh_token)
    kept_in = user.store.set(_ACCESS_TOKEN, checked_key(issued.access_token, "The access token"))
    good_until = user.clock.now() + issued.expires_in - _MARGIN_SECONDS
    save_registration(user.store, replace(registration, good_until=good_until))
    return kept_in


async def request_tokens(user: UserSetup, registration: Registration, **form: str) -> TokenResponse:
    url = registration.issuer + _TOKEN_PATH
    form |= {"client_id": registration.client_id or "", "resource": RESOURCE}
    try:
        async with http_client(user.settings.tls, timeout=_TIMEOUT_SECONDS) as client:
            answer = await client.post(url, data=form)
    except httpx2.RequestError as error:
        reason = str(error) or type(error).__name__
        raise ProviderError("transient", f"{registration.issuer} failed: {reason}") from error
    if answer.status_code in (400, 401):
        said = one_line(user.redactor.redact(answer.text), 200)
        raise MissingCredentialError(
            f"OpenAI refused the sign-in ({said}). Run `warmline login chatgpt` again."
        )
    with suppress(msgspec.DecodeError):
        if answer.is_success:
            return msgspec.json.decode(answer.content, type=TokenResponse)
    raise ProviderError("transient", f"{url} sent no token (HTTP {answer.status_code})")


async def renew(user: UserSetup, tokens: Tokens) -> Tokens:
    registration = read_registration(user.store)
    issued = await request_tokens(
        user, registration, grant_type="refresh_token", refresh_token=tokens.refresh_token
    )
    save_tokens(user, registration, issued)
    good_until = read_registration(user.store).good_until
    return Tokens(issued.access_token, issued.refresh_token or tokens.refresh_token, good_until)


async def sign_out(user: UserSetup) -> bool:
    """Forget the tokens. True if the server also confirmed that it has revoked them."""
    revoked = False
    with suppress(httpx2.HTTPError, httpx2.InvalidURL, LookupError, ValueError, WarmlineError):
        revoked = await _revoke(user)
    user.store.delete(_ACCESS_TOKEN)
    user.store.delete(_REFRESH_TOKEN)
    return revoked


async def _revoke(user: UserSetup) -> bool:
    registration = read_registration(user.store)
    issuer = registration.issuer
    form = {
        "token": user.store.get(_REFRESH_TOKEN),
        "token_type_hint": "refresh_token",
        "client_id": registration.client_id,
    }
    async with http_client(user.settings.tls, timeout=_TIMEOUT_SECONDS) as client:
        discovery = await client.get(f"{issuer}/.well-known/openid-configuration")
        url = str(discovery.json()["revocation_endpoint"])
        return url.startswith(f"{issuer}/") and (await client.post(url, data=form)).is_success
