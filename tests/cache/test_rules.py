from datetime import UTC, datetime

import pytest

from warmline.cache.price_list import tariff_for
from warmline.cache.rules import rules_for, split_model
from warmline.errors import InputError
from warmline.wire.usage import Usage

NOON = datetime(2026, 12, 23, 12, tzinfo=UTC).timestamp()
# Minimum tokens; input and output, in dollars a million; read multiple; and whether it takes later
# (S)ystem messages, appends (E)ffort, (B)inds reasoning and (K)eeps it.
CLAUDE = {
    "fable-5-2": (512, 8, 40, 0.025, "SEBK"),
    "mythos-5-2": (512, 8, 40, 0.025, "SEBK"),
    "fable-5-1": (512, 10, 50, 0.025, "SEBK"),
    "mythos-5-1": (512, 10, 50, 0.025, "SEK"),
    "opus-5-5": (512, 4, 20, 0.05, "SEBK"),
    "sonnet-5-5": (512, 2, 10, 0.05, "EBK"),
    "haiku-5-5": (512, 0.1, 0.5, 0.1, "SEBK"),
    "fable-5": (512, 10, 50, 0.1, "SK"),
    "mythos-5": (512, 10, 50, 0.1, "SK"),
    "opus-5": (512, 5, 25, 0.1, "SEK"),
    "opus-4-8": (1024, 5, 25, 0.1, "SK"),
    "sonnet-5": (1024, 2, 10, 0.1, "K"),
    "sonnet-4-6": (1024, 3, 15, 0.1, "K"),
    "sonnet-4-5-20250929": (1024, 3, 15, 0.1, ""),
    "opus-4-7": (2048, 5, 25, 0.1, "K"),
    "opus-4-6": (4096, 5, 25, 0.1, "K"),
    "opus-4-5": (4096, 5, 25, 0.1, "K"),
    "haiku-4-5": (4096, 1, 5, 0.1, ""),
}


def tariff(model, overrides=None, at=NOON):
    return tariff_for(model, rules_for(model, overrides), at)


@pytest.mark.parametrize("name", CLAUDE)
def test_claude_models_match_the_published_facts(name):
    least, dollars_in, dollars_out, read, features = CLAUDE[name]
    model = f"anthropic/claude-{name}"
    rules, rates = rules_for(model), tariff(model).rates(1000)
    flags = (rules.system_notes, rules.appends_effort, rules.binds_reasoning, rules.keeps_reasoning)
    assert "".join(letter for letter, on in zip("SEBK", flags, strict=True) if on) == features
    assert rules.min_tokens == least
    assert (rates.input * 1e6, rates.output * 1e6) == pytest.approx((dollars_in, dollars_out))
    multiples = [rate / rates.input for rate in (rates.read, rates.write, rates.write_for("1h"))]
    assert multiples == pytest.approx([read, 1.25, 2])


@pytest.mark.parametrize(
    ("model", "caching", "least", "read", "write"),
    [
        ("openai/gpt-6.1-sol", "breakpoints", 1024, 0.05, 1.25),
        ("openai/gpt-5.6-sol", "breakpoints", 1024, 0.1, 1.25),
        ("openai/gpt-5.5", "intervals", 1024, 0.1, 1),
        ("openai/gpt-4.1", "intervals", 1024, 0.25, 1),
        ("openai/gpt-4o", "intervals", 1024, 0.5, 1),
        ("deepseek/deepseek-v4-pro", "units", 0, 1 / 30, 1),
        ("gemini/gemini-2.5-pro", "prefix", 2048, 0.1, 1),
        ("openrouter/anthropic/claude-sonnet-5.5", "markers", 512, 0.05, 1.25),
    ],
)
def test_other_models_match_the_published_facts(model, caching, least, read, write):
    rules, rates = rules_for(model), tariff(model).rates(1000)
    assert (rules.caching, rules.min_tokens) == (caching, least)
    assert (rates.read / rates.input, rates.write / rates.input) == pytest.approx((read, write))


@pytest.mark.parametrize(
    ("model", "short", "long", "dollars"),
    [
        ("anthropic/claude-opus-5-5", "5m", "1h", 0.0518),
        ("openai/gpt-6.1-sol", "30m", "12h", 0.0299),
    ],
)
def test_long_lived_writes_cost_their_own_price(model, short, long, dollars):
    usage = Usage(1000, 7000, 4000, writes_by_ttl={short: 3000, long: 4000})
    assert tariff(model).cost(usage) == pytest.approx(dollars)


@pytest.mark.parametrize(("uncached", "dollars"), [(1000, 0.00109), (1001, 0.00545)])
def test_passing_a_threshold_reprices_the_whole_request(uncached, dollars):
    cost = tariff("anthropic/claude-haiku-5-5").cost(Usage(uncached, cache_read=99_000))
    assert cost == pytest.approx(dollars, abs=1e-6)


def test_prices_follow_the_time_of_day():
    noon, peak = (tariff("deepseek/deepseek-v4-pro", at=at) for at in (NOON, NOON - 4 * 3600))
    assert peak.rates(1).input == pytest.approx(2 * noon.rates(1).input)


@pytest.mark.parametrize("model", ["anthropic/claude-opus-5-6", "openai/mine", "llamacpp/gpt-4o"])
def test_an_unknown_model_is_unpriced(model):
    assert tariff(model) is None


def test_a_user_overrides_facts_and_prices_and_the_full_name_wins():
    overrides = {
        "mine": {"ttl_seconds": 60, "min_tokens": 1, "prices": {"input": 1, "output": 2}},
        "anthropic/mine": {"min_tokens": 7},
    }
    rules = rules_for("anthropic/mine", overrides)
    assert (rules.seconds(), rules.seconds("1h"), rules.min_tokens) == (60, 3600, 7)
    usage = Usage(1_000_000, 1_000_000, 1_000_000, 1_000_000)
    assert tariff("anthropic/mine", overrides).cost(usage) == pytest.approx(1 + 1.25 + 1 + 2)


@pytest.mark.parametrize("model", ["claude-sonnet-5-5", "antropic/claude", "anthropic/"])
def test_a_model_needs_a_known_provider_and_a_name(model):
    with pytest.raises(InputError, match="PROVIDER/NAME"):
        split_model(model)


@pytest.mark.parametrize(
    "model",
    [
        "anthropic/us.anthropic.claude-opus-5-5",
        "anthropic/global.anthropic.claude-opus-5-5-v1:0",
        "anthropic/claude-opus-5-5@20260801",
        "chat/bedrock/anthropic.claude-opus-5-5",
        "chat/databricks-Claude-Opus-5.5",
        "chat/claude-5.5-opus",
        "chat/opus-5-5",
        "openrouter/~anthropic/claude-opus-latest",
    ],
)
def test_claude_under_any_name_has_markers_its_window_and_a_price(model):
    rules = rules_for(model)
    assert (rules.markers, rules.context_window) == ("cache_control", 1_000_000)
    assert tariff(model).rates(1000).input > 0


@pytest.mark.parametrize("model", ["chat/qwen3-claude-opus-distill", "ollama/claude-opus-5-5"])
def test_other_models_that_bear_the_name_do_not(model):
    assert (rules_for(model).markers, tariff(model)) == ("none", None)


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("openai/gpt-6.2-sol", 922_000),
        ("chat/gpt-6.1-sol", 922_000),
        ("openrouter/openai/gpt-5.6-sol", 922_000),
        ("openrouter/deepseek/deepseek-v4-pro", 1_048_576),
        ("anthropic/claude-sonnet-5-6", 1_000_000),
        ("chat/claude-haiku-4-5", 200_000),
    ],
)
def test_windows_are_limits_on_input(model, window):
    assert rules_for(model).context_window == window


@pytest.mark.parametrize(
    ("model", "lacks"),
    [
        ("anthropic/claude-sonnet-4-5", {"low", "high", "xhigh", "max"}),
        ("anthropic/claude-opus-4-5", {"xhigh", "max"}),
        ("anthropic/claude-sonnet-4-6", {"xhigh"}),
        ("anthropic/claude-opus-5-5", set()),
    ],
)
def test_efforts_are_each_models_own(model, lacks):
    assert {"low", "high", "xhigh", "max"} - set(rules_for(model).efforts) == lacks


def test_sonnet_5_6_appends_what_5_5_does():
    rules = rules_for("anthropic/claude-sonnet-5-6")
    assert (rules.system_notes, rules.appends_effort, rules.appends_tools) == (True, True, True)
