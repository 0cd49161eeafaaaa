import base64

import pytest

from tests.support.agents import CLAUDE, MODELS, Bench, breaks, call, extends
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer, Fault, ScriptedCall
from warmline.session.events import Break
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Text

every_model = pytest.mark.parametrize("model", MODELS)
OVERFLOW = Fault(400, "prompt is too long")
SUMMARY = Answer("## Goal\nRead them all.\n## Constraints\n> never delete anything")
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)


def is_summary(exchange):
    return b"write a checkpoint" in exchange.prompt.blocks[-1].content


async def read_many(bench, model, names):
    steps = [Answer("", [ScriptedCall("read", {"path": name})], f"about {name}") for name in names]
    steps.append(Answer("done"))
    bench.lab.script = lambda exchange: SUMMARY if is_summary(exchange) else steps.pop(0)
    async with bench.agent(model, mode="plan", effort="low") as agent:
        return agent.result(await agent.turn(Text("Read them all, and never delete anything.")))


def make_files(bench, count):
    for number in range(count):
        (bench.workspace / f"f{number}").write_text(f"some line of file {number}\n" * 400)
    return [f"f{number}" for number in range(count)]


@every_model
async def test_compaction_comes_late_reads_the_cache_and_restates_the_state(bench, model):
    bench.settings(f'[models."{model}"]\ncontext_window = 16000')
    result = await read_many(bench, model, [*make_files(bench, 7), "f0"])
    exchanges = bench.lab.exchanges
    [at] = [index for index, exchange in enumerate(exchanges) if is_summary(exchange)]
    before, summary, after = exchanges[at - 1 : at + 2]
    assert before.usage.prompt > 10_000
    assert extends(before, summary)
    assert (summary.usage.cache_read, summary.usage.cache_write) == (before.usage.prompt, 0)
    assert breaks(exchanges) == [at + 1]
    assert after.usage.prompt < before.usage.prompt / 2
    assert after.usage.cache_read > 1024, "the head is kept"
    for kept in (b"Read them all, and never", b"plan mode.", b"Today is", b"## Goal"):
        assert kept in after.body
    assert b"line of file 0" not in after.body
    assert b"line of file 0" in exchanges[-1].body, "a file no longer visible is sent in full"
    assert (b"about f" in after.body) == (model != CLAUDE), "bound reasoning is stripped"
    [loss] = result.ledger.losses
    assert (loss.source, loss.kind) == ("declared", "compaction")


@every_model
async def test_an_overflow_from_a_window_we_did_not_know_compacts(bench, model):
    with LabProvider([], overrides={model: {"context_window": 9000}}) as lab:
        small = Bench(lab, bench.workspace, bench.clock)
        result = await read_many(small, model, make_files(bench, 8))
    assert result.text == "done"
    assert not any(exchange.rejection for exchange in lab.exchanges)
    assert {each.kind for each in small.shown(Break)} == {"compaction"}


async def test_when_the_summary_overflows_too_only_the_early_turns_are_summarised(bench):
    reads = [call("read", path=name) for name in make_files(bench, 6)]
    await bench.turn("never delete anything", [*reads, OVERFLOW, OVERFLOW, SUMMARY])
    assert b"line of file 0" not in bench.last.body
    assert b"line of file 3" in bench.last.body


async def test_a_message_that_can_never_fit_does_not_poison_the_session(bench):
    with pytest.raises(ProviderError, match="1 unanswered message left the history"):
        await bench.turn("enormous", [OVERFLOW])
    await bench.turn("small", continue_latest=True)
    assert b"enormous" not in bench.last.body
    assert b"Today is" in bench.last.body


@every_model
async def test_an_image_is_sent_and_one_that_the_provider_refuses_is_withdrawn(bench, model):
    (bench.workspace / "a.png").write_bytes(PNG)
    await bench.turn(
        "look", [call("read", path="a.png"), Fault(400, "Could not process image")], model
    )
    assert [base64.b64encode(PNG) in each.body for each in bench.lab.exchanges] == [
        False,
        True,
        False,
    ]


async def test_too_many_images_is_a_declared_break(bench):
    bench.settings(f'[models."{CLAUDE}"]\nmax_images = 2')
    (bench.workspace / "a.png").write_bytes(PNG)
    await read_many(bench, CLAUDE, ["a.png"] * 3)
    assert bench.last.body.count(base64.b64encode(PNG)) == 1
    assert "images" in bench.shown(Break)[0].reason


async def test_an_appended_effort_survives_compaction(bench):
    await bench.turn("never delete anything", effort="low")
    await bench.turn("two", effort="max", continue_latest=True)
    await bench.turn("three", continue_latest=True)
    await bench.turn("four", [OVERFLOW, SUMMARY], continue_latest=True)
    assert bench.last.json["output_config"] == {"effort": "low"}
    assert bench.last.json["messages"][-1]["output_config"] == {"effort": "max"}


async def test_recall_finds_what_the_summary_left_out(bench):
    recall = call("use", name="recall", arguments={"query": "value_42"})
    steps = [call("read", path="app.py"), call("glob", pattern="*"), call("glob", pattern="*.py")]
    await bench.turn("never delete anything", [*steps, OVERFLOW, SUMMARY, recall])
    assert b"value_42 = 42" not in bench.lab.exchanges[-2].body
    assert "value_42 = 42" in bench.added_last()


@pytest.mark.parametrize("summary", [Fault(400, "no"), call("glob", pattern="*")])
async def test_without_a_summary_the_history_stays_while_it_fits(bench, summary):
    bench.settings(f'[models."{CLAUDE}"]\ncontext_window = 16000')
    steps = [*(call("read", path=name) for name in make_files(bench, 6)), Answer("done")]
    bench.lab.script = lambda exchange: summary if is_summary(exchange) else steps.pop(0)
    async with bench.agent() as agent:
        assert await agent.turn(Text("task")) == "done"
    assert any(map(is_summary, bench.lab.exchanges))
    assert b"line of file 0" in bench.last.body


async def test_a_huge_message_does_not_cost_the_history(bench):
    await bench.turn("task", [call("read", path="app.py")])
    with pytest.raises(ProviderError, match="send less"):
        await bench.turn("huge " * 50_000, [OVERFLOW], continue_latest=True)
    await bench.turn("small", continue_latest=True)
    assert b"value_30" in bench.last.body
