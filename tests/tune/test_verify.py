"""Every setting, in the real client. Warmline's own needs nothing installed."""

import json

import pytest
from msgspec.structs import replace

from tests.support.peers import INSTALLED
from warmline.lab import verify as lab
from warmline.lab.peers.driver import Setup, driver_named
from warmline.profiler.tune.settings import PEER_SETTINGS, setting_named, spelled


def needs(agent):
    if not INSTALLED.has(driver_named(agent)):
        pytest.skip(f"{agent} is not installed: run `make peers`")


def test_a_verified_change_is_applied(report, home):
    found = report("--set", "roles.worker.ttl=1h", "--verify", "--apply", "--yes")
    [proof] = found["verification"]
    assert (proof["with_setting"], proof["in_control"]) == ({"worker": "1h"}, {"worker": "5m"})
    assert proof["verified"]
    assert (home / "warmline/config.toml").exists()


def test_a_setting_that_the_client_ignores_fails_and_is_not_applied(tune, home, monkeypatch):
    monkeypatch.setattr(lab, "file_of", lambda *_: lab.Path("/elsewhere.toml"))
    result = tune("--set", "roles.headless.ttl=1h", "--verify", "--apply", "--yes", "--json")
    [proof] = json.loads(result.stdout)["verification"]
    assert proof["with_setting"] == proof["in_control"] == {"headless": "5m"}
    assert (proof["verified"], result.exception.exit_code) == (False, 1)
    assert not (home / "warmline/config.toml").exists()


def test_a_missing_client_says_how_to_install_it(tune):
    error = tune("--set", "PI_CACHE_RETENTION=long", "--verify").exception
    assert "warmline lab install pi" in str(error)


@pytest.mark.peers
@pytest.mark.timeout(600)
@pytest.mark.parametrize("setting", PEER_SETTINGS, ids=lambda setting: setting.name)
def test_each_setting_changes_its_own_role_and_no_other(report, setting):
    needs(setting.agent)
    usual, other = setting.values
    change = f"{setting.name}={spelled(setting.values[other])}"
    [proof] = report("--set", change, "--verify", "--peers-dir", INSTALLED.folder)["verification"]
    assert (proof["verified"], proof["control"]) == (True, "unset")
    assert set(proof["in_control"].values()) == {usual}
    for role, seen in proof["with_setting"].items():
        assert seen == (other if setting.role in (role, "all") else usual)


@pytest.mark.peers
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("in_file", "variables"),
    [
        ({"promptCacheTtl": "1h"}, {"CLAUDE_CODE_PROMPT_CACHE_TTL": "5m"}),
        ({"promptCacheTtl": "1h"}, {"FORCE_PROMPT_CACHING_5M": "1"}),
        ({"env": {"CLAUDE_CODE_PROMPT_CACHE_TTL": "5m"}}, {"CLAUDE_CODE_PROMPT_CACHE_TTL": "1h"}),
        (
            {"promptCacheTtl": "5m", "subagentPromptCacheTtl": "5m"},
            {"ENABLE_PROMPT_CACHING_1H": "1"},
        ),
    ],
)
def test_claude_code_obeys_its_settings_in_the_order_that_tune_assumes(
    in_file, variables, tmp_path
):
    needs("claude-code")
    driver = driver_named("claude-code")
    rivals = Setup(environment=variables, files={".claude/settings.json": json.dumps(in_file)})
    driver = replace(driver, usual=driver.usual | rivals)
    seen = lab.observe(driver, setting_named("promptCacheTtl"), tmp_path, INSTALLED)
    assert seen == {"main": "5m", "subagent": "5m"}
