"""The proxy's verdicts against a real KV cache. Run with -s to see their counts."""

from itertools import pairwise

import httpx2
import pytest

from tests.support.llama import llama_server
from warmline.profiler.calls import REPAIRS
from warmline.profiler.proxy import Recording

pytestmark = [pytest.mark.live, pytest.mark.timeout(1200)]


def notes(topic):
    return " ".join(f"The {topic} crate number {n} is stored in the back room." for n in range(12))


def tool(name):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    function = {"name": name, "description": f"Use this to {name} a file.", "parameters": schema}
    return {"type": "function", "function": function}


def body(*, date="2026-12-25", tools=("read", "edit"), fourth="red", turns=5):
    messages = [{"role": "system", "content": f"Today is {date}. Answer briefly."}]
    for topic in ("blue", "green", "black", fourth, "white", "brown")[:turns]:
        messages += [
            {"role": "user", "content": notes(topic)},
            {"role": "assistant", "content": "Noted."},
        ]
    options = {"max_tokens": 4, "stream": True, "stream_options": {"include_usage": True}}
    return {
        "model": "smollm2",
        "tools": list(map(tool, tools)),
        "messages": messages[:-1],
    } | options


# Each request differs from the one before it in one way.
STEPS = {
    "cold": (body(), "cold_start"),
    "append": (body(turns=6), None),
    "edit 60% in": (body(turns=6, fourth="pink"), "history_edit"),
    "date at the top": (body(turns=6, fourth="pink", date="2026-12-26"), "system_text"),
    "tools reordered": (
        body(turns=6, fourth="pink", date="2026-12-26", tools=("edit", "read")),
        "tool_order",
    ),
}


def test_verdicts_agree_with_the_servers_cached_tokens():
    with llama_server("135M") as upstream, Recording(upstream, provider="llamacpp") as proxy:
        for request, _ in STEPS.values():
            url = f"{proxy.url}/v1/chat/completions"
            httpx2.post(url, json=request, timeout=600, trust_env=False).raise_for_status()
        calls = dict(zip(STEPS, proxy.calls(), strict=True))
    for name, call in calls.items():
        usage, verdict = call.usage, call.verdict
        print(
            f"{name}: {verdict.kind}, {usage.prompt} tokens, predicted {verdict.predicted_read}, "
            f"cached {usage.cache_read}, first token {call.first_token:.2f} s"
        )
    for name, call in calls.items():
        assert call.verdict.kind == STEPS[name][1]
        # Tokens are estimated from bytes, and this template puts the tools after the system text.
        assert call.verdict.predicted_read == pytest.approx(
            call.usage.cache_read, abs=0.1 * call.usage.prompt
        )
    assert calls["append"].usage.cache_read >= calls["cold"].usage.prompt
    edit = calls["edit 60% in"]
    assert edit.verdict.broke.position == pytest.approx(0.6, abs=0.07)
    assert edit.usage.cache_read / edit.usage.prompt == pytest.approx(
        edit.verdict.broke.position, abs=0.05
    )


def test_a_mended_date_keeps_the_servers_cache():
    counts = {}
    with llama_server("135M") as upstream:
        for run, repairs in {"unmended": (), "mended": REPAIRS}.items():
            with Recording(upstream, provider="llamacpp", repairs=repairs) as proxy:
                for turns, day in ((2, 25), (3, 26), (4, 26)):
                    request = body(date=f"2026-12-{day}", turns=turns)
                    url = f"{proxy.url}/v1/chat/completions"
                    httpx2.post(url, json=request, timeout=600, trust_env=False).raise_for_status()
                counts[run] = [(call.usage.prompt, call.usage.cache_read) for call in proxy.calls()]
    print(f"Prompt and cached tokens of each request: {counts}")
    assert counts["unmended"][1][1] < 20
    for (prompt, _), (_, cached) in pairwise(counts["mended"]):
        assert cached >= prompt
