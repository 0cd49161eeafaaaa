"""`login`, `logout` and `models`, and finding a model by a word."""

import json
import os
import shutil
from pathlib import Path

import keyring.backend
import pytest
from click.testing import CliRunner
from keyring.backends import fail, null

from warmline.agent.known_models import find_model
from warmline.cli import warmline
from warmline.config.places import Home
from warmline.errors import InputError
from warmline.transport.credentials.sign_in import Tokens, stored_tokens
from warmline.transport.credentials.store import SecretStore
from warmline.transport.credentials.user import UserSetup
from warmline.transport.providers.registry import Endpoints

KEY = "sk-dummy-0123456789abcdef"


@pytest.fixture(autouse=True)
def outside_any_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, typed=""):
    return CliRunner().invoke(warmline, arguments, typed, catch_exceptions=False)


def store():
    return SecretStore(Home.find(), os.environ)


class MemoryKeyring(keyring.backend.KeyringBackend):
    priority = 0

    def __init__(self):
        self.passwords = {}

    def get_password(self, service, username):
        return self.passwords.get((service, username))

    def set_password(self, service, username, password):
        self.passwords[service, username] = password

    def delete_password(self, service, username):
        del self.passwords[service, username]


@pytest.fixture
def system_keyring(monkeypatch):
    monkeypatch.setattr("keyring.core._keyring_backend", backend := MemoryKeyring())
    return backend


@pytest.mark.parametrize(
    "pasted",
    [
        KEY,
        f"\ufeff  {KEY}\r\n\r\n",
        f"'{KEY}'",
        f'export ANTHROPIC_API_KEY="{KEY}"\n',
        f"ANTHROPIC_API_KEY={KEY}",
        f"Bearer {KEY}",
    ],
)
def test_a_pasted_key_is_kept_for_its_owner_alone(pasted, system_keyring):
    done = run("login", "anthropic", typed=pasted)
    assert store().get("anthropic") == KEY
    assert KEY not in done.output
    file = store().folder / "secrets.json"
    assert [path.stat().st_mode & 0o777 for path in (file, file.parent)] == [0o600, 0o700]
    assert system_keyring.passwords == {}


@pytest.mark.parametrize(
    ("provider", "pasted", "complaint"),
    [
        ("anthropic", "", "no key"),
        ("anthropic", f"{KEY}\n{KEY}", "more than a key"),
        ("anthropic", f"{KEY}…", "characters that no API key has"),
        ("anthropic", "sk-ant-oat01-dummy", "does not permit.*audit.*tune"),
        ("claude", KEY, "does not permit.*audit.*tune"),
        (KEY, KEY, "not a provider"),
    ],
)
def test_what_is_no_key_is_refused_without_an_echo(provider, pasted, complaint):
    with pytest.raises(InputError, match=complaint) as failure:
        run("login", provider, typed=pasted)
    assert KEY not in str(failure.value)
    assert store().names() == []


def test_the_keyring_is_used_where_there_is_one(system_keyring, monkeypatch):
    monkeypatch.delenv("WARMLINE_HOME")
    assert "keyring" in run("login", "openai", typed=KEY).stdout
    assert (store().get("openai"), list(system_keyring.passwords.values())) == (KEY, [KEY])
    assert KEY not in (store().folder / "secrets.json").read_text()
    run("logout")
    assert (store().get("openai"), system_keyring.passwords) == (None, {})


@pytest.mark.parametrize("backend", [fail, null])
def test_a_keyring_that_keeps_nothing_gives_way_to_the_file(backend, monkeypatch):
    monkeypatch.delenv("WARMLINE_HOME")
    monkeypatch.setattr("keyring.core._keyring_backend", backend.Keyring())
    assert "secrets.json" in run("login", "openai", typed=KEY).stdout
    assert store().get("openai") == KEY


def test_logout_forgets_what_it_is_told_to_and_names_what_remains(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    run("login", "deepseek", typed=KEY)
    assert "OPENAI_API_KEY is set" in run("login", "openai", typed=KEY).stderr
    assert run("logout").exit_code == 2
    assert "OPENAI_API_KEY is still set" in run("logout", "openai").stderr
    assert json.loads(run("login", "--list", "--json").stdout) == {"providers": ["deepseek"]}
    assert "nothing to forget" in run("logout", "openai").stdout


def test_the_first_format_opens_and_others_are_not_overwritten():
    shutil.copytree(Path(__file__).parents[1] / "fixtures/credentials-1", store().folder)
    assert run("login", "--list").stdout.split() == ["anthropic", "openai", "chatgpt"]
    assert store().get("anthropic") == "dummy"
    assert stored_tokens(store()) == Tokens("dummy", "dummy", 1_798_000_000)
    file = store().folder / "secrets.json"
    for content, complaint in (("{", "damaged"), ('{"format":2,"secrets":[]}', "newer Warmline")):
        file.write_text(content)
        with pytest.raises(InputError, match=complaint):
            run("login", "openai", typed=KEY)
        assert file.read_text() == content


def test_models_lists_prices_with_the_ready_ones_first():
    run("login", "openai", typed=KEY)
    Home.find().settings_file.write_text('[models."chat/mine"]\nprices = { input = 1, output = 3 }')
    rows = {row.pop("model"): row for row in json.loads(run("models", "--json").stdout)["models"]}
    assert next(iter(rows)).startswith("openai/")
    assert rows["anthropic/claude-sonnet-5-5"] == {
        "ready": False,
        "context_window": 1_000_000,
        "input": 2,
        "cache_read": 0.1,
        "cache_write": 2.5,
        "output": 10,
    }
    assert rows["chat/mine"]["output"] == 3
    unpriced = {model.split("/")[0] for model, row in rows.items() if row["input"] is None}
    assert unpriced == {"llamacpp", "chatgpt"}
    line = run("models", "vertex", "opus", "4.6").stdout.splitlines()[1]
    assert line.split() == ["vertex/claude-opus-4-6", "1M", "5", "0.5", "6.25", "25"]


@pytest.mark.parametrize(
    ("query", "current", "found"),
    [
        ("opus", "anthropic/claude-sonnet-5-5", "anthropic/claude-opus-5-5"),
        ("Opus 4.6", "anthropic/claude-sonnet-5-5", "anthropic/claude-opus-4-6"),
        ("claude-opus-5", "anthropic/claude-sonnet-5-5", "anthropic/claude-opus-5"),
        ("fable", "vertex/claude-sonnet-5-5", "vertex/claude-fable-5-2"),
        ("opus", "bedrock/eu.anthropic.claude-sonnet-5-5", "bedrock/eu.anthropic.claude-opus-5-5"),
        ("opus", "openai/gpt-6.1-sol", "openrouter/anthropic/claude-opus-5.5"),
        ("astra", "chatgpt/gpt-6.1-sol", "chatgpt/gpt-6.2-astra"),
        ("chat/anything", "openai/gpt-6.1-sol", "chat/anything"),
    ],
)
def test_a_word_finds_the_model_nearest_to_hand(query, current, found, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    endpoints = Endpoints(UserSetup.load(Path.cwd(), os.environ, pytest.fail))
    assert find_model(endpoints, query, current) == found
    with pytest.raises(InputError, match="No model matches"):
        find_model(endpoints, "nonesuch", current)
