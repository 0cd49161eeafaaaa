import json

import pytest
from click.testing import CliRunner

from warmline.cli import warmline


@pytest.fixture(autouse=True)
def home(scratch_home, monkeypatch):
    """These tests write settings, so no variable may lead to the developer's own."""
    for name in (
        *("ZDOTDIR", "PI_CONFIG_DIR", "PI_CODING_AGENT_DIR", "OMP_CODING_AGENT_DIR"),
        *("PI_AGENT_DIR", "DSH_HOME", "PI_CACHE_RETENTION", "FORCE_PROMPT_CACHING_5M"),
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SHELL", "/bin/bash")
    (scratch_home / "project").mkdir()
    monkeypatch.chdir(scratch_home / "project")
    return scratch_home


@pytest.fixture
def tune():
    def run(*arguments, answer=None):
        return CliRunner().invoke(warmline, ["tune", *map(str, arguments)], input=answer)

    return run


@pytest.fixture
def report(tune):
    def run(*arguments):
        result = tune("--json", *arguments)
        assert result.exit_code == 0, (result.stderr, result.exception)
        return json.loads(result.stdout)

    return run
