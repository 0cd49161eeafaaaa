import random

import pytest
from msgspec.structs import replace

from tests.support.rich_conversation import dialect_of, rich_request
from warmline.wire.dialects.registry import CODECS
from warmline.wire.encoder import RequestEncoder
from warmline.wire.messages import Text, UserTurn
from warmline.wire.request import Markers


@pytest.mark.parametrize(
    "model",
    [
        "anthropic/claude-sonnet-5-5",
        "openai/gpt-6.1-sol",
        "chat/local",
        "openrouter/anthropic/claude-sonnet-5.5",
    ],
)
def test_reusing_old_turns_never_changes_a_byte(model):
    rng, request, codec = random.Random(1), rich_request(model), CODECS[dialect_of(model)]
    turns = list(request.turns[:-1]) * 12
    encoder = RequestEncoder(codec)
    length = 1
    for step in range(120):
        length = min(max(length + rng.choice([2, 2, 2, 6, 0, -12]), 1), len(turns) - 1)
        match rng.randrange(12):
            case 0:
                turns[rng.randrange(0, length, 2)] = UserTurn(content=(Text(f"edit {step}"),))
            case 1:
                flag = rng.choice(["vision", "strict_turns", "tools_as_item"])
                changed = replace(request.capabilities, **{flag: rng.random() < 0.5})
                request = replace(request, capabilities=changed)
            case 2 | 3:
                marked = frozenset(rng.choices(range(0, length, 2), k=3))
                request = replace(request, markers=Markers(marked, rng.choice([None, "1h"])))
        request = replace(request, turns=turns[:length])
        assert encoder.encode(request) == codec.encode(request)
