"""What /cache and /cost say of folds."""

from tests.support.agents import call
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
