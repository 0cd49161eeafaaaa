import pytest

from benchmarks import cliff


@pytest.mark.parametrize("minutes", [6, 20])
async def test_the_keeper_spares_a_large_context_the_rewrite_that_follows_without_it(minutes):
    cost_on, fate_on = await cliff.run("keeper on", minutes)
    cost_off, fate_off = await cliff.run("keeper off", minutes)
    assert (fate_on, fate_off) == ("kept", "rewrite")
    assert cost_on < 0.65 * cost_off
