"""A cloud route under the fleet, the proxy and the audit."""

import json

import pytest

from tests.support.agents import WARMLINE, call
from tests.support.fleets import Fleet, task
from tests.support.gateway import set_variables, stored_state

VERTEX = "vertex/claude-opus-5-5"
BEDROCK = "bedrock/us.anthropic.claude-sonnet-5-5"


def test_a_fleet_runs_the_key_command_and_stores_no_secret(bench, monkeypatch):
    bench.lab._key = "hush-hush-token-0123"
    set_variables(monkeypatch, ANTHROPIC_VERTEX_PROJECT_ID="p", CLOUD_ML_REGION="global")
    fleet = Fleet(bench)
    fleet.settings(
        'key_command = ["echo", "hush-hush-token-0123"]\nheaders = { X-Key = "hush-hush-header" }'
    )
    fleet.write(task("one", accept="env"))
    done = fleet.run("--json", model=VERTEX)
    assert done.returncode == 0, done.stderr
    assert {each.headers["x-key"] for each in fleet.exchanges} == {"hush-hush-header"}
    assert "hush-hush" not in stored_state() + done.stdout + done.stderr


def test_a_capture_holds_no_signature_token_or_header_value(gateway, monkeypatch, tmp_path):
    bench, capture = gateway.bench, tmp_path / "capture.jsonl"
    bench.settings('headers = { X-Route = "hush-hush-header", Api-Key-2 = "hush-hush-2" }')
    set_variables(
        monkeypatch,
        AWS_REGION="us-east-1",
        AWS_ACCESS_KEY_ID="hush-hush-id",
        AWS_SECRET_ACCESS_KEY="hush-hush-secret",
        AWS_SESSION_TOKEN="hush-hush-token",
    )
    bench.lab.script = lambda _: call("glob", pattern="*")
    client = f'{WARMLINE} run go --max-steps 2 -m {BEDROCK} --base-url "$ANTHROPIC_BASE_URL"'
    proxy = [WARMLINE, "proxy", "--upstream", gateway.url, "--port", "0", "--capture", str(capture)]
    done = bench.execute([*proxy, "--", "sh", "-c", client])
    assert gateway.last.headers["x-amz-security-token"] == "hush-hush-token", done.stderr
    assert "claude-sonnet-5-5" in capture.read_text()
    assert "hush-hush" not in capture.read_text() + done.stdout + done.stderr


async def test_the_audit_prices_a_regional_session(gateway, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "dummy")
    await gateway.turn(BEDROCK)
    report = json.loads(gateway.bench.execute([WARMLINE, "audit", "--json"]).stdout)
    usage = gateway.bench.last.usage
    # With no keep-alive on this route, the session buys the hour, at twice the input price.
    by_hand = 1.1 * (2 * usage.uncached + 4 * usage.cache_write + 10 * usage.output) / 1e6
    assert report["dollars"] == pytest.approx(by_hand)
