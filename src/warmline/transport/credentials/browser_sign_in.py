"""The part of a ChatGPT sign-in that passes through a browser: a code, with PKCE, on loopback."""

import asyncio
import os
import secrets
import subprocess
import sys
import threading
from base64 import urlsafe_b64encode
from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlencode

import jwt
from aiohttp import web
from msgspec.structs import replace

from warmline.errors import WarmlineError
from warmline.text import one_line
from warmline.transport.credentials import sign_in
from warmline.transport.credentials.user import UserSetup
from warmline.transport.serving import LoopbackServer
from warmline.untrusted import trusted_path

_PLAN_SCOPE = "chatgpt.tokens.use.direct"
_SCOPES = f"openid profile email offline_access resource.invoke {_PLAN_SCOPE}"
_CALLBACK_PATH = "/auth/callback"
_UNREGISTERED = "dynamic_agent_client"
PATIENCE_SECONDS = 600
_CLOCK_SKEW_SECONDS = 60


async def sign_in_with_browser(
    user: UserSetup,
    show_url: Callable[[str], None],
    *,
    issuer: str = sign_in.ISSUER,
    port: int = 0,
    new_account: bool = False,
) -> tuple[str, str]:
    """Returns the account's address, and where its tokens are kept."""
    stored = sign_in.read_registration(user.store)
    # Before the host id is shown to anyone, so that a second try uses the same.
    sign_in.save_registration(user.store, stored)
    client_id = None if new_account or issuer != stored.issuer else stored.client_id
    verifier, state, nonce = (secrets.token_urlsafe(48) for _ in range(3))
    challenge = urlsafe_b64encode(sha256(verifier.encode()).digest()).rstrip(b"=").decode()
    query = {
        "response_type": "code",
        "client_id": client_id or _UNREGISTERED,
        "scope": _SCOPES,
        "resource": sign_in.RESOURCE,
        "state": state,
        "nonce": nonce,
        "code_challenge": challenge,
        "code_challenge_method": "S256",
        "ext_agent_host_id": stored.host_id,
    } | ({} if client_id else {"agent_name_hint": "Warmline"})
    redirect_uri, answer = await _authorise(issuer, query, port, show_url)
    if "code" not in answer:
        reason = answer.get("error_description") or answer.get("error") or "no code came back"
        raise WarmlineError(f"The sign-in was not completed: {one_line(reason, 200)}")
    issued = answer.get("client_id", client_id)
    if issued in (None, _UNREGISTERED) or client_id not in (None, issued):
        raise WarmlineError(
            "The sign-in did not name the expected client. "
            "For another account than the last, run `warmline login chatgpt --new-account`."
        )
    registration = replace(stored, issuer=issuer, client_id=issued)
    tokens = await sign_in.request_tokens(
        user,
        registration,
        grant_type="authorization_code",
        code=answer["code"],
        code_verifier=verifier,
        redirect_uri=redirect_uri,
    )
    account = _account(tokens.id_token, registration, nonce)
    if _PLAN_SCOPE not in tokens.scope.split() or not tokens.refresh_token:
        raise WarmlineError(
            "The sign-in did not allow Warmline to use your plan. That needs ChatGPT Plus or Pro, "
            "and your consent: run `warmline login chatgpt --new-account` to be asked again."
        )
    return account, sign_in.save_tokens(user, registration, tokens)


def has_browser() -> bool:
    """Without a display, Python would start a text browser in this terminal."""
    variables = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform == "darwin" or any(map(os.environ.get, variables))


def open_browser(url: str) -> None:
    # In a process of its own, so that no browser is taken from a folder that commands can write.
    opener = partial(
        subprocess.run,
        [sys.executable, "-I", "-m", "webbrowser", url],
        env=os.environ | {"PATH": trusted_path(os.environ, Path.cwd())},
        stdout=subprocess.DEVNULL,
    )
    # Some browsers do not return until they are closed.
    threading.Thread(target=opener, daemon=True).start()


async def _authorise(
    issuer: str, query: dict[str, str], port: int, show_url: Callable[[str], None]
) -> tuple[str, Mapping[str, str]]:
    """The redirect URI that was used, and the query with which the browser came back to it."""
    loop = asyncio.get_running_loop()
    answers: asyncio.Queue[Mapping[str, str]] = asyncio.Queue()

    async def on_callback(request: web.Request) -> web.Response:
        # Any web page can request this port, and must neither end the wait nor supply a code.
        if request.query.get("state") != query["state"]:
            return web.Response(status=400, text="This is not the sign-in that Warmline awaits.")
        loop.call_soon_threadsafe(answers.put_nowait, dict(request.query))
        return web.Response(text="You can close this tab, and go back to Warmline.")

    application = web.Application()
    application.router.add_get(_CALLBACK_PATH, on_callback)
    server = LoopbackServer(application, port)
    server.start()
    try:
        redirect_uri = server.url + _CALLBACK_PATH
        whole_query = urlencode(query | {"redirect_uri": redirect_uri})
        show_url(f"{issuer}/api/accounts/authorize?{whole_query}")
        return redirect_uri, await asyncio.wait_for(answers.get(), PATIENCE_SECONDS)
    except TimeoutError:
        raise WarmlineError(f"Nobody signed in within {PATIENCE_SECONDS // 60} minutes.") from None
    finally:
        server.stop()


def _account(id_token: str, registration: sign_in.Registration, nonce: str) -> str:
    """Check the ID token's claims.

    It came straight from the issuer over TLS, which stands in for its signature (OpenID Connect
    Core 3.1.3.7).
    """
    try:
        claims = jwt.decode(
            id_token,
            audience=registration.client_id,
            issuer=registration.issuer,
            leeway=_CLOCK_SKEW_SECONDS,
            options={
                "verify_signature": False,
                "verify_aud": True,
                "verify_exp": True,
                "verify_iss": True,
                "require": ["aud", "exp", "iss", "sub"],
            },
        )
    except jwt.InvalidTokenError as error:
        raise WarmlineError(f"The sign-in's ID token is not valid: {error}.") from error
    if claims.get("nonce") != nonce:
        raise WarmlineError("The sign-in's ID token belongs to another attempt. Sign in again.")
    return str(claims.get("email") or claims["sub"])
