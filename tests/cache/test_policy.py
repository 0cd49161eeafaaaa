import math
import random

import msgspec
import pytest
from msgspec.structs import replace

from warmline.cache.handoff import cold_return_prices, should_hand_off
from warmline.cache.lifetime import choose_ttl
from warmline.cache.policy import Situation, decide
from warmline.cache.prices import Rates
from warmline.cache.rules import rules_for
from warmline.cache.waits import Wait, WaitHistory

RULES = rules_for("anthropic/claude-sonnet-5-5")
NO_HISTORY = WaitHistory()


def rates(read=0.1):
    return Rates(2e-6, 10e-6, read * 2e-6, 2.5e-6, {"5m": 2.5e-6, "1h": 4e-6})


def situation(**changes):
    usual = Situation(kind="tool", tokens=380_000, rules=RULES, rates=rates(), can_ping=True, cap=2)
    return replace(usual, **changes)


def history(kind, *lengths, tokens=380_000, **fields):
    return WaitHistory().adding(Wait(kind, each, tokens=tokens, **fields) for each in lengths)


def play(now, seconds=math.inf):
    """What the policy does in a wait, and whether the cache is warm at its end."""
    actions = []
    while (decision := decide(now)).action != "nothing" and now.waited + decision.at < seconds:
        actions.append(decision.action)
        now = replace(now, waited=now.waited + decision.at)
        if decision.action == "checkpoint":
            now = replace(now, checkpoint="written")
        else:
            price = now.tokens * now.rates.read if now.rates else 0
            now = replace(now, pings=now.pings + 1, spent=now.spent + price)
    return actions, seconds - now.waited < now.rules.seconds(now.ttl)


@pytest.mark.parametrize("read", [0.1, 0.05])
@pytest.mark.parametrize("past", [NO_HISTORY, history("tool", *[2, 9, 40] * 300)])
@pytest.mark.parametrize(("minutes", "pings"), [(1, 0), (6, 1), (20, 4)])
def test_a_running_command_keeps_its_cache(read, past, minutes, pings):
    played = play(situation(rates=rates(read), history=past), minutes * 60)
    assert played == (["keepalive"] * pings, True)


@pytest.mark.parametrize("kind", ["tool", "job", "subagent", "reply"])
@pytest.mark.parametrize(("read", "pings"), [(0.25, 4), (0.1, 11), (0.05, 24), (0, 60)])
def test_a_certain_wait_is_kept_alive_up_to_break_even(kind, read, pings):
    assert len(play(situation(kind=kind, rates=rates(read)))[0]) == pings


@pytest.mark.parametrize(("kind", "pings"), [("user", 1), ("approval", 3), ("tool", 3)])
def test_a_wait_that_may_never_end_gets_a_few_pings(kind, pings):
    assert play(situation(kind=kind, watched=False))[0] == ["keepalive"] * pings


def test_a_cache_that_would_be_folded_gets_fewer_pings():
    whole = situation(kind="approval")
    assert len(play(replace(whole, tokens_folded=100_000))[0]) < len(play(whole)[0])


def test_the_cap_is_never_passed():
    assert len(play(situation(cap=0.2))[0]) == 2
    assert "cap" in decide(situation(cap=0)).reason


def test_an_unpriced_model_is_bounded_by_count():
    assert len(play(situation(rates=None, cap=0.01))[0]) == 11


def test_a_three_second_lifetime_leaves_a_second_for_latency():
    short = situation(rules=replace(RULES, ttl_seconds=3), tokens=2_000)
    assert decide(short).at == 2
    assert play(short, 8.5) == (["keepalive"] * 4, True)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"rules": rules_for("llamacpp/any")}, "does not expire"),
        ({"tokens": 100}, "too short"),
        ({"rates": Rates(1, 5, 1, 1)}, "as much as writing"),
        ({"can_ping": False}, "off"),
        ({"waited": 4000, "since_touch": 4000, "checkpoint": "allowed"}, "expired"),
        ({"waited": 299, "since_touch": 299}, "expired"),
    ],
)
def test_nothing_is_sent_where_it_buys_nothing(changes, reason):
    decision = decide(situation(**changes))
    assert decision.action == "nothing"
    assert reason in decision.reason


def test_recorded_waits_outweigh_the_prior():
    assert play(situation(history=history("tool", *[3 * 3600] * 50)))[0] == []
    lunch = situation(kind="user", history=history("user", *[1800] * 50))
    assert play(lunch, 1800) == (["keepalive"] * 6, True)
    gone = history("user", *[math.inf] * 50, returned=False)
    assert play(situation(kind="user", history=gone))[0] == []


def test_a_role_that_folds_is_content_with_the_shorter_lifetime():
    lunches = history("user", *[1500] * 6, *[5] * 94, added=15_000)
    assert choose_ttl(lunches, RULES, rates(), False) == "1h"
    assert choose_ttl(lunches, RULES, rates(), False, folds=True) == "5m"


def test_returns_that_rewrote_the_history_do_not_count():
    rewritten = history("user", *[400] * 50, reused=0.02)
    assert play(situation(kind="user", history=rewritten))[0] == []


def test_waits_at_this_size_of_context_count_most():
    past = history("user", *[400] * 30).adding([Wait("user", math.inf, False, 20_000)] * 900)
    assert decide(situation(kind="user", history=past)).action == "keepalive"
    assert decide(situation(kind="user", history=past, tokens=20_000)).action == "nothing"


def test_a_running_command_is_kept_whole_before_any_checkpoint():
    build = situation(checkpoint="allowed", tokens_after=8_000)
    assert play(build, 20 * 60) == (["keepalive"] * 4, True)
    assert play(build, 90 * 60) == (["keepalive"] * 11 + ["checkpoint"], False)


def test_sessions_that_were_closed_at_once_do_not_count_against_pings():
    closed = history("user", *[5] * 200, returned=False)
    assert play(situation(kind="user", history=closed)) == play(situation(kind="user"))


def test_a_large_context_gets_one_checkpoint_and_a_small_one_none():
    idle = situation(kind="user", checkpoint="allowed", tokens_after=8_000)
    assert play(idle)[0].count("checkpoint") == 1
    assert play(replace(idle, can_ping=False))[0] == ["checkpoint"]
    assert "checkpoint" not in play(replace(idle, tokens=30_000))[0]


def test_every_wait_ends_within_its_limits():
    generator = random.Random(1)
    for _ in range(200):
        kind = generator.choice(["tool", "user"])
        now = situation(
            kind=kind,
            tokens=generator.randrange(1, 900_000),
            rates=rates(generator.choice([0.025, 0.1, 0.5])),
            cap=generator.choice([0, 0.1, 2]),
            checkpoint=generator.choice(["off", "allowed"]),
            tokens_after=8_000,
            history=history(kind, *(2 ** generator.uniform(0, 15) for _ in range(30))),
        )
        actions, _ = play(now)
        spent = actions.count("keepalive") * now.tokens * now.rates.read
        assert spent <= min(now.cap, now.rates.miss(now.tokens)) + 1e-9
        assert actions.count("checkpoint") <= (now.checkpoint == "allowed")


def test_only_a_large_context_is_handed_off_while_warm():
    assert should_hand_off(380_000, 18_000, rates())
    assert not should_hand_off(60_000, 18_000, rates())
    assert not should_hand_off(380_000, 350_000, rates())


def test_a_cold_return_has_two_prices():
    assert cold_return_prices(400_000, 10_000, rates(), "1h") == pytest.approx((1.6, 0.04))


def test_a_history_is_small_and_survives_json():
    generator = random.Random(2)
    past = history("user", math.inf, -1, returned=False)
    for _ in range(30):
        past = past.adding(Wait("tool", 2 ** generator.uniform(-3, 25)) for _ in range(3_000))
    stored = msgspec.json.encode(past)
    assert len(stored) < 4_000
    assert past.count < 54_000
    assert msgspec.json.decode(stored, type=WaitHistory) == past


def test_without_evidence_only_a_route_with_no_keepalive_takes_the_long_lifetime():
    formless = replace(RULES, keepalive=False)
    assert choose_ttl(NO_HISTORY, RULES, None, True) == "5m"
    assert choose_ttl(NO_HISTORY, RULES, None, False) == "5m"
    assert choose_ttl(NO_HISTORY, formless, None, True) == "1h"
    assert choose_ttl(NO_HISTORY, formless, None, False) == "5m"
    assert choose_ttl(NO_HISTORY, rules_for("deepseek/any"), None, True) is None


def test_the_lifetime_follows_the_waits():
    sizes = {"tokens": 100_000, "added": 5_000}
    quick = history("tool", *[10] * 100, **sizes)
    some_builds = history("tool", *[10] * 90, *[400] * 10, **sizes)
    many_long_builds = history("tool", *[10] * 50, *[2400] * 50, **sizes)
    assert choose_ttl(quick, replace(RULES, keepalive=False), rates(), True) == "5m"
    assert choose_ttl(some_builds, RULES, rates(), True) == "5m"
    assert choose_ttl(some_builds, RULES, rates(), False) == "1h"
    assert choose_ttl(many_long_builds, RULES, None, True) == "1h"
