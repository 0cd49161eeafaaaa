"""`warmline.testing`, used as others would: with the official SDKs, and from their own pytest."""

import subprocess
import sys

import pytest

from tests.support.requests import MARK, MODEL, prose
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer
from warmline.testing import assert_extends, watch_cache


@pytest.fixture
def lab():
    with LabProvider(lambda _: Answer("Done.")) as running:
        yield running


def talk_to_anthropic(url, dates):
    import anthropic

    sent, messages = [], []
    with anthropic.Anthropic(base_url=url, api_key="dummy") as client:
        for date in dates:
            messages = [*messages, {"role": "user", "content": "Go on."}]
            sent.append(
                {
                    "model": MODEL,
                    "max_tokens": 9,
                    "system": prose("rules") + date,
                    "messages": messages,
                }
                | MARK
            )
            with client.messages.stream(**sent[-1]) as stream:
                messages = [
                    *messages,
                    {"role": "assistant", "content": stream.get_final_message().content},
                ]
    return sent


def talk_to_openai(url, dates):
    import openai

    sent, items = [], []
    with openai.OpenAI(base_url=url, api_key="dummy") as client:
        for date in dates:
            items = [*items, {"role": "user", "content": "Go on."}]
            raw = client.responses.with_raw_response.create(
                model="gpt-5.6-sol", instructions=prose("rules") + date, input=items
            )
            sent.append(raw.http_request)
            items = [*items, *raw.parse().output]
    return sent


@pytest.mark.parametrize(
    ("talk", "dialect"), [(talk_to_anthropic, "anthropic"), (talk_to_openai, "responses")]
)
def test_the_official_sdks(lab, talk, dialect):
    with watch_cache(lab.base_url(dialect), min_hit_rate=0.6) as url:
        assert_extends(*talk(url, ["Monday"] * 3))
    with (
        pytest.raises(AssertionError, match=r"(?s)system_text.*Monday.*Tuesday"),
        watch_cache(lab.base_url(dialect)) as url,
    ):
        sent = talk(url, ["Monday", "Monday", "Tuesday"])
    with pytest.raises(AssertionError, match=r"(?s)Request 3 does not extend request 2.*Tuesday"):
        assert_extends(*sent)


def test_keyword_arguments_are_read_as_the_sdk_sends_them():
    import anthropic

    first = {"model": MODEL, "messages": [{"role": "user", "content": "Go on."}]}
    absent = {"system": anthropic.omit, "tools": anthropic.NOT_GIVEN}
    assert_extends(first, first | absent | {"timeout": anthropic.Timeout(5)})
    with pytest.raises(AssertionError, match="parameter at tool_choice"):
        assert_extends(first, first | {"extra_body": {"tool_choice": {"type": "any"}}})


def test_no_data_is_a_failure(lab):
    with pytest.raises(AssertionError, match="Nothing to check"), watch_cache(lab.url):
        pass
    with pytest.raises(AssertionError, match="Nothing to check"):
        assert_extends({"messages": []})


THEIR_TESTS = """
import json, os, sys, urllib.request

def send(url, system):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Hi"}]
    body = {"model": "m", "messages": messages}
    urllib.request.urlopen(url + "/chat/completions", json.dumps(body).encode()).read()

def test_nothing_heavy_is_loaded():
    assert not {"aiohttp", "msgspec", "click"} & set(sys.modules)

def test_stable(warmline_cache):
    url = warmline_cache(os.environ["LAB"])
    send(url, "It is 09:00."), send(url, "It is 09:00.")

def test_allowed(warmline_cache):
    url = warmline_cache(os.environ["LAB"], allow=["system_text"])
    send(url, "It is 09:00."), send(url, "It is 09:01.")

def test_breaks(warmline_cache):
    url = warmline_cache(os.environ["LAB"])
    send(url, "It is 09:00."), send(url, "It is 09:01.")

def test_unused(warmline_cache):
    pass

def test_own_failure(warmline_cache):
    warmline_cache(os.environ["LAB"])
    raise ValueError("their own")
"""


def test_the_fixture_in_someone_elses_project(lab, tmp_path, monkeypatch):
    (tmp_path / "test_theirs.py").write_text(THEIR_TESTS)
    monkeypatch.setenv("LAB", lab.base_url("chat"))
    command = [sys.executable, "-m", "pytest", "-q"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "3 failed, 3 passed in" in said
    for words in (
        "After   `It is 09:01.`",
        "call warmline_cache(upstream)",
        "ValueError: their own",
    ):
        assert words in said
