"""A refused session and an overloaded server, as a person at a terminal meets them."""

import shutil

import pytest

from tests.support.agents import CLAUDE, call
from tests.support.tmux import terminal
from warmline.lab.script import Answer, Fault

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")


def test_recover_goes_on_and_a_headless_run_counts_down(bench):
    bench.settings(f'model = "{CLAUDE}"\nbase_url = "{bench.lab.url}"')
    steps = [call("read", path="app.py"), Answer("Back at work.")]
    bench.lab.script = lambda each: Fault(400) if b"value_30" in each.body else steps.pop(0)
    with terminal(bench.workspace, columns=200) as pane:
        pane.start("Look at the app")
        pane.see("use /recover")
        pane.idle()
        pane.type("/recover")
        text = pane.see("Back at work.")
        assert "Going on without the latest tool results" in text
        pane.idle()
        pane.press("C-d")

        bench.lab.script = [Fault(529, "Overloaded", {"retry-after": "3"}), Answer("Through.")]
        pane.start("run", "Again")
        pane.see("Try 2 in 2s: HTTP 529: Overloaded")
        assert "Try 2" not in pane.see("Through.")
