"""What the terminal asks before a fold, and says after it."""

import shutil

import pytest

from tests.support.agents import CLAUDE, call
from tests.support.tmux import terminal
from warmline.lab.script import Answer
from warmline.terminal.ledger import format_ledger
from warmline.terminal.reports import cache_report


async def test_undoing_an_earlier_run_s_fold_is_reported_as_a_fold(bench):
    await bench.turn("Look.", [call("shell", command=f"seq {n}000 {n}400") for n in range(1, 9)])
    async with bench.agent(continue_latest=True) as agent:
        assert await agent.fold()
    async with bench.agent(continue_latest=True) as agent:
        await agent.unfold()
        for report in (cache_report(agent), format_ledger(agent.statement())):
            assert "Break (fold): the folded steps are back" in report


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_a_dear_fold_states_its_price_and_asks(bench):
    for name in range(8):
        (bench.workspace / f"f{name}").write_text("".join(f"{name}.{n}\n" for n in range(900)))
    bench.lab.script = [*(call("read", path=f"f{name}") for name in range(8)), Answer("All read.")]
    bench.settings(
        f'model = "{CLAUDE}"\nbase_url = "{bench.lab.url}"\n'
        f'[models."{CLAUDE}"]\nprices = {{ input = 50, output = 50, cache_read = 5 }}'
    )
    with terminal(bench.workspace) as pane:
        pane.start("Read them")
        pane.see("All read.")
        pane.idle()
        pane.type("/fold")
        pane.answer("Folding breaks the warm cache", 2)
        assert "Folded" not in pane.idle()
        pane.type("/fold")
        pane.answer("Folding breaks the warm cache", 1)
        assert pane.see("Folded").count("Folded") == 1
