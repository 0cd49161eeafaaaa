"""The providers' documented examples, as (read, written by lifetime, uncached) tokens."""

import pytest
from msgspec.structs import replace

from warmline.cache.rules import rules_for
from warmline.cache.simulator import Simulator
from warmline.wire.prompt import Block, Prompt

CLAUDE = "anthropic/claude-sonnet-5-5"
GPT = "openai/gpt-6.1-sol"
MINUTE = 60


def block(name, tokens=1000, marker=None, kind="text", role="user", section="messages"):
    return Block(section, f"messages[{name}]", role, kind, b"", name, tokens * 4, marker)


def run(count, markers, **fields):
    """Blocks of 1,000 tokens, numbered from 1, with a lifetime for each marked one."""
    return [block(str(at), marker=markers.get(at), **fields) for at in range(1, count + 1)]


class Cache:
    def __init__(self, model):
        self.rules = rules_for(model)
        self.simulator = Simulator()

    def __call__(self, blocks, at=0, ready=None, implicit=None, model="m", **parameters):
        prompt = Prompt("any", model, parameters, blocks, implicit)
        usage = self.simulator.bill(prompt, self.rules, at, ready)
        assert usage.cache_write == sum(usage.writes_by_ttl.values())
        return usage.cache_read, usage.writes_by_ttl, usage.uncached


@pytest.fixture
def claude():
    return Cache(CLAUDE)


@pytest.fixture
def gpt():
    return Cache(GPT)


def test_nothing_is_cached_without_a_marker(claude, gpt):
    for cache in (claude, claude, gpt, gpt):
        assert cache(run(3, {})) == (0, {}, 3000)


def test_only_tokens_past_the_hit_are_written(claude):
    assert claude(run(3, {2: ""})) == (0, {"5m": 2000}, 1000)
    assert claude(run(5, {5: ""})) == (2000, {"5m": 3000}, 0)


def test_entries_exist_only_where_they_were_written(claude):
    claude(run(5, {5: ""}))
    assert claude([*run(4, {}), block("other", marker="")]) == (0, {"5m": 5000}, 0)


@pytest.mark.parametrize(("marker", "read"), [(34, 15_000), (35, 0)])
def test_a_marker_looks_back_twenty_positions(claude, marker, read):
    claude(run(15, {15: ""}))
    assert claude(run(marker, {marker: ""}))[0] == read


def test_a_run_of_calls_or_results_is_one_position(claude):
    claude(run(1, {1: ""}))
    calls = [block(f"call {at}", kind="tool_call") for at in range(30)]
    results = [block(f"result {at}", kind="tool_result") for at in range(30)]
    assert claude([*run(1, {}), *calls, *results, block("end", marker="")])[0] == 1000


@pytest.mark.parametrize(("model", "least"), [(CLAUDE, 512), (GPT, 1024)])
def test_a_prefix_below_the_minimum_is_not_cached(model, least):
    cache = Cache(model)
    assert cache([block("short", least - 1, "")]) == (0, {}, least - 1)
    assert cache([block("enough", least, "")])[2] == 0


def test_a_lifetime_counts_from_the_start_of_the_last_read(claude):
    prompt = run(1, {1: ""})
    claude(prompt, at=0, ready=200)
    assert [claude(prompt, at)[0] for at in (299, 598, 898)] == [1000, 1000, 0]


def test_simultaneous_cold_requests_all_pay_and_the_first_to_finish_counts(claude):
    prompt = run(1, {1: ""})
    assert claude(prompt, at=0, ready=50) == claude(prompt, at=1, ready=5) == (0, {"5m": 1000}, 0)
    assert claude(prompt, at=6)[0] == 1000


def test_anthropic_bills_mixed_lifetimes_in_three_spans(claude):
    claude(run(1, {1: "1h"}))
    assert claude(run(7, {1: "1h", 3: "1h", 6: "5m"})) == (1000, {"1h": 2000, "5m": 3000}, 1000)
    assert claude(run(7, {1: "1h", 3: "1h", 6: "5m"}), 30 * MINUTE) == (3000, {"5m": 3000}, 1000)


def test_reading_a_five_minute_entry_renews_only_five_minutes(claude):
    claude(run(1, {1: "5m"}))
    assert claude(run(1, {1: "1h"}), MINUTE)[0] == 1000
    assert claude(run(1, {1: "1h"}), 7 * MINUTE)[0] == 0


def test_a_five_minute_hit_is_not_credited_before_an_hour_marker_that_misses(claude):
    claude(run(2, {2: "5m"}))
    assert claude(run(5, {2: "1h", 5: "1h"})) == (0, {"1h": 5000}, 0)
    assert claude(run(2, {2: "1h"}), 30 * MINUTE)[0] == 2000


@pytest.mark.parametrize(
    ("change", "read"),
    [
        ({"model": "other"}, 0),
        ({"speed": "fast"}, 0),
        ({"tool_choice": {"type": "none"}}, 1000),
        ({"thinking": {"type": "adaptive"}}, 1000),
        ({"output_config": {"effort": "low"}}, 1000),
        ({"output_config": {"effort": "high"}}, 2000),
    ],
)
def test_what_an_anthropic_parameter_loses(claude, change, read):
    prompt = [block("system", marker="", section="system"), block("user", marker="")]
    claude(prompt)
    assert claude(prompt, **change)[0] == read


@pytest.mark.parametrize(
    ("model", "read"), [(CLAUDE, 15_000), ("anthropic/claude-haiku-4-5", 5000)]
)
def test_older_models_drop_reasoning_when_the_user_speaks(model, read):
    cache = Cache(model)
    step = [
        block("task", 5000, ""),
        block("thought", 5000, kind="reasoning", role="assistant"),
        block("result", 5000, "", kind="tool_result"),
    ]
    cache(step)
    assert cache([*step, block("more", marker="")])[0] == read


@pytest.mark.parametrize(
    ("held", "asked", "billed"),
    [
        ({}, {2: "12h", 5: "30m"}, (0, {"30m": 3000, "12h": 2000}, 0)),
        ({}, {2: "30m", 5: "12h"}, (0, {"12h": 5000}, 0)),
        ({2: "30m"}, {2: "30m", 5: "12h"}, (0, {"12h": 5000}, 0)),
        ({2: "12h"}, {2: "12h", 5: "30m"}, (2000, {"30m": 3000}, 0)),
        ({2: "30m"}, {2: "12h"}, (0, {"12h": 2000}, 3000)),
    ],
)
def test_openai_bills_each_token_at_the_longest_lifetime_that_covers_it(gpt, held, asked, billed):
    gpt(run(2, held))
    assert gpt(run(5, asked)) == billed


@pytest.mark.parametrize(("minutes", "read"), [(739, 2000), (741, 0)])
def test_a_thirty_minute_read_does_not_restart_twelve_hours(gpt, minutes, read):
    gpt(run(2, {2: "12h"}))
    gpt(run(2, {2: "30m"}), 710 * MINUTE)
    assert gpt(run(2, {2: "30m"}), minutes * MINUTE)[0] == read


def test_explicit_mode_looks_only_at_markers_and_writes_the_latest_four(gpt):
    gpt(run(7, dict.fromkeys(range(2, 8), "")))
    assert gpt(run(8, {8: ""}))[0] == 0
    assert gpt(run(3, {3: ""}))[0] == 0
    assert gpt(run(4, {4: ""}))[0] == 4000


@pytest.mark.parametrize(("held", "read"), [(3, 3000), (4, 0), (11, 11_000)])
def test_openai_looks_at_the_first_two_and_the_latest_fifty_markers(gpt, held, read):
    gpt(run(held, {held: ""}))
    assert gpt(run(60, dict.fromkeys(range(2, 61), "")))[0] == read


@pytest.mark.parametrize(("messages", "read"), [(22, 2000), (23, 0)])
def test_implicit_mode_finds_twenty_earlier_message_ends(gpt, messages, read):
    assert gpt(run(2, {}), implicit="") == (0, {"30m": 2000}, 0)
    assert gpt(run(messages, {}), implicit="")[0] == read


def test_adding_to_a_message_hides_its_old_end(gpt):
    first = replace(block("first", 2000), path="input[0].content[0]")
    gpt([first], implicit="")
    assert gpt([first, replace(block("more"), path="input[0].content[1]")], implicit="")[0] == 0


@pytest.mark.parametrize("change", [{"prompt_cache_key": "b"}, {"reasoning": {"effort": "low"}}])
def test_an_openai_parameter_loses_everything(gpt, change):
    prompt = [block("system", 2000, "", section="system")]
    gpt(prompt)
    assert gpt(prompt, **change)[0] == 0


def test_older_openai_models_round_down_to_128_and_charge_no_write():
    cache = Cache("openai/gpt-4o")
    assert cache(run(2, {})) == (0, {}, 2000)
    assert cache(run(3, {})) == (1920, {}, 1080)
    assert cache(run(1, {}))[0] == 0
    assert cache(run(3, {}), 31 * MINUTE)[0] == 0


def test_deepseek_learns_a_common_prefix_at_the_second_request():
    cache = Cache("deepseek/deepseek-v4-pro")
    assert [cache([block("A"), block(tail)])[0] for tail in "BCD"] == [0, 0, 1000]


@pytest.mark.parametrize(("model", "read"), [("vllm/m", 1216), ("llamacpp/m", 1279)])
def test_a_local_server_computes_the_last_token_again(model, read):
    cache = Cache(model)
    cache([block("A", 1280)])
    assert cache([block("A", 1280)], at=1e6)[0] == read


def test_forgetting_makes_the_cache_cold(claude):
    claude(run(1, {1: ""}))
    claude.simulator.forget()
    assert claude(run(1, {1: ""}))[0] == 0
