"""How the proxy and the audit name the model of a request or of a stored call."""

import pytest

from warmline.cache.model_names import resolve_model
from warmline.cache.price_list import tariff_for
from warmline.cache.rules import rules_for
from warmline.profiler.targets import Targets

SONNET = "anthropic/claude-sonnet-4-5"


@pytest.mark.parametrize(
    ("dialect", "name", "in_proxy", "in_audit"),
    [
        ("anthropic", "claude-sonnet-4-5", SONNET, SONNET),
        ("chat", "claude-sonnet-4-5", SONNET, SONNET),
        ("converse", "us.anthropic.claude-sonnet-4-5-v1:0", SONNET, SONNET),
        ("anthropic", "claude-sonnet-4-5@20250929", SONNET, SONNET),
        ("chat", "anthropic/claude-sonnet-4-5", f"openrouter/{SONNET}", SONNET),
        ("chat", "gpt-5", "chat/gpt-5", "openai/gpt-5"),
        ("responses", "house-7b", "openai/house-7b", "chat/house-7b"),
    ],
)
def test_a_request_differs_from_a_store_only_by_what_its_dialect_tells(
    dialect, name, in_proxy, in_audit
):
    assert Targets(None).find(dialect, name, {}).model == in_proxy
    assert resolve_model(name) == in_audit


@pytest.mark.parametrize(
    ("name", "provider", "priced"),
    [
        ("arn:aws:bedrock:us-east-1:1:inference-profile/eu.anthropic.claude-opus-4-6-v1", "", True),
        ("anthropic/claude-4.5-sonnet-20250929", None, True),
        ("models/gemini-2.5-pro", None, True),
        ("claude-sonnet-4-5", "github-copilot", True),
        ("anthropic/claude-sonnet-4-5", "Anthropic", True),
        ("claude-sonnet-4-5", "lmstudio", False),
        ("gpt-5", "llama.cpp", False),
        ("deepseek-chat", "my-local-box", False),
        ("ollama/deepseek-chat", None, False),
        ("lm_studio/gpt-5", None, False),
    ],
)
def test_resellers_follow_the_maker_and_own_servers_are_unpriced(name, provider, priced):
    model = resolve_model(name, provider)
    assert (tariff_for(model, rules_for(model), 1_796_000_000) is not None) == priced
