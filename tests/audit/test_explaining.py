import pytest
from pytest import approx

from tests.support.transcripts import (
    START,
    Corpus,
    audit,
    counts,
    iso,
    kinds,
    prompt,
    reply,
    write,
)
from warmline.cache.price_list import tariff_for
from warmline.cache.rules import rules_for

# Sonnet 4.6, in dollars a token.
INPUT, READ, WRITE, LONG_WRITE, OUTPUT = 3e-6, 0.3e-6, 3.75e-6, 6e-6, 15e-6


def test_every_planted_cause_is_found_and_every_token_counted(tmp_path):
    corpus = Corpus(tmp_path)
    for day in range(25):
        corpus.add_session(130, day=day)
    report = audit(tmp_path)
    assert report["totals"] == {"uncached": 0, **corpus.totals}
    assert {kind: loss["events"] for kind, loss in report["causes"].items()} == corpus.events
    for kind in ("expired", "model", "unexplained"):
        assert report["causes"][kind]["tokens"] == corpus.tokens[kind]
    assert sum(report["cost"].values()) == approx(report["dollars"])
    for lines in report["by"].values():
        assert sum(line["wasted"] for line in lines) == approx(report["wasted"])


def test_one_session_priced_by_hand(tmp_path):
    records = [
        reply("a", 0, 0, 20_000),
        reply("b", 10, 20_000, 40_000),
        reply("c", 20, 60_000, 1000, tool="Agent"),
        reply("d", 620, 0, 62_000, uncached=7),
    ]
    report = audit(write(tmp_path / "s.jsonl", records))
    assert {name: amount for name, amount in report["cost"].items() if amount} == approx(
        {
            "first_writes": 20_000 * WRITE,
            "head_reads": 40_000 * READ,
            "history_reads": 40_000 * READ,
            "new_content": 42_000 * WRITE + 7 * INPUT,
            "expired": 61_000 * WRITE,
            "output": 40 * OUTPUT,
        }
    )
    loss = {"events": 1, "tokens": 61_000, "dollars": approx(61_000 * (WRITE - READ))}
    assert report["wasted"] == loss["dollars"]
    assert report["writes"] == {"growth": 62_000, "rewrite": 61_000}
    assert (
        report["rewrites_by_gap"]["5-15 min"] == report["rewrites_by_awaited"]["subagent"] == loss
    )
    ordinary = (80_000 * READ + 41_000 * WRITE + 20 * OUTPUT) / 2
    turns = (62_000 * WRITE + 7 * INPUT + 10 * OUTPUT) / ordinary
    assert report["large_rereads"]["ordinary_turns"] == approx(turns)
    assert report["dearest"][0]["evidence"] == "idle 10m00s, past a lifetime of 5m00s"
    assert report["dearest"][0]["basis"] == "inferred"


@pytest.mark.parametrize(("gap", "kind"), [(1800, "unexplained"), (3700, "expired")])
def test_a_lifetime_is_carried_past_a_call_that_wrote_nothing(tmp_path, gap, kind):
    records = [
        reply("a", 0, 0, 20_000, ttl="1h"),
        reply("b", 1, 20_000, 0),
        reply("c", gap, 5000, 15_100, ttl="1h"),
    ]
    assert kinds(write(tmp_path / "s.jsonl", records))[2] == kind


def test_only_long_writes_that_a_long_wait_read_are_used(tmp_path):
    records = [
        reply("a", 0, 0, 20_000, ttl="1h"),
        reply("b", 10, 20_000, 1000, ttl="1h"),
        prompt(1000),
        reply("c", 1000, 21_000, 3000, ttl="1h"),
        reply("d", 1010, 24_000, 500, ttl="1h"),
    ]
    report = audit(write(tmp_path / "s.jsonl", records))
    unused = {"tokens": 3500, "dollars": 3500 * (LONG_WRITE - WRITE)}
    assert report["unused_long_writes"] == approx(unused)
    assert report["dollars"] == approx(24_500 * LONG_WRITE + 65_000 * READ + 40 * OUTPUT)


def test_a_history_sent_without_markers_is_waste_at_the_input_price(tmp_path):
    records = [reply(str(n), n, 0, 0, uncached=20_000 + n) for n in range(2)]
    report = audit(write(tmp_path / "s.jsonl", records))
    assert report["causes"]["no_marker"]["dollars"] == approx(20_000 * (INPUT - READ))
    assert report["uncached_share"] == 1


def table(path, *rows):
    first = {"timestamp": iso(0), "model": "claude-sonnet-4-6", "output": 0, "cache_read": 0}
    return write(path / "usage.jsonl", [first | row for row in rows])


def test_a_long_prompt_is_priced_in_the_tier_of_its_date(tmp_path):
    """Sonnet 4.6 cost double past 200k tokens until March 2026."""
    rows = [{"timestamp": f"2026-{month}-01", "prompt": 300_000} for month in ("03", "06")]
    report = audit(table(tmp_path, *rows))
    assert [line["dollars"] for line in report["by"]["day"]] == approx([1.8, 0.9])


def test_a_price_that_depends_on_the_hour_follows_it(tmp_path):
    model, hours = "deepseek/deepseek-chat", range(0, 86_400, 1800)
    rows = [{"timestamp": iso(at), "model": model, "prompt": 1000} for at in hours]
    rates = [tariff_for(model, rules_for(model), START + at).rates(0).input for at in hours]
    assert len(set(rates)) > 1
    assert audit(table(tmp_path, *rows))["dollars"] == approx(1000 * sum(rates))


def test_fast_mode_is_priced_apart(tmp_path):
    def cost(speed):
        message = {"usage": counts(0, 1000) | {"speed": speed}}
        record = reply("a", 200 * 86_400, 0, 0, model="claude-opus-5-5", message=message)
        return audit(write(tmp_path / f"{speed}.jsonl", [record]))["dollars"]

    assert cost("fast") == approx(2 * cost("standard"))


def test_an_unknown_model_is_unpriced_until_the_user_prices_it(tmp_path, scratch_home):
    path = table(tmp_path, {"model": "house-7b", "prompt": 1_000_000})
    report = audit(path)
    assert (report["dollars"], report["wasted"], report["dollars_are"]) == (None, None, "unpriced")
    settings = '[models."house-7b"]\nprices = { input = 2, output = 4 }\n'
    (scratch_home / "warmline/config.toml").write_text(settings)
    assert audit(path)["dollars"] == approx(2)


def test_missing_cache_counts_are_unknown_and_not_misses(tmp_path):
    row = {"session": "s", "prompt": 50_000, "cache_read": None}
    report = audit(table(tmp_path, row, row | {"timestamp": iso(5)}))
    assert report["causes"] == {}
    assert "Cache use is unknown" in " ".join(report["caveats"])


def test_a_stated_bill_and_energy_are_shown_as_stated_and_never_guessed(tmp_path):
    assert audit(table(tmp_path, {"prompt": 1000}))["joules"] is None
    stated = {"prompt": 1000, "dollars": 0.5, "joules": 90}
    report = audit(table(tmp_path, stated, stated | {"model": "house-7b"}))
    assert (report["dollars"], report["dollars_are"], report["joules"]) == (
        approx(1),
        "billed",
        180,
    )
