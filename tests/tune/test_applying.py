import json
import shutil
import subprocess
from pathlib import Path

import pytest

from warmline.errors import WarmlineError
from warmline.profiler.tune.editing import History, plan
from warmline.profiler.tune.settings import PEER_SETTINGS, parse_change, spelled

LONG = ("--set", "promptCacheTtl=1h")
ORIGINAL = '{\n    "env": {"ANTHROPIC_API_KEY": "secret"},\n    "model": "opus"\n}\n'


@pytest.fixture
def settings(home):
    path = home / ".claude/settings.json"
    path.parent.mkdir()
    path.write_text(ORIGINAL)
    return path


def test_without_apply_it_only_shows_the_diff(tune, settings):
    assert '+    "promptCacheTtl": "1h"' in tune(*LONG).stdout
    assert settings.read_text() == ORIGINAL


@pytest.mark.parametrize(
    ("answer", "said"),
    [("n\n", "Nothing was changed"), ("\n", "Nothing was changed"), ("", "Add --yes")],
)
def test_nothing_is_written_without_a_yes(tune, settings, answer, said):
    result = tune("--apply", *LONG, answer=answer)
    assert said in (str(result.exception) if result.exit_code else result.stdout)
    assert settings.read_text() == ORIGINAL
    assert "nothing to undo" in str(tune("--undo").exception)


def test_apply_asks_and_undo_restores_the_bytes(tune, settings, home):
    result = tune("--apply", *LONG, answer="y\n")
    assert "Apply this?" in result.stderr
    assert json.loads(settings.read_text()) == json.loads(ORIGINAL) | {"promptCacheTtl": "1h"}
    assert "secret" not in result.output + (home / "warmline/tune.json").read_text()
    assert "already set" in tune("--apply", *LONG).stdout
    tune("--undo", answer="n\n")
    assert "promptCacheTtl" in settings.read_text()
    assert '-    "promptCacheTtl": "1h"' in tune("--undo", answer="y\n").stdout
    assert settings.read_text() == ORIGINAL


def test_undo_keeps_what_changed_since(report, settings):
    report("--apply", "--yes", *LONG)
    settings.write_text(settings.read_text().replace("opus", "sonnet"))
    assert report("--undo", "--yes")["written"]
    assert settings.read_text() == ORIGINAL.replace("opus", "sonnet")


def test_undo_leaves_a_value_that_the_user_has_changed(tune, report, settings):
    report("--apply", "--yes", *LONG)
    settings.write_text('{"promptCacheTtl": "5m"}')
    assert "no longer 1h" in tune("--undo").stderr
    assert settings.read_text() == '{"promptCacheTtl": "5m"}'


def test_each_undo_goes_back_one_apply(report, settings):
    report("--apply", "--yes", *LONG)
    first = settings.read_text()
    report("--apply", "--yes", "--set", "promptCacheTtl=5m", "--set", "subagentPromptCacheTtl=1h")
    for expected in (first, ORIGINAL):
        report("--undo", "--yes")
        assert settings.read_text() == expected


def test_every_setting_makes_its_file_and_undo_removes_it(report, home):
    changes = [f"{each.name}={spelled([*each.values.values()][1])}" for each in PEER_SETTINGS]
    report("--apply", "--yes", *(f"--set={each}" for each in [*changes, "roles.worker.ttl=1h"]))
    assert (home / "warmline/config.toml").read_text() == '[roles.worker]\nttl = "1h"\n'
    assert (home / ".omp/agent/config.yml").read_text() == (
        "compaction:\n  dropUseless: false\n  supersedeReads: false\n"
        "providers:\n  cacheRetention: long\n"
    )
    script = '. ~/.bashrc; echo "$PI_CACHE_RETENTION $CLAUDE_CODE_PROMPT_CACHE_TTL"'
    assert subprocess.check_output(["sh", "-c", script], text=True) == "long 1h\n"
    report("--undo", "--yes")
    assert [path.name for path in home.rglob("*") if path.is_file()] == ["tune.json"]


def test_a_link_and_the_file_s_mode_are_kept(report, settings, home):
    real = settings.rename(home / "dotfile.json")
    real.chmod(0o640)
    settings.symlink_to(real)
    report("--apply", "--yes", *LONG)
    assert settings.is_symlink()
    assert "promptCacheTtl" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


def test_the_agent_s_own_folder_variable_is_honoured(report, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "work"))
    report("--apply", "--yes", *LONG)
    assert (home / "work/settings.json").exists()


def test_one_bad_file_stops_every_change(tune, settings, home):
    settings.write_text("{oops")
    result = tune("--apply", "--yes", "--set", "PI_CACHE_RETENTION=long", *LONG)
    assert "settings.json is not valid" in str(result.exception)
    assert not (home / ".bashrc").exists()


def test_a_file_that_changes_during_the_question_is_not_overwritten(settings, home):
    draft, steps = plan([parse_change("promptCacheTtl=1h")], {"HOME": str(home)})
    settings.write_text("{}")
    with pytest.raises(WarmlineError, match="has just changed"):
        History(home).apply(draft, steps)
    assert settings.read_text() == "{}"


def test_what_would_override_a_change_is_named(tune, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_PROMPT_CACHE_TTL", "5m")
    monkeypatch.setenv("FORCE_PROMPT_CACHING_5M", "1")
    Path(".claude").mkdir()
    Path(".claude/settings.local.json").write_text('{"promptCacheTtl": "5m"}')
    warnings = tune(*LONG).stderr
    for name in ("CLAUDE_CODE_PROMPT_CACHE_TTL", "FORCE_PROMPT_CACHING_5M", "settings.local.json"):
        assert name in warnings


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--set", "ttl=1h"], "no setting 'ttl'"),
        (["--set", "promptCacheTtl=2h"], "one of 5m, 1h"),
        (["--set", "PI_CACHE_RETENTION=long; ls"], "one of short, long"),
        ([*LONG, "--set", "promptCacheTtl=5m"], "two values"),
        ([*LONG, "."], "no paths"),
        (["--undo", "--apply"], "goes only with"),
    ],
)
def test_bad_usage_is_explained(tune, arguments, complaint):
    error = tune(*arguments).exception
    assert error.exit_code == 2
    assert complaint in str(error)


def test_the_first_format_of_the_record_opens_and_a_newer_is_refused(tune, report, home):
    (home / "warmline").mkdir()
    shutil.copy(
        Path(__file__).parents[1] / "fixtures/tune/format-1.json", home / "warmline/tune.json"
    )
    Path("settings.json").write_text('{"promptCacheTtl": "1h"}')
    report("--undo", "--yes")
    assert Path("settings.json").read_text() == '{"promptCacheTtl": "5m"}'
    (home / "warmline/tune.json").write_text('{"format": 2}')
    assert "newer Warmline" in str(tune("--undo").exception)


def test_a_mistyped_role_and_a_lifetime_not_on_sale_are_pointed_out(tune, monkeypatch):
    monkeypatch.setenv("WARMLINE_MODEL", "anthropic/claude-sonnet-4-6")
    assert tune("--set", "roles.headless.ttl=1h").stderr == ""
    warnings = tune("--set", "roles.headles.ttl=12h").stderr
    assert "a new role" in warnings
    assert "sells only 5m and 1h" in warnings
