"""How the proxy and the audit name the model of a request or of a stored call."""

import pytest

from warmline.profiler.targets import Targets
from warmline.profiler.transcripts.calls import qualified

SONNET = "anthropic/claude-sonnet-4-5"


@pytest.mark.parametrize(
    ("dialect", "name", "in_proxy", "in_audit"),
    [
        ("anthropic", "claude-sonnet-4-5", SONNET, SONNET),
        ("chat", "claude-sonnet-4-5", "chat/claude-sonnet-4-5", SONNET),
        ("converse", "us.anthropic.claude-sonnet-4-5-v1:0", SONNET, f"{SONNET}-v1:0"),
        ("anthropic", "claude-sonnet-4-5@20250929", SONNET, f"{SONNET}@20250929"),
        ("chat", "anthropic/claude-sonnet-4-5", f"openrouter/{SONNET}", SONNET),
        ("chat", "gpt-5", "chat/gpt-5", "openai/gpt-5"),
        ("responses", "house-7b", "openai/house-7b", "chat/house-7b"),
    ],
)
def test_both_resolvers(dialect, name, in_proxy, in_audit):
    assert Targets(None).find(dialect, name, {}).model == in_proxy
    assert qualified(name) == in_audit
