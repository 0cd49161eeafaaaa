from itertools import accumulate

import pytest

from tests.support.transcripts import SONNET, iso, millis, prompt, reply, write
from warmline.cache.rules import rules_for
from warmline.config.settings import Settings
from warmline.profiler.audit.pricing import Pricing
from warmline.profiler.audit.rows import Filter
from warmline.profiler.transcripts.calls import BilledCall, Thread
from warmline.profiler.transcripts.formats import Transcript
from warmline.profiler.tune.advice import advise
from warmline.wire.usage import Usage

HEAD, GROWTH = 100_000, 1000
SLOW, QUICK = [1200] * 4, [30] * 4


def steps(waits):
    """Time, tokens read and tokens written."""
    yield 0, 0, HEAD
    for number, at in enumerate(accumulate(waits)):
        yield at, HEAD + number * GROWTH, GROWTH


@pytest.fixture
def claude(home):
    def sessions(count, waits, name="s", **fields):
        for session in (f"{name}{number}" for number in range(count)):
            records = []
            for at, read, written in steps(waits):
                ids = {"sessionId": session, "isSidechain": "agentId" in fields}
                records.append(prompt(at, **ids, agentId=fields.get("agentId")))
                records.append(reply(f"{session}-{at}", at, read, written, **ids, **fields))
            write(home / f".claude/projects/app/{session}.jsonl", records)

    return sessions


def advice_for(agent, role, waits, models=(f"anthropic/{SONNET}",), roles=None):
    calls = [
        BilledCall(
            f"{model}{number}-{at}",
            millis(at) / 1000,
            Thread(agent, "", f"s{number}", role),
            model,
            Usage(cache_write=written, cache_read=read),
            awaited="tool",
            ttl="5m",
        )
        for model in models
        for number in range(10)
        for at, read, written in steps(waits)
    ]
    settings = Settings(roles={"subagent": {}, "headless": roles or {}})
    return advise([Transcript(None, calls)], Filter(), Pricing(), settings, {})


def test_each_role_gets_its_own_lifetime(claude, report):
    claude(8, SLOW)
    claude(8, QUICK, "sub", ttl="1h", agentId="a1")
    found = report()
    assert found["changes"] == ["promptCacheTtl=1h", "subagentPromptCacheTtl=5m"]
    assert (found["basis"], found["written"]) == ("simulated", False)
    # At $3 a million, every prompt is written at 1.25x; or each token once at 2x, and read at 0.1x.
    assert found["roles"][0]["costs"] == pytest.approx(
        {"5m": 8 * 510_000 * 3.75e-6, "1h": 8 * (104_000 * 6e-6 + 406_000 * 0.3e-6)}
    )


def test_the_screen_never_calls_an_estimate_a_saving(claude, tune):
    claude(8, SLOW)
    screen = tune().stdout
    assert "Change from 5m to 1h: promptCacheTtl=1h" in screen
    assert "simulated" in screen
    assert "sav" not in " ".join(screen.split()).replace("not a saving", "")


def test_an_applied_change_is_not_recommended_again(claude, report):
    claude(8, SLOW)
    assert report("--apply", "--yes")["written"]
    again = report()
    assert (again["changes"], again["roles"][0]["verdict"]) == ([], "cheapest")


@pytest.mark.parametrize(
    ("slow", "quick", "verdict"), [(0, 8, "cheapest"), (7, 0, "too_few"), (2, 8, "too_close")]
)
def test_no_change_without_clear_evidence(claude, report, slow, quick, verdict):
    claude(slow, SLOW)
    claude(quick, QUICK, "quick")
    found = report()
    assert (found["roles"][0]["verdict"], found["changes"]) == (verdict, [])


def test_the_setting_that_the_client_obeys_is_the_one_changed(claude, report, home, monkeypatch):
    claude(8, SLOW)
    monkeypatch.setenv("CLAUDE_CODE_PROMPT_CACHE_TTL", "5m")
    assert report()["changes"] == ["CLAUDE_CODE_PROMPT_CACHE_TTL=1h"]
    (home / ".claude/settings.json").write_text('{"env": {"CLAUDE_CODE_PROMPT_CACHE_TTL": "5m"}}')
    assert report()["changes"] == ["env.CLAUDE_CODE_PROMPT_CACHE_TTL=1h"]


def test_an_unpriced_model_is_counted_in_input_tokens(claude, report):
    claude(8, SLOW, model="claude-opus-99")
    [role] = report()["roles"]
    assert (role["unit"], role["verdict"]) == ("input_tokens", "change")
    assert role["costs"]["5m"] == pytest.approx(8 * 510_000 * 1.25)


def test_filters_choose_the_waits(claude, report, tune):
    claude(8, SLOW, "slow")
    claude(30, QUICK, "quick")
    assert report("--session", "slow")["changes"] == ["promptCacheTtl=1h"]
    assert "No call matches" in str(tune("--agent", "codex").exception)


@pytest.mark.parametrize(
    ("agent", "waits", "verdict", "setting"),
    [
        ("claude-code", [400, 30], "change", "promptCacheTtl=1h"),
        ("pi", [400, 30], "depends_on_keepalive", None),
        ("omp", [400, 30], "depends_on_keepalive", None),
        ("pi", [3000] * 4, "change", "PI_CACHE_RETENTION=long"),
        ("omp", [3000] * 4, "change", "providers.cacheRetention=long"),
        ("opencode", SLOW, "no_setting", None),
    ],
)
def test_a_keep_alive_counts_only_for_an_agent_that_has_one(agent, waits, verdict, setting):
    [advice] = advice_for(agent, "main", waits)
    assert (advice.verdict, advice.setting) == (verdict, setting)


def test_warmline_needs_the_long_lifetime_only_without_its_keeper():
    [kept] = advice_for("warmline", "headless", [400, 30])
    [unkept] = advice_for("warmline", "headless", [400, 30], roles={"keepalive": "off"})
    assert (kept.verdict, unkept.setting) == ("cheapest", "roles.headless.ttl=1h")


def test_a_role_is_not_given_a_lifetime_that_one_of_its_models_refuses():
    models = (f"anthropic/{SONNET}", "openai/gpt-5.6")
    assert "1h" not in rules_for(models[1]).lifetimes
    advice = advice_for("warmline", "headless", [3000] * 4, models, {"keepalive": "off"})
    assert [each.verdict for each in advice] == ["no_setting", "no_setting"]


def test_a_model_with_one_lifetime_leaves_nothing_to_choose():
    [advice] = advice_for("pi", "main", SLOW, ["deepseek/deepseek-flash"])
    assert (advice.verdict, advice.costs) == ("no_choice", {})


def test_what_omp_s_pruning_rewrote_is_shown_but_not_acted_on(home, report):
    def message(at, **fields):
        return {"type": "message", "timestamp": iso(at), "message": fields}

    def step(at, read, written):
        usage = {"cacheRead": read, "cacheWrite": written}
        return message(at, role="assistant", model=SONNET, usage=usage)

    pruned = message(1, role="toolResult", prunedAt=millis(5))
    entries = [step(0, 0, 9000), pruned, step(2, 9000, 5000), step(9, 9000, 4000)]
    chained = [each | {"id": f"e{n + 1}", "parentId": f"e{n}"} for n, each in enumerate(entries)]
    write(home / ".omp/agent/sessions/app/1.jsonl", [{"type": "session", "id": "s"}, *chained])
    found = report()
    assert found["pruning"] == {"events": 1, "tokens": 4000, "dollars": pytest.approx(0.0138)}
    assert found["changes"] == []


def export(path, waits, models=(SONNET,), **cells):
    rows = [
        {"timestamp": iso(at), "model": model, "session": f"{model}{number}", "output": 1}
        | {"uncached": 0, "cache_read": 0, "cache_write": read + written}
        | cells
        for model in models
        for number in range(8)
        for at, read, written in steps(waits)
    ]
    return str(write(path, rows))


def test_telemetry_s_agents_get_the_subagents_setting(tmp_path, report):
    path = export(tmp_path / "a.jsonl", SLOW, agent="claude-code", role="agent:builtin:Explore")
    assert report(path)["changes"] == ["subagentPromptCacheTtl=1h"]


def test_a_role_that_is_listed_twice_names_its_models(tmp_path, tune):
    screen = tune(export(tmp_path / "a.jsonl", SLOW, (SONNET, "gpt-5"))).stdout
    assert f"On anthropic/{SONNET}\n  5m" in screen
    assert "On openai/gpt-5\n  Nothing to choose" in screen


def test_rows_without_sessions_are_not_blamed_on_the_filters(tmp_path, tune):
    assert "name no session" in str(tune(export(tmp_path / "a.jsonl", SLOW, session="")).exception)
