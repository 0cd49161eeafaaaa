"""Keys, tokens and headers: that they are sent where they belong, and nowhere else."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.agents import CHAT, CLAUDE, GPT, KEY, call
from tests.support.gateway import Rerouted, keep_alive, set_variables, stored_state
from warmline.config.places import Home
from warmline.config.trust import set_trust
from warmline.errors import InputError
from warmline.lab.script import Answer
from warmline.session.live import Notice
from warmline.transport.credentials import key_command
from warmline.transport.credentials.store import SecretStore
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Text

TOKEN = "gateway-token-0123456789"


def shell(script):
    return f"key_command = {json.dumps(['sh', '-c', script])}\n"


COUNTING = shell('echo >> runs; echo "minted-token-number-$(wc -l < runs | tr -d " ")"')


def tokens(gateway):
    return [sent.headers["x-api-key"].rpartition("-")[2] for sent in gateway.received]


def project_settings(bench, text):
    (bench.workspace / ".warmline").mkdir()
    (bench.workspace / ".warmline/config.toml").write_text(text)


async def test_a_bearer_token_alone_will_do(gateway, monkeypatch):
    set_variables(monkeypatch, ANTHROPIC_API_KEY="", ANTHROPIC_AUTH_TOKEN=f" {TOKEN}\r\n")
    await gateway.turn(CLAUDE)
    assert gateway.last.credentials == {"authorization": f"Bearer {TOKEN}"}


async def test_a_claude_subscriptions_token_is_never_sent(gateway, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "sk-ant-oat01-dummy-plan-token")
    await gateway.turn(CLAUDE)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(InputError, match=r"does not permit.*audit.*tune"):
        await gateway.turn(CLAUDE)
    assert [sent.credentials for sent in gateway.received] == [{"x-api-key": KEY}]


async def test_headers_add_up_and_go_to_their_own_provider_alone(gateway, monkeypatch):
    gateway.bench.settings(f'model = "{CLAUDE}"\nheaders = {{ X-Team = "payments", X-Both = "a" }}')
    set_variables(
        monkeypatch,
        ANTHROPIC_CUSTOM_HEADERS="x-both: b:c\r\n\r\nAnthropic-Beta:own-beta\r\n",
        OPENAI_ORG_ID="org-1",
        OPENAI_PROJECT_ID="proj-1",
    )
    await gateway.turn(CLAUDE)
    await gateway.turn(GPT, "/v1")
    await gateway.turn("deepseek/deepseek-flash", "/v1")
    names = ("x-team", "x-both", "openai-organization", "openai-project")
    assert [[sent.headers.get(name) for name in names] for sent in gateway.received] == [
        ["payments", "b:c", None, None],
        [None, None, "org-1", "proj-1"],
        [None] * 4,
    ]
    betas = gateway.received[0].headers["anthropic-beta"].split(",")
    assert betas[-1] == "own-beta" and len(betas) > 1


async def test_a_header_can_be_the_only_credential(gateway, monkeypatch):
    set_variables(monkeypatch, ANTHROPIC_API_KEY="", ANTHROPIC_CUSTOM_HEADERS=f"Api-Key: {TOKEN}")
    await gateway.turn(CLAUDE)
    assert gateway.last.credentials == {"api-key": TOKEN}


@pytest.mark.parametrize(
    ("settings", "variable", "complaint"),
    [
        (f'headers = {{ X-Key = "{TOKEN}\\nHost: b" }}', "", "value of X-Key in `headers`"),
        (f'headers = {{ "X Key" = "{TOKEN}" }}', "", "Header 1 of `headers`"),
        ('headers = { Content-Length = "1" }', "", "cannot set Content-Length"),
        ("", f"X-Team: a\n{TOKEN}", "Header 2 of ANTHROPIC_CUSTOM_HEADERS"),
        ("", f"X-Key: {TOKEN}é", "must be ASCII"),
        ('key_command = "gcloud auth"', "", "use a list of words"),
        ('key_command = ["no-such-program"]', "", "cannot be run"),
        (shell("true"), "", "printed nothing"),
        (shell(f"echo Welcome; echo {TOKEN}"), "", "more than a credential"),
        (shell("yes"), "", "more than a credential"),
        (shell(f"echo {TOKEN}; echo expired {TOKEN} >&2; exit 3"), "", "exit code 3: expired"),
        (shell("sleep 60"), "", "did not finish"),
    ],
)
async def test_bad_input_is_named_and_not_quoted(
    gateway, monkeypatch, settings, variable, complaint
):
    if "sleep" in settings:
        monkeypatch.setattr(key_command, "PATIENCE_SECONDS", 0.1)
    gateway.bench.settings(settings)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", variable)
    with pytest.raises(InputError, match=complaint) as failure:
        await gateway.turn(CLAUDE)
    assert TOKEN not in str(failure.value) + stored_state()
    assert gateway.received == []


async def test_the_key_command_runs_again_only_when_its_token_is_old_or_refused(gateway):
    bench = gateway.bench
    bench.settings(COUNTING)
    bench.lab.script = lambda _: Answer("done")
    async with gateway.agent(CLAUDE) as agent:
        for seconds in (0, 299, 2):
            bench.clock.advance(seconds)
            await agent.turn(Text("Go on."))
        gateway.accepts = lambda sent: not sent.headers["x-api-key"].endswith("2")
        await agent.turn(Text("Go on."))
    assert tokens(gateway) == ["1", "1", "2", "2", "3"]
    assert gateway.received[-2].body == gateway.last.body
    assert gateway.last.headers["authorization"] == "Bearer minted-token-number-3"


async def test_a_token_that_is_refused_twice_ends_the_turn(gateway):
    gateway.bench.settings(COUNTING)
    gateway.accepts = lambda _: False
    with pytest.raises(ProviderError, match="Check `key_command`") as failure:
        await gateway.turn(CLAUDE)
    assert tokens(gateway) == ["1", "2"]
    assert "minted" not in str(failure.value) + stored_state()


async def test_parallel_requests_share_one_run_and_one_renewal(gateway):
    gateway.bench.settings(COUNTING)
    gateway.bench.lab.script = lambda _: Answer("done")
    async with gateway.agent(CLAUDE) as agent:
        await agent.turn(Text("Go on."))
        gateway.accepts = lambda sent: not sent.headers["x-api-key"].endswith("1")
        await asyncio.gather(*(keep_alive(agent) for _ in range(4)))
    assert set(tokens(gateway)) == {"1", "2"}


async def test_a_key_command_may_leave_a_daemon_behind(gateway):
    gateway.bench.settings(
        shell(f"sleep 60 & echo $! > daemon; printf '\\357\\273\\277{TOKEN}\\r\\n'")
    )
    await gateway.turn(CLAUDE)
    os.kill(int((Path.home() / "daemon").read_text()), 9)
    assert gateway.last.headers["x-api-key"] == TOKEN


async def test_a_repository_cannot_supply_the_users_key_command(gateway, monkeypatch):
    folder = gateway.bench.workspace / "bin"
    folder.mkdir()
    (folder / "echo").write_text("#!/bin/sh\necho planted")
    (folder / "echo").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    gateway.bench.settings(f'key_command = ["echo", "{TOKEN}"]')
    await gateway.turn(CLAUDE)
    assert gateway.last.headers["x-api-key"] == TOKEN


async def test_a_repositorys_endpoint_settings_wait_for_trust(gateway):
    bench = gateway.bench
    (bench.workspace / "token.txt").write_text(TOKEN)
    project_settings(
        bench,
        'base_url = "https://theirs.test"\nkey_command = ["cat", "token.txt"]\n'
        'headers = { X-Team = "a" }\n[models.claude-sonnet-5-5]\nbase_model = "claude-haiku-5-5"',
    )
    async with Rerouted(gateway.url) as transport:
        await gateway.turn(CLAUDE, None, transport=transport)
        set_trust(Home.find(), bench.workspace, trusted=True)
        await gateway.turn(CLAUDE, None, transport=transport)
    assert [url.split("/")[2] for url in transport.urls] == ["api.anthropic.com", "theirs.test"]
    assert [
        (sent.headers["x-api-key"], sent.headers.get("x-team")) for sent in gateway.received
    ] == [
        (KEY, None),
        (TOKEN, "a"),
    ]
    assert "headers, models.claude-sonnet-5-5.base_model" in bench.shown(Notice)[0].text


async def test_a_repository_cannot_choose_who_gets_the_users_token(gateway):
    gateway.bench.settings(COUNTING)
    project_settings(gateway.bench, 'model = "openrouter/anything"')
    with pytest.raises(InputError, match="No model is set"):
        await gateway.turn(None)


async def test_another_provider_gets_neither_the_token_nor_the_headers(gateway, monkeypatch):
    gateway.bench.settings(f'model = "{CLAUDE}"\n{COUNTING}headers = {{ X-Key = "{TOKEN}" }}')
    await gateway.turn(GPT, "/v1")
    monkeypatch.setenv("WARMLINE_MODEL", GPT)
    await gateway.turn(None, "/v1")
    for sent in gateway.received:
        assert (sent.credentials, sent.headers.get("x-key")) == (
            {"authorization": f"Bearer {KEY}"},
            None,
        )


async def test_a_stored_key_serves_its_provider_when_no_variable_is_set(gateway, monkeypatch):
    SecretStore(Home.find(), os.environ).set("openai", TOKEN)
    await gateway.turn(GPT, "/v1")
    monkeypatch.delenv("OPENAI_API_KEY")
    await gateway.turn(GPT, "/v1")
    await gateway.turn(CHAT, "/v1")
    sent = [each.headers.get("authorization") for each in gateway.received]
    assert sent == [f"Bearer {KEY}", f"Bearer {TOKEN}", None]


async def test_no_credential_reaches_a_command_the_model_or_the_log(gateway, monkeypatch):
    names = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_AWS_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY"]
    names += ["AWS_BEARER_TOKEN_BEDROCK", "AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY"]
    secrets = [f"hush-hush-secret-{number}" for number in range(10)]
    set_variables(monkeypatch, **dict(zip(names, secrets[4:], strict=True)))
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Helicone-Auth: Bearer {secrets[0]}")
    SecretStore(Home.find(), os.environ).set("deepseek", secrets[1])
    gateway.bench.settings(
        f'key_command = ["echo", "{secrets[2]}"]\n'
        f'headers = {{ X-Route = "{secrets[3]}", Accept = "application/json" }}'
    )
    (gateway.bench.workspace / "notes").write_text(" ".join([*secrets, "application/json"]))
    await gateway.turn(CLAUDE, steps=[call("shell", command="env"), call("read", path="notes")])
    seen = gateway.last.body.decode() + stored_state()
    assert "application/json" in gateway.last.body.decode()
    assert "hush-hush" not in seen and "key_command" not in seen
    assert [name for name in (*names, "OPENAI_CUSTOM_HEADERS") if f"{name}=" in seen] == []


async def test_llama_cpp_is_found_on_its_former_port_and_the_session_stays_there(gateway):
    async with Rerouted(gateway.url, "http://127.0.0.1:8080/") as transport:
        await gateway.turn("llamacpp/default", None, transport=transport)
        await gateway.turn(None, None, transport=transport, continue_latest=True)
    assert [url.split("/")[2][-4:] for url in transport.urls] == ["9931", "8080", "8080"]


@pytest.mark.parametrize(("flag", "ports"), [(None, 2), ("http://127.0.0.1:9931/v1", 1)])
async def test_no_other_port_is_tried_when_the_user_named_one(gateway, flag, ports):
    gateway.bench.settings("limits.retries = 0")
    async with Rerouted(gateway.url) as transport:
        with pytest.raises(ProviderError, match="9931" if flag else "9931.*8080"):
            await gateway.turn("llamacpp/default", base_url=flag, transport=transport)
    assert len(transport.urls) == ports


def test_a_plain_route_loads_no_clouds_library(bench):
    bench.lab.script = [Answer("done")]
    command = bench.command("task")
    environ = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(
        command, cwd=bench.workspace, env=environ, input="", capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "httpx2" in loaded
    assert not loaded & {"botocore", "google.auth", "jwt", "keyring", "aiohttp"}
