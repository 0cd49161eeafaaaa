import subprocess

import pytest

from tests.support.agents import KEY, Bench
from warmline.clock import SystemClock
from warmline.lab.clock import ManualClock
from warmline.lab.provider import LabProvider


def make_repository(folder):
    folder.mkdir(parents=True)
    (folder / "AGENTS.md").write_text("Use tabs.\n")
    (folder / "app.py").write_text("".join(f"value_{n} = {n}\n" for n in range(60)))
    for arguments in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)
    return folder


def _bench(tmp_path, monkeypatch, clock):
    for provider in ("ANTHROPIC", "OPENAI", "DEEPSEEK", "OPENROUTER", "GEMINI", "NEURALWATT"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)
    with LabProvider([], clock=clock, key=KEY) as lab:
        yield Bench(lab, make_repository(tmp_path / "repo"), clock)
    assert [exchange.rejection for exchange in lab.exchanges if exchange.rejection] == []


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Every test that uses it also checks that the provider rejected nothing."""
    yield from _bench(tmp_path, monkeypatch, SystemClock())


@pytest.fixture
def timed_bench(tmp_path, monkeypatch):
    yield from _bench(tmp_path, monkeypatch, ManualClock())
