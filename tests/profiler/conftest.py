import pytest
from click.testing import CliRunner

from warmline.cli import warmline
from warmline.errors import WarmlineError


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in this process, and returns its exit code and what it said."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            done = CliRunner().invoke(warmline, list(map(str, arguments)), catch_exceptions=False)
        except WarmlineError as error:
            return error.exit_code, str(error)
        return done.exit_code, done.output

    return run
