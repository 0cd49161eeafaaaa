import random

import pytest
from msgspec.structs import replace

from warmline.cache.lifetime import choose_ttl
from warmline.cache.policy import Situation
from warmline.cache.waits import WaitHistory
from warmline.profiler.replay.billing import bill
from warmline.profiler.replay.compare import fit, reference_model, replay
from warmline.profiler.replay.reading import read_streams
from warmline.profiler.replay.strategies import Keeper
from warmline.profiler.replay.streams import Step, Stream

RULES, RATES = reference_model(0.1)
PLAIN = Situation(kind="user", tokens=0, rules=RULES, rates=RATES, can_ping=True)


def stream(*gaps, trace=0, tokens=100_000, growth=1_000, then="tool"):
    steps = [Step(0, tokens, 0, then)]
    for gap in gaps:
        last = steps[-1]
        steps.append(Step(last.at + gap, last.tokens + growth, last.tokens, then))
    return Stream(tuple(steps), trace)


def causes(outcome):
    return {cause: round(cost) for cause, cost in outcome.causes.items() if cost}


def test_a_wait_past_the_lifetime_is_billed_by_cause():
    outcomes = replay([stream(600)], RULES, RATES)
    assert causes(outcomes["5m"]) == {"cold_start": 125_000, "new": 1_250, "expired": 125_000}
    assert causes(outcomes["1h"]) == {"cold_start": 200_000, "new": 2_000, "read": 10_000}
    kept = {"cold_start": 125_000, "new": 1_250, "read": 10_000}
    assert causes(outcomes["foresight"]) == kept | {"keepalive": 20_000}
    assert causes(outcomes["pings_3"]) == kept | {"keepalive": 20_000 + 3 * 10_100}
    assert causes(outcomes["lossless"]) == causes(outcomes["pings_3"])
    assert [outcomes[name].made_dearer for name in ("5m", "1h", "pings_11")] == [0, 0, 1]


def test_an_edit_is_not_blamed_on_the_wait():
    edited = Stream((Step(0, 50_000, 0, "user"), Step(900, 52_000, 10_000, "user")), 0)
    assert causes(replay([edited], RULES, RATES)["5m"]) == {
        "cold_start": 62_500,
        "new": 2_500,
        "history_edit": 50_000,
        "expired": 12_500,
    }


def test_a_checkpoint_is_charged_even_if_nobody_comes_back():
    outcome = replay([stream(then="user", tokens=400_000)], RULES, RATES)["checkpoint"]
    assert (outcome.checkpoints, outcome.handoffs) == (1, 0)
    assert causes(outcome)["checkpoint"] == 40_000 + 15_000


@pytest.mark.parametrize(("gap", "restart", "read"), [(9_000, 38_000, 0), (10, 23_000, 15_000)])
def test_after_a_handoff_the_context_stays_short(gap, restart, read):
    outcome = replay([stream(gap, 10, then="user", tokens=400_000)], RULES, RATES)["checkpoint"]
    assert outcome.handoffs == 1
    assert outcome.causes["restart"] == restart * 1.25
    assert outcome.causes["read"] == pytest.approx((read + 38_000) * 0.1)


def test_a_handoff_does_not_swallow_large_new_input():
    outcome = replay([stream(10, tokens=400_000, growth=90_000)], RULES, RATES)["checkpoint"]
    assert outcome.causes["restart"] == (3_000 + 90_000) * 1.25


def test_the_cap_applies_in_the_unit_of_the_rates():
    assert replay([stream()], RULES, RATES, cap=25_000)["lossless"].pings == 2


def test_a_stream_is_fitted_on_other_folds_of_its_role_only():
    streams = [stream(*[10] * trace, trace=trace) for trace in (1, 6, 2)]
    streams.append(replace(stream(10, trace=3), role="worker"))
    assert [setting.history.count for setting in fit(streams, PLAIN)] == [3, 3, 2 + 7, 0]


def test_the_keeper_does_not_see_how_a_wait_will_end():
    short, endless = stream(1_000).waits[0], stream().waits[0]
    start = replace(PLAIN, kind="tool", tokens=100_000, checkpoint="allowed")
    sent = list(Keeper().touches(start, short))
    assert len(sent) == 3
    assert list(Keeper().touches(start, endless))[:3] == sent


def test_foresight_bounds_every_lossless_use_of_the_short_cache():
    generator = random.Random(3)
    for _ in range(20):
        waits = stream(*(2 ** generator.uniform(2, 13) for _ in range(15)))
        outcomes = replay([waits], RULES, RATES)
        others = [outcomes[name].cost for name in ("5m", "pings_3", "pings_11")]
        assert outcomes["foresight"].cost <= min(*others, bill(waits, Keeper(), PLAIN).cost)


@pytest.fixture(scope="module")
def public_streams(public_data):
    return read_streams(public_data / "traces", pytest.fail)


@pytest.mark.parametrize(
    ("read", "published", "lossless"),
    [
        (0.1, {"1h": -11.0, "pings_3": -11.0, "pings_11": -3.1, "foresight": -19.5}, -11.5),
        (0.05, {"1h": -15.8, "pings_4": -22.0, "pings_11": -20.2, "foresight": -31.4}, -22),
    ],
)
def test_savings_on_the_public_traces(public_streams, read, published, lossless):
    main = [each for each in public_streams if not each.subagent]
    outcomes = replay(main, *reference_model(read))
    changes = {name: 100 * outcome.change for name, outcome in outcomes.items()}
    assert {name: changes[name] for name in published} == pytest.approx(published, abs=0.5)
    assert changes["lossless"] <= lossless
    assert changes["checkpoint"] <= -45
    assert outcomes["checkpoint"].handoffs <= 0.015 * sum(len(each.steps) for each in main)


@pytest.mark.parametrize("read", [0.1, 0.05])
def test_a_new_user_does_no_worse_than_three_keep_alives(public_streams, read):
    # Sessions of one split never teach each other, so nothing is learned.
    alone = [replace(each, trace=0) for each in public_streams if not each.subagent]
    outcomes = replay(alone, *reference_model(read))
    assert outcomes["lossless"].cost <= outcomes["pings_3"].cost


def test_another_agents_transcripts_keep_their_tokens(public_data):
    streams = read_streams(public_data / "transcripts/pi", pytest.fail)
    assert sum(step.tokens for each in streams for step in each.steps) == 103_909_434
    assert {"tool", "user"} <= {step.then for each in streams for step in each.steps}


def test_the_public_subagents_keep_the_short_lifetime(public_streams):
    waits = (wait for each in public_streams if each.subagent for wait in each.waits)
    history = WaitHistory().adding(waits)
    assert choose_ttl(history, replace(RULES, keepalive=False), RATES, True) == "5m"
