import random

import pytest

from tests.support.rich_conversation import HEAD, PIXEL, dialect_of
from warmline.cache.markers import marked_turns
from warmline.cache.rules import rules_for
from warmline.cache.simulator import Simulator
from warmline.wire.dialects.registry import CODECS
from warmline.wire.layout import PromptReader
from warmline.wire.messages import AssistantTurn, NoteText, Text, ToolCall, ToolResult, UserTurn
from warmline.wire.request import Markers, Request


def random_step(chance, number, rules):
    width = chance.choice([0, 0, 1, 4, 30])
    calls = [ToolCall(f"call_{number}_{at}", "read", "{}") for at in range(width)]
    results = [
        ToolResult(call.id, "text", images=(PIXEL,) * chance.randint(0, 1)) for call in calls
    ]
    notes = [NoteText("note")] * chance.choice([0, 1, 13, 14, 15, 16, 17, 25])
    effort = chance.choice([None, "low"]) if rules.appends_effort else None
    return [
        AssistantTurn((Text("reply"), *calls)),
        UserTurn(tuple(results), (Text("more"), *notes), effort),
    ]


@pytest.mark.parametrize(
    "model",
    ["anthropic/claude-sonnet-5-5", "openrouter/anthropic/claude-sonnet-5.5", "openai/gpt-6.1-sol"],
)
@pytest.mark.parametrize("seed", range(8))
def test_the_last_entry_is_found_after_wide_steps_and_lost_requests(model, seed):
    chance, rules, dialect = random.Random(seed), rules_for(model), dialect_of(model)
    simulator, reader = Simulator(), PromptReader(dialect)
    turns = [UserTurn(content=(Text("task " * 2000),))]
    last_entry, cached = None, 0
    for number in range(40):
        if chance.random() < 0.6:
            marked = marked_turns(turns, last_entry, rules.capabilities, rules.look_back)
            request = Request("m", rules.capabilities, HEAD, turns, Markers(marked))
            prompt = reader.read(CODECS[dialect].encode(request))
            usage = simulator.bill(prompt, rules, now=0)
            assert usage.cache_read == cached
            assert dialect == "responses" or sum(b.marker is not None for b in prompt.blocks) <= 4
            last_entry, cached = len(turns) - 1, usage.cache_read + usage.cache_write
        turns += random_step(chance, number, rules)


def test_an_automatic_cache_gets_no_markers():
    assert marked_turns([UserTurn()], None, rules_for("vllm/m").capabilities, 20) == frozenset()
