"""Sign in with ChatGPT, against an authorisation server of our own."""

import asyncio
import json
import os
import sys
import time
from base64 import urlsafe_b64encode
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlencode

import httpx2
import jwt
import pytest
from aiohttp import web

from tests.support.agents import WARMLINE, breaks, call
from tests.support.gateway import Rerouted, stored_state
from warmline.errors import MissingCredentialError, WarmlineError
from warmline.lab.script import Answer, Fault
from warmline.transport.credentials.browser_sign_in import sign_in_with_browser
from warmline.transport.credentials.login import logged_in
from warmline.transport.credentials.user import UserSetup
from warmline.transport.serving import LoopbackServer
from warmline.wire.failures import ProviderError

MODEL = "chatgpt/gpt-6.1-sol"
RESOURCE = "https://api.openai.com/v1"


class Issuer:
    """Checks what OpenAI documents, and takes each refresh token once."""

    def __init__(self):
        self.asked = []
        self.issued = 0
        self.revoked = []
        self.callback, self.claims, self.grant = {}, {}, {}
        application = web.Application()
        application.router.add_get("/api/accounts/authorize", self._authorise)
        application.router.add_post("/api/accounts/oauth/token", self._token)
        application.router.add_get("/.well-known/openid-configuration", self._discover)
        application.router.add_post("/revoke", self._revoke)
        self.server = LoopbackServer(application)
        self.url = self.server.url

    async def _authorise(self, request):
        self.asked.append(query := dict(request.query))
        answer = {
            "code": "the-code",
            "state": query["state"],
            "client_id": "issued",
        } | self.callback
        kept = {name: value for name, value in answer.items() if value}
        raise web.HTTPFound(f"{query['redirect_uri']}?{urlencode(kept)}")

    async def _token(self, request):
        form, asked = await request.post(), self.asked[-1]
        if form["grant_type"] == "refresh_token":
            is_valid = form["refresh_token"] == f"plan-refresh-token-{self.issued}"
        else:
            proof = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
            given = (form["code"], proof.decode(), form["redirect_uri"])
            is_valid = given == ("the-code", asked["code_challenge"], asked["redirect_uri"])
        if not is_valid or (form["client_id"], form["resource"]) != ("issued", RESOURCE):
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.issued += 1
        claims = {"iss": self.url, "aud": "issued", "sub": "1", "email": "me@example.invalid"}
        claims |= {"exp": time.time() + 600, "nonce": asked["nonce"]}
        grant = {
            "access_token": f"plan-access-token-{self.issued}",
            "refresh_token": f"plan-refresh-token-{self.issued}",
            "id_token": jwt.encode(claims | self.claims, "k" * 32),
            "expires_in": 3600,
            "scope": asked["scope"],
        }
        return web.json_response(grant | self.grant)

    async def _discover(self, _):
        return web.json_response({"revocation_endpoint": f"{self.url}/revoke"})

    async def _revoke(self, request):
        self.revoked.append((await request.post())["token"])
        return web.Response()


@pytest.fixture
def issuer():
    issuer = Issuer()
    issuer.server.start()
    yield issuer
    issuer.server.stop()


@pytest.fixture
def user(timed_bench):
    user = UserSetup.load(timed_bench.workspace, os.environ, pytest.fail)
    user.clock = timed_bench.clock
    return user


async def sign_in(user, issuer, **options):
    def browse(url):
        with httpx2.Client(trust_env=False, verify=False) as browser:
            callback = browser.get(url).headers["location"]
            assert browser.get(callback.replace("state=", "state=other")).status_code == 400
            assert browser.get(callback).is_success

    return await sign_in_with_browser(user, browse, issuer=issuer.url, **options)


def sent_tokens(gateway):
    return [sent.headers["authorization"].removeprefix("Bearer plan-") for sent in gateway.received]


async def test_the_first_sign_in_registers_and_later_ones_reuse_that(user, issuer):
    for options in ({}, {}, {"new_account": True}):
        assert (await sign_in(user, issuer, **options))[0] == "me@example.invalid"
    assert [(asked["client_id"], asked.get("agent_name_hint")) for asked in issuer.asked] == [
        ("dynamic_agent_client", "Warmline"),
        ("issued", None),
        ("dynamic_agent_client", "Warmline"),
    ]
    [host] = {asked["ext_agent_host_id"] for asked in issuer.asked}
    first = issuer.asked[0]
    assert host.startswith("urn:uuid:") and first["resource"] == RESOURCE
    assert first["redirect_uri"].startswith("http://127.0.0.1:")
    assert first["redirect_uri"].endswith("/auth/callback")
    assert first["scope"].endswith("offline_access resource.invoke chatgpt.tokens.use.direct")


@pytest.mark.parametrize(
    ("part", "change", "complaint"),
    [
        ("callback", {"code": "", "error": "access_denied"}, "not completed: access_denied"),
        ("callback", {"client_id": ""}, "expected client"),
        ("callback", {"code": "another"}, "invalid_grant"),
        ("claims", {"nonce": "another"}, "another attempt"),
        ("claims", {"aud": "another"}, "ID token is not valid"),
        ("claims", {"iss": "https://another.invalid"}, "ID token is not valid"),
        ("claims", {"exp": 1}, "expired"),
        ("grant", {"id_token": "nonsense"}, "ID token is not valid"),
        ("grant", {"scope": "openid"}, "Plus or Pro"),
        ("grant", {"access_token": None}, "sent no token"),
    ],
)
async def test_a_faulty_sign_in_stores_no_token(user, issuer, part, change, complaint):
    setattr(issuer, part, change)
    with pytest.raises(WarmlineError, match=complaint):
        await sign_in(user, issuer)
    assert user.store.names() == []


async def test_a_plan_gets_only_what_it_supports(user, issuer, gateway):
    await sign_in(user, issuer)
    gateway.bench.settings(f'[models."{MODEL}"]\nmax_output = 999\n[roles.headless]\nttl = "12h"')
    await gateway.turn(MODEL, "/v1", [call("read", path="app.py")], effort="low")
    body = gateway.last.json
    fields = {"model", "input", "store", "include", "reasoning", "prompt_cache_key", "stream"}
    assert (set(body), body["store"], body["stream"]) == (fields, False, True)
    assert (body["input"][0]["type"], len(body["input"][0]["tools"])) == ("additional_tools", 10)
    assert "system" not in [item.get("role") for item in body["input"]]
    assert b"prompt_cache_breakpoint" not in gateway.last.body
    assert (gateway.last.path, sent_tokens(gateway)) == ("/v1/responses", ["access-token-1"] * 2)
    assert breaks(gateway.bench.lab.exchanges) == []


async def test_no_setting_or_variable_for_keys_redirects_a_sign_in(
    user, issuer, gateway, monkeypatch
):
    await sign_in(user, issuer)
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.test/v1")
    gateway.bench.settings('base_url = "https://gateway.test/v1"')
    async with Rerouted(gateway.url) as transport:
        await gateway.turn(MODEL, None, transport=transport)
    assert transport.urls == ["https://api.openai.com/v1/responses"]


async def test_several_sessions_renew_an_old_token_once(user, issuer, gateway):
    await sign_in(user, issuer)
    gateway.bench.clock.advance(3590)
    steps = [Answer("done")] * 2
    await asyncio.gather(*(gateway.turn(MODEL, "/v1", steps) for _ in range(3)))
    assert sent_tokens(gateway) == ["access-token-2"] * 3


async def test_a_refused_token_is_renewed_and_a_dead_sign_in_says_what_to_do(user, issuer, gateway):
    await sign_in(user, issuer)
    gateway.accepts = lambda sent: sent.headers["authorization"].endswith("2")
    await gateway.turn(MODEL, "/v1")
    issuer.issued, gateway.accepts = 99, lambda _: False
    with pytest.raises(MissingCredentialError, match="warmline login chatgpt"):
        await gateway.turn(MODEL, "/v1")
    assert sent_tokens(gateway) == ["access-token-1", "access-token-2", "access-token-2"]
    assert "-token-" not in stored_state()


async def test_a_plans_limit_is_final(user, issuer, gateway):
    await sign_in(user, issuer)
    with pytest.raises(ProviderError, match="ChatGPT plan"):
        await gateway.turn(MODEL, "/v1", [Fault(429, "subscription_sharing_usage_limit_exceeded")])
    assert len(gateway.received) == 1


async def test_an_api_key_is_no_sign_in(gateway):
    with pytest.raises(MissingCredentialError, match="not signed in"):
        await gateway.turn(MODEL, "/v1")


def test_the_commands_open_a_browser_and_revoke(user, issuer, timed_bench, monkeypatch):
    fetch = "import sys, urllib.request as r; r.urlopen(sys.argv[1])"
    monkeypatch.setenv("BROWSER", f"{sys.executable} -c '{fetch}' %s")
    done = timed_bench.execute([WARMLINE, "login", "chatgpt", "--issuer", issuer.url])
    assert "Signed in as me@example.invalid" in done.stdout
    assert "-token-" not in done.stdout + done.stderr
    assert logged_in(user.store) == ["chatgpt"]
    done = timed_bench.execute([WARMLINE, "logout", "--json"])
    assert (json.loads(done.stdout), done.stderr) == ({"providers": ["chatgpt"]}, "")
    assert issuer.revoked == ["plan-refresh-token-1"]
    assert "-token-" not in "".join(map(Path.read_text, user.store.folder.iterdir()))
