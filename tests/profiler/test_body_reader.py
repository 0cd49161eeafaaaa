"""A body that repeats a recent one is read exactly as if it were the first."""

import json
import random

import pytest

from tests.support.requests import request, step, user
from warmline.profiler.bodies import UnreadableError
from warmline.profiler.proxy.body_reader import BodyReader
from warmline.profiler.proxy.repairs.parts import Parts
from warmline.profiler.proxy.request_body import ItemCache
from warmline.wire.layout import PromptReader

HISTORY = [user("Start."), *step("a"), *step("b")]


def new_reader():
    return BodyReader(ItemCache(keeps_sources=True))


def assert_reads(reader, body):
    read = reader.read("anthropic", body)
    assert read.prompt == PromptReader("anthropic").read(body)
    assert json.loads(Parts.of(read).encode(read)) == json.loads(body)


@pytest.mark.parametrize("spelling", [{}, {"indent": 2}, {"separators": (",", ":")}])
def test_histories_that_grow_shrink_change_and_interleave(spelling):
    dice, reader = random.Random(0), new_reader()
    histories = [list(HISTORY) for _ in range(3)]
    for number in range(60):
        history = dice.choice(histories)
        at = dice.randrange(len(history))
        match dice.randrange(5):
            case 0:
                del history[at + 1 :]
            case 1:
                history[at] = user(f'Édit {number} ], "messages": [')
            case _:
                history += step(f"s{number}")
        fields = list((request(marked=False) | {"messages": history}).items())
        dice.shuffle(fields)
        assert_reads(reader, json.dumps(dict(fields), ensure_ascii=False, **spelling).encode())


@pytest.mark.parametrize("opening", ['"metadata": {"messages": %s}', '"messages": %s'])
def test_a_repeat_that_is_not_the_history_is_not_taken_for_it(opening):
    reader = new_reader()
    assert_reads(reader, json.dumps({"messages": HISTORY}).encode())
    body = f'{{{opening % json.dumps(HISTORY)}, "messages": {json.dumps([user("Other.")])}}}'
    assert_reads(reader, body.encode())


def test_an_error_after_a_repeat_is_placed_in_the_whole_body():
    reader, body = new_reader(), json.dumps({"messages": HISTORY}).encode()
    assert_reads(reader, body)
    with pytest.raises(UnreadableError, match=f"byte {len(body) - 2}"):
        reader.read("anthropic", body[:-2] + b"?]}")
