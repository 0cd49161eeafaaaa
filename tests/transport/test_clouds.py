"""Each cloud against its official SDK, with dummy credentials and a loopback server."""

import json
from datetime import UTC, datetime

import anthropic
import botocore.auth
import botocore.session
import google.auth
import google.oauth2.credentials
import openai
import pytest
from aiohttp import web

from tests.support.agents import breaks, call
from tests.support.gateway import Rerouted, keep_alive, set_variables, stored_state
from warmline.cache.price_list import tariff_for
from warmline.cache.rules import providers, rules_for
from warmline.errors import InputError, MissingCredentialError
from warmline.lab.script import Answer
from warmline.profiler.targets import provider_at
from warmline.transport.serving import LoopbackServer
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Text

KEY = "dummy-cloud-key-0123456789"
AWS_KEYS = {
    "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-access-key",
    "AWS_SESSION_TOKEN": "dummy-session-token",
}
BEDROCK = "bedrock/global.anthropic.claude-sonnet-5-5"
MANTLE = "bedrock/anthropic.claude-opus-5-5"
VERTEX = "vertex/claude-opus-5-5"
NOW = 1_798_000_000
READ = call("read", path="app.py")


@pytest.fixture(autouse=True)
def accounts(monkeypatch, timed_bench):
    """The direct providers' keys are set too, and must reach no cloud."""
    timed_bench.settings('key_variable = "CLOUD_KEY"')
    set_variables(
        monkeypatch,
        CLOUD_KEY=KEY,
        AWS_REGION="eu-west-1",
        ANTHROPIC_VERTEX_PROJECT_ID="my-project",
        CLOUD_ML_REGION="global",
        ANTHROPIC_FOUNDRY_RESOURCE="acme",
    )


def through_anthropic(client, name, sent):
    """Send the same conversation through the SDK, which supplies the model and the version."""
    body = {key: value for key, value in sent.json.items() if key != "anthropic_version"}
    betas = {key: sent.headers[key] for key in ("anthropic-beta",) if key in sent.headers}
    named = {key: body.pop(key) for key in ("max_tokens", "messages", "stream")}
    body.pop("model", None)
    list(client.messages.create(model=name, **named, extra_body=body, extra_headers=betas))


def through_openai(client, name, sent):
    create = client.responses.create if "input" in sent.json else client.chat.completions.create
    list(create(**sent.json | {"model": name}))


def vertex_client(url):
    return anthropic.AnthropicVertex(
        base_url=url, access_token=KEY, region="global", project_id="my-project"
    )


CLOUDS = {
    BEDROCK: ("/anthropic", lambda url: anthropic.Anthropic(base_url=url, api_key=KEY)),
    MANTLE: (
        "/anthropic",
        lambda url: anthropic.AnthropicBedrockMantle(
            base_url=url, api_key=KEY, aws_region="eu-west-1"
        ),
    ),
    VERTEX: ("/v1", vertex_client),
    "vertex/claude-haiku-4-5@20251001": ("/v1", vertex_client),
    "foundry/claude-opus-5-5": (
        "/anthropic",
        lambda url: anthropic.AnthropicFoundry(base_url=url, api_key=KEY),
    ),
    "azure/gpt-6.1-sol": ("/openai/v1", lambda url: openai.OpenAI(base_url=url, api_key=KEY)),
    "vertex/google/gemini-3.8-flash": (
        "/v1/projects/my-project/locations/global/endpoints/openapi",
        lambda url: openai.OpenAI(base_url=url, api_key=KEY),
    ),
}


@pytest.mark.parametrize("model", CLOUDS)
async def test_a_conversation_is_sent_as_the_official_sdk_sends_it(gateway, model, monkeypatch):
    path, sdk = CLOUDS[model]
    monkeypatch.delenv("ANTHROPIC_FOUNDRY_RESOURCE")
    set_variables(
        monkeypatch, ANTHROPIC_CUSTOM_HEADERS="X-Team: a", OPENAI_CUSTOM_HEADERS="X-Team: a"
    )
    await gateway.turn(model, path, [READ])
    assert breaks(gateway.bench.lab.exchanges) == []
    ours = gateway.last
    gateway.bench.lab.script = [Answer("done")]
    with sdk(gateway.url + path) as client:
        send = through_openai if isinstance(client, openai.OpenAI) else through_anthropic
        send(client, model.partition("/")[2], ours)
    theirs = gateway.last
    assert ours.path == theirs.path
    # This SDK states a newer version than the clouds document, which some of their models refuse.
    version = (
        {"anthropic_version": "vertex-2023-10-16"} if "anthropic_version" in theirs.json else {}
    )
    assert ours.json == theirs.json | version
    if model.startswith("bedrock/"):
        # Bedrock documents this header, and takes the SDK's bearer too.
        assert (ours.credentials, theirs.credentials["authorization"]) == (
            {"x-api-key": KEY},
            f"Bearer {KEY}",
        )
    else:
        assert ours.credentials == theirs.credentials
    for name in ("anthropic-beta", "content-type", "x-team"):
        assert ours.headers.get(name) == theirs.headers.get(name)
    assert ("anthropic-version" in ours.headers) == ("anthropic-version" in theirs.headers)


async def test_the_signature_is_the_sdks_and_covers_the_bytes_sent(gateway, monkeypatch):
    set_variables(monkeypatch, CLOUD_KEY="", **AWS_KEYS)
    moment = datetime.fromtimestamp(NOW, UTC)
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: moment)
    await gateway.turn(MANTLE, "/anthropic", [call("shell", command="env")])
    ours = gateway.last
    names = ours.headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    assert {"anthropic-beta", "anthropic-version", "host", "x-amz-security-token"} <= set(names)
    from anthropic._cloud_clients.aws._auth import get_auth_headers

    theirs = get_auth_headers(
        method="POST",
        url=gateway.url + ours.path,
        headers={name: ours.headers[name] for name in names if not name.startswith("x-amz-")},
        aws_access_key="AKIDEXAMPLE",
        aws_secret_key=AWS_KEYS["AWS_SECRET_ACCESS_KEY"],
        aws_session_token=AWS_KEYS["AWS_SESSION_TOKEN"],
        region="eu-west-1",
        profile=None,
        data=ours.body,
        service_name="bedrock-mantle",
    )
    assert ours.credentials == {"authorization": theirs["Authorization"]}
    assert "AWS_REGION=" in stored_state()
    assert [name for name in AWS_KEYS if name in stored_state()] == []


async def test_the_region_and_service_of_a_signature_follow_the_host(gateway, monkeypatch):
    set_variables(monkeypatch, CLOUD_KEY="", **AWS_KEYS)
    url = "https://bedrock-runtime.us-east-2.amazonaws.com"
    async with Rerouted(gateway.url) as transport:
        await gateway.turn(BEDROCK, base_url=url, transport=transport)
    assert transport.urls == [f"{url}/anthropic/v1/messages"]
    assert "/us-east-2/bedrock/aws4_request" in gateway.last.headers["authorization"]


async def test_commands_keep_aws_credentials_on_other_routes(gateway, monkeypatch):
    set_variables(monkeypatch, **AWS_KEYS)
    await gateway.turn(BEDROCK, steps=[call("shell", command="echo $AWS_ACCESS_KEY_ID")])
    assert b"AKIDEXAMPLE" in gateway.last.body


async def test_missing_aws_credentials_and_extras_are_named(gateway, monkeypatch):
    monkeypatch.delenv("CLOUD_KEY")
    monkeypatch.setattr(botocore.session.Session, "get_credentials", lambda _: None)
    with pytest.raises(MissingCredentialError, match="No AWS credentials"):
        await gateway.turn(BEDROCK)
    for cloud, model in (("bedrock", BEDROCK), ("vertex", VERTEX)):
        monkeypatch.setattr(f"warmline.transport.providers.{cloud}.find_spec", lambda _: None)
        with pytest.raises(MissingCredentialError, match=rf"install '\.\[{cloud}\]'"):
            await gateway.turn(model)
    assert gateway.received == []


async def test_googles_default_credentials_are_refreshed_when_refused(gateway, monkeypatch):
    issued = []

    async def issue(_):
        if len(issued) == 2:
            return web.json_response({"error": "invalid_grant"}, status=400)
        issued.append(f"ya29.dummy-token-{len(issued)}")
        return web.json_response({"access_token": issued[-1], "expires_in": 3600})

    application = web.Application()
    application.router.add_post("/token", issue)
    (server := LoopbackServer(application)).start()
    credentials = google.oauth2.credentials.Credentials(
        None, "refresh", token_uri=f"{server.url}/token", client_id="id", client_secret="secret"
    )
    monkeypatch.setattr(google.auth, "default", lambda scopes: (credentials, "their-project"))
    set_variables(monkeypatch, CLOUD_KEY="", ANTHROPIC_VERTEX_PROJECT_ID="")
    gateway.accepts = lambda sent: (
        sent.credentials == {"authorization": "Bearer ya29.dummy-token-1"}
    )
    try:
        await gateway.turn(VERTEX, "/v1", [READ])
        with pytest.raises(MissingCredentialError, match=r"invalid_grant.*gcloud auth"):
            await gateway.turn(VERTEX, "/v1")
    finally:
        server.stop()
    assert len(gateway.received) == 3
    assert gateway.last.path.startswith("/v1/projects/their-project/")
    assert "ya29" not in stored_state()


VERTEX_PATH = "/v1/projects/my-project/locations/{}/publishers/anthropic/models/claude-opus-5-5"


@pytest.mark.parametrize(
    ("model", "variables", "start"),
    [
        (BEDROCK, {}, "bedrock-runtime.eu-west-1.amazonaws.com/anthropic/v1/messages"),
        (MANTLE, {}, "bedrock-mantle.eu-west-1.api.aws/anthropic/v1/messages"),
        (MANTLE, {"ANTHROPIC_BEDROCK_MANTLE_BASE_URL": "https://g.test/m/"}, "g.test/m/v1/mess"),
        (VERTEX, {}, "aiplatform.googleapis.com" + VERTEX_PATH.format("global")),
        (VERTEX, {"CLOUD_ML_REGION": "eu"}, "aiplatform.eu.rep.googleapis.com/v1/projects/"),
        (VERTEX, {"CLOUD_ML_REGION": "us-east5"}, "us-east5-aiplatform.googleapis.com/v1/"),
        (
            VERTEX,
            {"ANTHROPIC_VERTEX_BASE_URL": "https://g.test/v1"},
            "g.test" + VERTEX_PATH.format("global"),
        ),
        ("foundry/prod", {}, "acme.services.ai.azure.com/anthropic/v1/messages"),
        (
            "azure/prod",
            {"AZURE_OPENAI_ENDPOINT": "https://acme.openai.azure.com/"},
            "acme.openai.azure.com/openai/v1/responses",
        ),
    ],
)
async def test_the_vendors_variables_choose_the_url(gateway, monkeypatch, model, variables, start):
    set_variables(monkeypatch, **variables)
    async with Rerouted(gateway.url) as transport:
        await gateway.turn(model, None, transport=transport)
    assert transport.urls[0].startswith(f"https://{start}")
    assert "g.test" in start or provider_at(transport.urls[0]) == model.partition("/")[0]


@pytest.mark.parametrize(
    ("model", "variable", "value", "complaint"),
    [
        (BEDROCK, "AWS_REGION", "", "Set AWS_REGION"),
        (BEDROCK, "AWS_REGION", "elsewhere.test/", "not the name of an AWS region"),
        (VERTEX, "CLOUD_ML_REGION", "", "Set CLOUD_ML_REGION"),
        (VERTEX, "ANTHROPIC_VERTEX_PROJECT_ID", "", "Set ANTHROPIC_VERTEX_PROJECT_ID"),
        ("foundry/prod", "ANTHROPIC_FOUNDRY_RESOURCE", "", "Set ANTHROPIC_FOUNDRY_RESOURCE"),
        ("azure/prod", "AZURE_OPENAI_ENDPOINT", "", "Set AZURE_OPENAI_ENDPOINT"),
    ],
)
async def test_what_a_cloud_lacks_is_named(gateway, monkeypatch, model, variable, value, complaint):
    monkeypatch.setenv(variable, value)
    async with Rerouted(gateway.url) as transport:
        with pytest.raises(InputError, match=complaint):
            await gateway.turn(model, None, transport=transport)
    assert transport.urls == []


async def test_a_switch_keeps_the_region_and_finds_the_models_host(gateway, monkeypatch):
    async with Rerouted(gateway.url) as transport:
        await gateway.turn(BEDROCK, None, transport=transport)
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        await gateway.turn(MANTLE, None, transport=transport, continue_latest=True)
    assert transport.urls[-1].startswith("https://bedrock-mantle.eu-west-1.")


async def test_a_resumed_session_keeps_its_body_and_takes_new_headers(gateway, monkeypatch):
    await gateway.turn(VERTEX, "/v1")
    first = gateway.last
    monkeypatch.setenv("CLOUD_ML_REGION", "us-east5")
    gateway.bench.settings(
        'key_variable = "CLOUD_KEY"\nheaders = { X-Team = "b" }\n'
        f'[models."{VERTEX}"]\nbody_version = "later"\nbase_model = "claude-haiku-4-5"'
    )
    await gateway.turn(None, None, continue_latest=True)
    assert (gateway.last.path, gateway.last.headers["x-team"]) == (first.path, "b")
    assert breaks(gateway.bench.lab.exchanges) == []


async def test_a_models_name_cannot_leave_its_place_in_the_url(gateway):
    gateway.accepts = lambda _: False
    with pytest.raises(ProviderError, match="refused"):
        await gateway.turn("vertex/../../x?y#z", "/v1")
    assert gateway.last.path.endswith("/models/..%2F..%2Fx%3Fy%23z:streamRawPredict")


async def test_an_unstreamed_request_to_vertex_has_its_own_path(gateway):
    async with gateway.agent(VERTEX, "/v1") as agent:
        gateway.bench.lab.script = [Answer("done")]
        await agent.turn(Text("Go on."))
        await keep_alive(agent)
    assert gateway.last.path.endswith(":rawPredict")


@pytest.mark.parametrize(("location", "multiple"), [("global", 1), ("us-east5", 1.1)])
async def test_a_vertex_region_costs_a_tenth_more(gateway, monkeypatch, location, multiple):
    monkeypatch.delenv("CLOUD_ML_REGION")
    async with gateway.agent(VERTEX, f"/v1/projects/p/locations/{location}") as agent:
        rates = agent.parts.client.rates(0)
    assert (rates.input * 1e6, rates.read * 1e6) == pytest.approx((4 * multiple, 0.2 * multiple))


ARN = "arn:aws:bedrock:eu-west-1:1:application-inference-profile/abc"


@pytest.mark.parametrize(
    ("model", "base_model", "price", "window", "markers"),
    [
        (BEDROCK, None, 2, 1_000_000, "cache_control"),
        ("bedrock/us.anthropic.claude-sonnet-5-5", None, 2.2, 1_000_000, "cache_control"),
        (f"bedrock/{ARN}", None, None, 200_000, "cache_control"),
        (f"bedrock/{ARN}", "eu.anthropic.claude-opus-5-5", 4.4, 1_000_000, "cache_control"),
        ("vertex/claude-haiku-4-5@20251001", None, 1, 200_000, "cache_control"),
        ("vertex/google/gemini-3.1-pro-preview", None, 2, 1_000_000, "none"),
        ("foundry/prod", None, None, 200_000, "cache_control"),
        ("foundry/prod", "anthropic/claude-opus-5-5", 4, 1_000_000, "cache_control"),
        ("azure/prod", "gpt-6.1-sol", 2, 922_000, "breakpoint"),
        ("chatgpt/gpt-6.1-sol", None, None, 272_000, "none"),
    ],
)
def test_a_clouds_model_has_its_vendors_facts(model, base_model, price, window, markers):
    rules = rules_for(model, {model: {"base_model": base_model}})
    tariff = tariff_for(model, rules, NOW)
    assert (tariff and round(tariff.rates(0).input * 1e6, 6)) == price
    assert (rules.context_window, rules.markers) == (window, markers)


def test_unconfirmed_features_are_off():
    clouds = {name: each for name, each in providers().items() if each.serves}
    usual = {f"{name}/{model}" for name in clouds for model in clouds[name].models}
    rules = {model: rules_for(model) for model in usual}
    assert not any(each.keepalive or each.appends_tools for each in rules.values())
    assert {model for model in usual if rules[model].capabilities.appends_effort} == {
        "bedrock/global.anthropic.claude-opus-5-5",
        "vertex/claude-opus-5-5",
        "vertex/claude-sonnet-5-5",
    }
    assert not any(rules[model].web_search for model in usual if model.startswith("bedrock/"))
    assert not rules["foundry/claude-opus-5-5"].system_notes
    assert list(rules["azure/gpt-6.1-sol"].lifetimes) == ["30m"]
    assert rules_for("azure/gpt-5.4").seconds() == 300


async def test_foundry_takes_an_entra_token_only_as_a_bearer(gateway):
    gateway.bench.settings(f"key_command = {json.dumps(['echo', 'eyJhbGciOi.dummy.token'])}")
    await gateway.turn("foundry/prod", "/anthropic")
    assert gateway.last.credentials == {"authorization": "Bearer eyJhbGciOi.dummy.token"}
