"""Each thing that the lab refuses, in a body that is right in every other way."""

import httpx2
import pytest

from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer
from warmline.wire.failures import http_failure

EFFORT_BETA = "mid-conversation-output-config-2026-07-01"
BINDING_BETA = "thinking-binding-controls-2026-08-01"
DROP = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
OVERRIDES = {
    "small": {"context_window": 100, "max_images": 1, "max_request_bytes": 2000},
    "thinker": {"requires_reasoning": "reasoning_content"},
    "signer": {"requires_reasoning": "thought_signature"},
    "marked": {"markers": "cache_control"},
}


@pytest.fixture(scope="module")
def post():
    lab = LabProvider(lambda _: Answer("OK", reasoning="Hm."), key="key", overrides=OVERRIDES)
    with lab, httpx2.Client(base_url=lab.url, trust_env=False) as client:

        def send(path, body, betas="", key="key"):
            content = {"content": body} if isinstance(body, bytes) else {"json": body}
            return client.post(path, headers={"x-api-key": key, "anthropic-beta": betas}, **content)

        yield send


def said(role, *content, **fields):
    return {"role": role, "content": list(content) or "Hi"} | fields


def text(ttl=None):
    marker = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": "Hi"} | marker


def claude(*messages, **fields):
    body = {"model": "claude-sonnet-5-5", "max_tokens": 9, "messages": list(messages)}
    return "/v1/messages", body | fields


def gpt(*items, **fields):
    return "/v1/responses", {"model": "gpt-6.1-sol", "input": list(items)} | fields


def chat(*messages, **fields):
    return "/v1/chat/completions", {"model": "m", "messages": list(messages)} | fields


USER, REPLY, SYSTEM = said("user"), said("assistant"), said("system")
USE = {"type": "tool_use", "id": "a", "name": "read", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "x"}
USED, ANSWERED = said("assistant", USE), said("user", RESULT)
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "forged"}
REDACTED = {"type": "redacted_thinking", "data": "x", "cache_control": {"type": "ephemeral"}}
EFFORT = {"role": "system", "content": [], "output_config": {"effort": "low"}}
IMAGE = {"type": "image", "source": {"type": "url", "url": "x"}}
FAILED_WITH_IMAGE = RESULT | {"is_error": True, "content": [IMAGE]}
CALL = {"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "x"}
SEALED = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "sealed-1"}
UPDATE = {"type": "configuration_update", "reasoning": {"effort": "low"}}
BREAKPOINT = {"type": "input_text", "text": "Hi", "prompt_cache_breakpoint": {"mode": "explicit"}}
CALLS = {
    "role": "assistant",
    "tool_calls": [{"id": "a", "function": {"name": "read", "arguments": "{}"}}],
}
CUT_CALLS = {
    "role": "assistant",
    "tool_calls": [{"id": "a", "function": {"name": "read", "arguments": "{"}}],
}
TOOL = {"role": "tool", "tool_call_id": "a", "content": "x"}
TOOLS = [{"type": "function", "function": {"name": "read"}}]


@pytest.mark.parametrize(
    "sent",
    [
        claude(USER, SYSTEM, USED, said("user", RESULT, text("1h"), *[text("5m")] * 3), EFFORT),
        claude(USER, max_tokens=0, thinking=None),
        gpt(said("user", BREAKPOINT), SEALED, CALL, OUTPUT, UPDATE, USER),
        chat(SYSTEM, USER, CALLS, TOOL, REPLY, USER),
    ],
)
def test_the_pieces_are_accepted_in_their_right_places(post, sent):
    assert post(*sent, betas=EFFORT_BETA).status_code == 200


@pytest.mark.parametrize(
    ("reason", "sent"),
    [
        ("at least one message", claude()),
        ("max_tokens: 0", claude(USER, max_tokens=0, stream=True)),
        ("max_tokens: 0", claude(USER, max_tokens=0, thinking={"type": "enabled"})),
        ("max_tokens: 0", claude(USER, max_tokens=0, tool_choice={"type": "any"})),
        ("max_tokens: 0", claude(USER, max_tokens=0, output_config={"format": {"type": "x"}})),
        ("maximum of 4", claude(said("user", *[text("5m")] * 5))),
        ("maximum of 4", claude(said("user", *[text("5m")] * 4), cache_control={"ttl": "5m"})),
        ("another ttl", claude(said("user", text("1h")), cache_control={"ttl": "5m"})),
        ("must not come after", claude(said("user", text("5m"), text("1h")))),
        ("not permitted", claude(said("user", text("2h")))),
        ("not permitted", claude(USER, said("assistant", REDACTED, text()), USER)),
        ("unexpected `tool_use_id`", claude(ANSWERED)),
        ("lack `tool_result`", claude(USER, USED, USER)),
        ("lack `tool_result`", claude(USER, USED, said("user", text(), RESULT))),
        ("unique id", claude(USER, USED, ANSWERED, USED, ANSWERED)),
        ("object as input", claude(USER, said("assistant", USE | {"input": "x"}), ANSWERED)),
        ("end with a user", claude(USER, REPLY)),
        ("must not be empty", claude(USER | {"content": []})),
        ("non-whitespace", claude(USER | {"content": " "})),
        (
            "non-empty",
            claude(USER, USED, said("user", RESULT | {"content": [text() | {"text": ""}]})),
        ),
        ("final block", claude(USER, said("assistant", THINKING), USER)),
        ("invalid `signature`", claude(USER, said("assistant", THINKING, text()), USER)),
        ("no system messages", claude(USER, SYSTEM, model="claude-haiku-4-5")),
        ("must follow a user turn", claude(SYSTEM, USER)),
        ("must follow a user turn", claude(USER, SYSTEM, USER)),
        ("must follow a user turn", claude(USER, REPLY, SYSTEM)),
        ("output_config needs", claude(USER, EFFORT)),
        ("needs the beta", claude(USER, thinking=DROP)),
        ("do not pair", gpt(USER, CALL, USER)),
        ("do not pair", gpt(USER, OUTPUT)),
        ("do not pair", gpt(USER, CALL, OUTPUT, CALL, OUTPUT)),
        ("not supported", gpt(said("user", BREAKPOINT), model="gpt-5.5")),
        ("no cache lifetime", gpt(USER, prompt_cache_options={"ttl": "long"})),
        ("could not be verified", gpt(USER, SEALED | {"encrypted_content": None}, REPLY, USER)),
        ("required following item", gpt(USER, SEALED, USER)),
        ("configuration_update", gpt(UPDATE, UPDATE, USER)),
        ("configuration_update", gpt(UPDATE, USER, model="gpt-5.6-sol")),
        ("must answer a call", chat(USER, TOOL)),
        ("must be followed", chat(USER, CALLS, USER)),
        ("must be followed", chat(USER, CALLS)),
        ("needs content", chat(USER, {"role": "assistant"}, USER)),
        ("not JSON", chat(USER, CUT_CALLS, TOOL)),
        ("reasoning_content", chat(USER, REPLY, USER, model="thinker", tools=TOOLS)),
        ("thought_signature", chat(USER, CALLS, TOOL, model="signer", tools=TOOLS)),
        ("maximum of 4", chat(said("user", *[text("5m")] * 5), model="marked")),
        ("name must match", claude(USER, said("assistant", USE | {"name": "x" * 230}), ANSWERED)),
        ("id must match", gpt(USER, CALL | {"call_id": "a b"}, OUTPUT | {"call_id": "a b"})),
        ("`is_error` is true", claude(USER, USED, said("user", FAILED_WITH_IMAGE))),
        ("effort 'low'", claude(USER, model="claude-haiku-4-5", output_config={"effort": "low"})),
        ("effort 'none'", gpt(USER, reasoning={"effort": "none"})),
        ("maximum allowed", claude(USER, model="claude-haiku-4-5", max_tokens=64_001)),
        ("must be unique", chat(USER, CALLS, TOOL, CALLS, TOOL)),
        ("non-whitespace", chat(USER, CALLS | {"content": "\n\n"}, TOOL, model="claude-opus-5")),
        ("after role 'tool'", chat(USER, CALLS, TOOL, USER, model="mistral-large")),
        ("length of 9", chat(USER, CALLS, TOOL, model="mistral-large")),
        ("unknown variant", chat(said("user", IMAGE), model="deepseek-v4-pro")),
        ("malformed", claude({"content": "no role"})),
        ("malformed", claude(USER, model=7)),
        ("malformed", ("/v1/messages", b"[]")),
        ("malformed", ("/v1/messages", b'{"model": "\xff"}')),
        ("malformed", ("/v1/responses", b'{"input":' + b"[" * 100_000)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_real_api_refuses(post, reason, sent):
    response = post(*sent)
    assert response.status_code == 400
    assert reason in response.json()["error"]["message"]


@pytest.mark.parametrize("dialect", [claude, gpt, chat])
@pytest.mark.parametrize(
    ("kind", "message", "model", "key"),
    [
        ("auth", USER, "m", "wrong"),
        ("not_found", USER, "unknown", "key"),
        ("overflow", USER | {"content": "x" * 404}, "small", "key"),
        ("too_large", USER | {"content": "x" * 2000}, "small", "key"),
        ("too_large", said("user", IMAGE, IMAGE), "small", "key"),
    ],
)
def test_keys_models_and_limits(post, dialect, kind, message, model, key):
    response = post(*dialect(message, model=model), key=key)
    assert http_failure(response.status_code, response.content).kind == kind


def test_an_unknown_path_is_not_found(post):
    assert post("/v1/embeddings", {}).status_code == 404


@pytest.fixture(scope="module")
def history(post):
    """Three replies, each with signed reasoning."""
    messages = [USER]
    for _ in range(3):
        messages += [said("assistant", *post(*claude(*messages)).json()["content"]), USER]
    return messages


def without_reasoning(history, *places):
    return [
        message | {"content": message["content"][1:]} if at in places else message
        for at, message in enumerate(history)
    ]


@pytest.mark.parametrize(
    ("removed", "status"), [((), 200), ((1,), 200), ((5,), 200), ((1, 3, 5), 200), ((3,), 400)]
)
def test_reasoning_may_go_from_either_end_but_not_the_middle(post, history, removed, status):
    assert post(*claude(*without_reasoning(history, *removed))).status_code == status


def test_reasoning_is_bound_to_its_prefix_but_not_to_markers(post, history):
    assert post(*claude(said("user", text("5m")), *history[1:])).status_code == 200
    assert post(*claude(*history, system="New", model="claude-opus-4-8")).status_code == 200
    refused = post(*claude(*history, system="New"))
    assert http_failure(refused.status_code, refused.content).kind == "reasoning_bound"


def test_the_recovery_drops_unbound_reasoning_and_keeps_what_comes_after(post, history):
    def dropped(messages):
        reply = post(*claude(*messages, system="New", thinking=DROP), betas=BINDING_BETA).json()
        return [each["path"] for each in reply["input_transformations"]], reply["content"]

    paths, content = dropped(history)
    assert paths == [f"messages[{at}].content[0]" for at in (1, 3, 5)]
    assert dropped([*history, said("assistant", *content), USER])[0] == paths
