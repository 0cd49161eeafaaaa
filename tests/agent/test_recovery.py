"""A refusal that names its cause is answered at once. For any other there is `--recover`."""

import base64
import os
from pathlib import Path

import pytest

from tests.support.agents import CHAT, CLAUDE, GPT, MODELS, WARMLINE, breaks, call
from tests.support.rich_conversation import PIXEL
from warmline.lab.script import Answer, Fault, ScriptedCall
from warmline.session.events import Break
from warmline.session.live import Notice
from warmline.tools.base import Action, ToolOutcome, tool_spec
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Text

IMAGE = PIXEL.data.encode()


def refusing(objects, message="no", status=400, steps=()):
    """A server that refuses each request that `objects` is true of, or that holds those bytes."""
    steps = list(steps)

    def answer(exchange):
        if objects(exchange) if callable(objects) else objects in exchange.body:
            return Fault(status, message)
        return steps.pop(0) if steps else Answer("done")

    return answer


async def work(bench, *prompt, model=CLAUDE, recover=False, **choices):
    async with bench.agent(model, **choices) as agent:
        if recover:
            agent.allow_recovery()
        await agent.turn(*map(Text, prompt))
        return agent.last_words


def accepted(bench):
    return [exchange for exchange in bench.lab.exchanges if exchange.status == 200]


def the_log():
    [log] = Path(os.environ["WARMLINE_HOME"]).glob("projects/*/sessions/*.jsonl")
    return log


def user_follows_tool(exchange):
    return "tool user" in " ".join(message["role"] for message in exchange.json["messages"])


@pytest.mark.parametrize(
    ("model", "objects", "status", "message"),
    [
        (CHAT, IMAGE, 400, "unknown variant `image_url`, expected `text`"),
        (CHAT, IMAGE, 404, "No endpoints found that support image input"),
        (CHAT, IMAGE, 400, "messages[4].content must be a string"),
        (CHAT, user_follows_tool, 400, "Unexpected role 'user' after role 'tool'"),
        (CHAT, b'"stream_options"', 400, "Unrecognized request argument supplied: stream_options"),
        (CHAT, b'"reasoning_content"', 400, "property 'reasoning_content' is unsupported"),
        (CHAT, b'"arguments":{"type":"object"', 400, "should be non-empty for OBJECT type"),
        ("chat/claude-opus-5-5", b"cache_control", 400, "cache_control: Extra inputs"),
        (CLAUDE, lambda each: "anthropic-beta" in each.headers, 400, "invalid beta flag"),
        (CLAUDE, b":128000", 400, "max_tokens: 128000 > 64000, which is the maximum"),
        (CLAUDE, b'"display"', 400, "thinking.adaptive.display: Extra inputs are not permitted"),
        (CLAUDE, b'"signature"', 400, "Invalid `signature` in `thinking` block"),
        ("anthropic/claude-opus-5-5", b'"role":"system"', 400, 'Unexpected role "system"'),
        (GPT, b'"summary":"auto"', 400, "You must be verified to generate reasoning summaries"),
        (GPT, b"sealed-", 400, "The encrypted content for item rs_1 could not be verified"),
    ],
)
async def test_a_refusal_that_names_its_cause_is_met_once(bench, model, objects, status, message):
    (bench.workspace / "dot.gif").write_bytes(base64.b64decode(PIXEL.data))
    step = Answer("", [ScriptedCall("read", {"path": "dot.gif"})], "hm")
    bench.lab.script = refusing(objects, message, status, [step])
    assert await work(bench, "task", model=model, kind="interactive") == "done"
    assert await work(bench, "more", model=model, continue_latest=True) == "done"
    assert len(bench.lab.exchanges) - len(accepted(bench)) == 1
    assert [each.declared for each in bench.shown(Break)] == [True]
    assert breaks(accepted(bench)[-2:]) == []


async def test_without_betas_an_appended_effort_moves_to_the_top(bench):
    await bench.turn("task", [Answer("ok", reasoning="bound")], effort="low")
    await bench.turn("more", effort="max", continue_latest=True)
    bench.lab.script = refusing(lambda each: "anthropic-beta" in each.headers, "invalid beta flag")
    assert await work(bench, "again", continue_latest=True) == "done"
    assert bench.last.json["output_config"] == {"effort": "max"}


class Screenshot:
    spec = tool_spec("screenshot", "Fails, and shows why.", required=0)

    def prepare(self, arguments, context):
        async def run():
            return ToolOutcome("No such button.", is_error=True, images=(PIXEL,))

        return Action("screenshot", "read", "", run, vouched=True)


async def test_the_image_of_a_failed_call_follows_the_result(bench):
    await bench.turn("task", [call("screenshot")], tools=[Screenshot()])
    result, image = bench.last.json["messages"][2]["content"][:2]
    assert (result["is_error"], image["type"], bench.last.status) == (True, "image", 200)


async def test_a_session_that_an_earlier_release_logged_with_an_illegal_name_goes_on(bench):
    await bench.turn("task", [call("x" * 64)])
    the_log().write_bytes(the_log().read_bytes().replace(b'"x' + b"x" * 63, b'"' + b"x" * 230))
    bench.lab.script = lambda _: Answer("done")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("WARMLINE_STRICT_CACHE")
        assert await work(bench, "more", continue_latest=True) == "done"
    assert "a tool's name must match" in bench.lab.exchanges.pop(-2).rejection


@pytest.mark.parametrize(
    ("model", "poison", "outcome", "kept"),
    [
        (GPT, b"sealed-", "without the model's earlier reasoning", IMAGE),
        (CHAT, IMAGE, "without images", b"value_30"),
        (CHAT, user_follows_tool, "only the API's basic features", IMAGE),
        (CLAUDE, b"cache_control", "no cache markers", b"value_30"),
        (CLAUDE, b"value_30", "without the latest tool results", b"second prompt"),
        (GPT, b"second prompt", "without all that followed", b"first prompt"),
        (CHAT, b"early words", "from a record of your messages", b"first prompt"),
        (CLAUDE, b"first prompt", "without the history", b"plan mode"),
    ],
)
async def test_recovery_loses_no_more_than_it_must(bench, model, poison, outcome, kept):
    (bench.workspace / "dot.gif").write_bytes(base64.b64decode(PIXEL.data))
    reads = [ScriptedCall("read", {"path": path}) for path in ("app.py", "dot.gif")]
    steps = [Answer("early words", reads, "hm"), Fault(401)]
    with pytest.raises(ProviderError):
        await bench.turn("first prompt", steps, model, mode="plan")
    bench.lab.script = refusing(poison)
    with pytest.raises(ProviderError, match="--recover"):
        await work(bench, "second prompt", model=model, continue_latest=True)
    assert await work(bench, "third", model=model, continue_latest=True, recover=True) == "done"
    assert outcome in bench.shown(Notice)[-1].text
    assert kept in bench.last.body
    assert b"third" in bench.last.body
    sent = len(bench.lab.exchanges)
    assert await work(bench, "fourth", model=model, continue_latest=True) == "done"
    assert breaks(bench.lab.exchanges[sent - 1 :]) == []


@pytest.mark.parametrize("model", MODELS)
async def test_a_refusal_of_everything_costs_the_session_nothing(bench, model):
    await bench.turn("task", [Answer("ok", reasoning="hm")], model)
    bench.lab.script = refusing(b"", "your account is suspended")
    with pytest.raises(ProviderError, match="session is unchanged"):
        await work(bench, "more", model=model, continue_latest=True, recover=True)
    await bench.turn("again", model=model, continue_latest=True)
    assert breaks(accepted(bench)) == bench.shown(Break) == []


@pytest.mark.parametrize("status", [400, 403, 500])
def test_the_command_that_the_error_names_gets_the_session_going(bench, status):
    bench.settings("[limits]\nretries = 0")
    bench.lab.script = refusing(b"value_30", "flagged", status, [call("read", path="app.py")])
    refused = bench.run("task")
    assert refused.returncode == 1
    command = refused.stderr.rsplit("`", 2)[1].split()
    recovered = bench.execute([WARMLINE, *command[1:]])
    assert (recovered.returncode, recovered.stdout) == (0, "done\n")
    assert "Going on without the latest tool results" in recovered.stderr
