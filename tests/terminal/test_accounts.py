"""The first run and /model, for someone who has no key in the environment."""

import os
import shutil

import pytest

from tests.support.agents import KEY
from tests.support.gateway import stored_state
from tests.support.tmux import terminal
from warmline.config.places import Home
from warmline.lab.script import Answer
from warmline.transport.credentials.store import SecretStore

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")


def test_a_pasted_key_is_stored_unseen_and_a_word_finds_a_model(bench, monkeypatch):
    for provider in ("ANTHROPIC", "OPENAI", "OPENROUTER"):
        monkeypatch.delenv(f"{provider}_API_KEY")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", bench.lab.url)
    monkeypatch.setenv("OPENAI_BASE_URL", bench.lab.base_url("chat"))
    bench.lab.script = [Answer("Hello there.")]
    with terminal(bench.workspace) as pane:
        pane.start("say hello")
        pane.answer("Whose model?", 1)
        pane.see("anthropic/claude-sonnet-5-5")
        pane.press("Enter")
        pane.see("Paste the API key for anthropic")
        pane.type("sk-ant-oat01-a-plans-token")
        pane.see("holds a subscription's token")
        pane.paste(f"{KEY}\n")
        pane.see("*" * len(KEY))
        pane.press("Enter")
        pane.see("Hello there.")
        pane.idle()
        pane.type("/model opus")
        pane.see("The model is anthropic/claude-opus-5-5")
        pane.type("/model gpt")
        pane.see("Paste the API key for openai")
        pane.press("Escape")
        shown = pane.see("No API key for openai")
    assert SecretStore(Home.find(), os.environ).readable() == {"anthropic": KEY}
    assert KEY not in shown + stored_state() + Home.find().settings_file.read_text()


def test_the_first_run_asks_for_a_clouds_address(bench):
    bench.lab.script = [Answer("Hello there.")]
    with terminal(bench.workspace) as pane:
        pane.start("say hello")
        pane.answer("Whose model?", 9)
        pane.answer("Which provider?", 6)
        pane.see("foundry/claude-sonnet-5-5")
        pane.press("Enter")
        pane.see("https://RESOURCE.services.ai.azure.com/anthropic")
        pane.press("C-u")
        pane.type(f"{bench.lab.url}/anthropic")
        pane.see("Paste the API key for foundry")
        pane.type(KEY)
        pane.see("Hello there.")
    assert f'base_url = "{bench.lab.url}/anthropic"' in Home.find().settings_file.read_text()
