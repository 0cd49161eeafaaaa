import json
from pathlib import Path

import pytest
from anthropic.types.beta.message_create_params import MessageCreateParams as BetaMessages
from anthropic.types.message_create_params import MessageCreateParams as Messages
from msgspec.structs import replace
from openai.types.chat.completion_create_params import CompletionCreateParams as Chat
from openai.types.responses.response_create_params import ResponseCreateParams as Responses

from tests.support.rich_conversation import dialect_of, encoded, rich_request
from tests.support.sdk_types import faults
from warmline.cache.difference import Outline, first_difference
from warmline.cache.rules import providers, rules_for
from warmline.wire.dialects.registry import CODECS, endpoint_at
from warmline.wire.layout import PromptReader
from warmline.wire.request import Capabilities, Markers, ToolSpec

GOLDEN = Path(__file__).parents[1] / "fixtures" / "requests"
# Each model, with the keys that its provider documents beyond the SDK's types.
MODELS = {
    "anthropic/claude-sonnet-5-5": (),
    "anthropic/claude-opus-4-8": (),
    "anthropic/claude-haiku-4-5": (),
    "openai/gpt-6.1-sol": (),
    "openai/gpt-5.6-sol": (),
    "openai/gpt-5.5": (),
    "openai/local": (),
    "chat/gpt-4o": (),
    "chat/local": (),
    "deepseek/deepseek-v4-pro": ("reasoning_content",),
    "openrouter/anthropic/claude-sonnet-5.5": ("cache_control", "session_id"),
    "gemini/gemini-3.5-flash": ("extra_content",),
    "neuralwatt/local": (),
    "ollama/local": (),
    "llamacpp/local": (),
    "vllm/local": (),
}
PINNED = {
    "anthropic": "anthropic/claude-sonnet-5-5",
    "anthropic-older": "anthropic/claude-haiku-4-5",
    "responses": "openai/gpt-6.1-sol",
    "responses-older": "openai/gpt-5.5",
    "chat": "llamacpp/local",
    "chat-deepseek": "deepseek/deepseek-v4-pro",
    "chat-gemini": "gemini/gemini-3.5-flash",
    "chat-openrouter": "openrouter/anthropic/claude-sonnet-5.5",
}


def as_released(name):
    """The capabilities that the first release froze into its sessions."""
    now = rules_for(PINNED[name]).capabilities
    fields = Capabilities.__struct_fields__
    then = Capabilities(*(getattr(now, field) for field in fields[: fields.index("betas") + 1]))
    return replace(then, system_notes=True) if name == "anthropic" else then


def sdk_type(model):
    anthropic = BetaMessages if rules_for(model).betas else Messages
    return {"anthropic": anthropic, "responses": Responses, "chat": Chat}[dialect_of(model)]


def test_every_preset_is_checked():
    """Those that resell a vendor's models are compared with their SDKs, in tests/transport."""
    own = {name for name, provider in providers().items() if not provider.serves}
    assert {model.partition("/")[0] for model in MODELS} >= own


@pytest.mark.parametrize("changes", [{}, {"keepalive": True}, {"max_output": 99, "effort": None}])
@pytest.mark.parametrize("model", MODELS)
def test_bodies_fit_the_official_types(model, changes):
    # The official Chat Completions has no reasoning to replay.
    body = encoded(model, reasoning=dialect_of(model) != "chat", **changes)
    extras = set()

    def without_extras(fields):
        extras.update(fields.keys() & MODELS[model])
        return {key: value for key, value in fields.items() if key not in MODELS[model]}

    assert faults(json.loads(body, object_hook=without_extras), sdk_type(model)) == []
    assert extras == set(MODELS[model])


@pytest.mark.parametrize(
    ("model", "right", "wrong"),
    [
        ("anthropic/claude-sonnet-5-5", b'"is_error"', b'"failed"'),
        ("anthropic/claude-sonnet-5-5", b'"1h"', b'"2h"'),
        ("anthropic/claude-opus-4-8", b'"media_type":"image/gif",', b""),
        ("openai/gpt-6.1-sol", b'"ttl"', b'"lifetime"'),
        ("chat/local", b'"image_url":{"url"', b'"image_url":{"link"'),
    ],
)
def test_the_type_check_sees_a_fault_deep_in_a_body(model, right, wrong):
    body = encoded(model, reasoning=False).replace(right, wrong)
    assert faults(json.loads(body), sdk_type(model))


def test_the_recovery_from_unbound_reasoning_has_its_field_and_its_beta():
    model = "anthropic/claude-sonnet-5-5"
    capabilities = replace(rules_for(model).capabilities, drops_unbound_reasoning=True)
    body = json.loads(encoded(model, capabilities=capabilities))
    assert faults(body, BetaMessages) == []
    assert body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert CODECS["anthropic"].headers(capabilities, "k") == {
        "anthropic-version": "2023-06-01",
        "x-api-key": "k",
        "anthropic-beta": "mid-conversation-output-config-2026-07-01,"
        "thinking-binding-controls-2026-08-01,inline-tools-2026-09-15",
    }


@pytest.mark.parametrize("name", PINNED)
def test_the_bytes_are_those_that_stored_sessions_sent(name):
    """Do not regenerate these files. Put a new shape behind a new field of `Capabilities`."""
    assert (
        encoded(PINNED[name], capabilities=as_released(name)) + b"\n"
        == (GOLDEN / f"{name}.json").read_bytes()
    )


@pytest.mark.parametrize("name", PINNED)
def test_the_digests_are_those_that_stored_sessions_logged(name):
    """The guard compares them across an upgrade, and would take a change for a break."""
    prompt = PromptReader(dialect_of(PINNED[name])).read((GOLDEN / f"{name}.json").read_bytes())
    logged = json.loads((GOLDEN / "digests.json").read_bytes())
    assert " ".join(Outline.of(prompt).digests) == logged[name]


@pytest.mark.parametrize("model", MODELS)
def test_a_request_extends_each_earlier_one_wherever_the_markers_were(model):
    request, dialect = rich_request(model), dialect_of(model)

    def outline(request):
        return Outline.of(PromptReader(dialect).read(CODECS[dialect].encode(request)))

    for length in (1, 3, 5):
        marked = frozenset({length - 1} if request.capabilities.markers != "none" else ())
        earlier = replace(request, turns=request.turns[:length], markers=Markers(marked))
        assert first_difference(outline(earlier), outline(request)) is None
    assert first_difference(outline(request), outline(replace(request, keepalive=True))) is None


def test_arguments_go_back_as_the_model_wrote_them():
    assert b'"input":{"path": "a.png", "limit": 1}' in encoded("anthropic/claude-sonnet-5-5")


@pytest.mark.parametrize("model", MODELS)
def test_an_empty_result_is_not_sent_as_empty_text(model):
    assert b"(no output)" in PromptReader(dialect_of(model)).read(encoded(model)).blocks[-1].content


@pytest.mark.parametrize(
    ("model", "role"),
    [
        ("anthropic/claude-sonnet-5-6", "system"),
        ("anthropic/claude-sonnet-5-5", "user"),
        ("anthropic/claude-sonnet-5", "user"),
        ("openai/gpt-6.1-sol", "developer"),
        ("vllm/local", "user"),
    ],
)
def test_notes_are_system_messages_only_where_the_route_heeds_them(model, role):
    prompt = PromptReader(dialect_of(model)).read(encoded(model))
    assert [block.role for block in prompt.blocks if b"It is Monday." in block.content] == [role]


def test_a_keepalive_asks_for_as_little_as_the_dialect_allows():
    messages, responses, chat = (
        json.loads(encoded(model, keepalive=True))
        for model in ("anthropic/claude-sonnet-5-5", "openai/gpt-6.1-sol", "chat/local")
    )
    assert (messages["max_tokens"], messages.get("stream")) == (0, None)
    assert responses["prompt_cache_options"] == {"mode": "explicit", "prewarm": True}
    assert chat["max_tokens"] == 1


def test_no_key_means_no_header():
    assert CODECS["chat"].headers(Capabilities(), None) == {}
    assert CODECS["chat"].headers(Capabilities(), "k") == {"authorization": "Bearer k"}


@pytest.mark.parametrize(
    ("path", "dialect"),
    [
        ("/gateway/v1/messages", "anthropic"),
        ("/v1/responses/", "responses"),
        ("/v1beta/openai/chat/completions", "chat"),
        ("/v1/messages/count_tokens", None),
    ],
)
def test_a_path_names_its_dialect(path, dialect):
    assert endpoint_at(path) == (dialect and (dialect, ""))


@pytest.mark.parametrize("name", ["anthropic", "responses"])
def test_appended_tools_fit_the_official_types_and_keep_their_bytes(name):
    request = rich_request(PINNED[name], capabilities=as_released(name))
    added = (ToolSpec("time__now", "The time.", {"type": "object", "properties": {}}),)
    turns = [
        replace(turn, tools=added) if index in (2, 6) else turn
        for index, turn in enumerate(request.turns)
    ]
    body = CODECS[name].encode(replace(request, turns=turns))
    assert faults(json.loads(body), sdk_type(PINNED[name])) == []
    assert body == (GOLDEN / f"{name}-appended-tools.json").read_bytes().rstrip()


def test_reasoning_text_and_a_deferred_placeholder_fit_the_official_types():
    for model in ("anthropic/claude-opus-5-5", "openai/gpt-6.1-sol"):
        watched = replace(
            rules_for(model).session_capabilities(watched=True), tool_placeholder=True
        )
        body = encoded(model, capabilities=watched)
        assert faults(json.loads(body), sdk_type(model)) == []
        assert (b'"defer_loading":true' in body) == model.startswith("anthropic")
