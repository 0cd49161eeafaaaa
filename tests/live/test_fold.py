"""One fold against a real KV cache. The replies are scripted, and every count is the server's."""

import httpx2
import pytest

from tests.support.agents import KEY, call
from tests.support.bench_fixtures import bench
from tests.support.llama import llama_server
from warmline.lab.script import Answer
from warmline.session.events import Folded
from warmline.wire.messages import Text

__all__ = ["bench"]
pytestmark = [pytest.mark.live, pytest.mark.timeout(1800)]

SLACK = 16
CRATES = ("bolts", "hinges", "washers")


async def test_a_fold_keeps_the_head_and_the_server_counts_what_it_removed(bench, monkeypatch):
    monkeypatch.setenv("LLAMA_API_KEY", KEY)
    for crate in CRATES:
        lines = (f"Shelf {n} of the north store holds {crate} for the spring.\n" for n in range(30))
        (bench.workspace / f"{crate}.txt").write_text("".join(lines))
    (bench.workspace / "door.txt").write_text("The door is shut.\n")
    look = call("read", path="door.txt")
    reads = [call("read", path=f"{crate}.txt") for crate in CRATES]
    bench.lab.script = [*reads, *[look] * 4, Answer("All read."), look, Answer("It is shut.")]
    async with bench.agent("llamacpp/smollm2") as agent:
        await agent.turn(Text("Read the lists."))
        assert await agent.fold()
        await agent.turn(Text("Is the door shut?"))
    requests = [exchange.json for exchange in bench.lab.exchanges[-4:]]

    # The server reads these. Its threads wait for each other, so on a busy machine one is faster.
    monkeypatch.delenv("LLAMA_API_KEY")
    monkeypatch.setenv("LLAMA_ARG_THREADS", "1")
    with llama_server("135M") as url:
        root = url.removesuffix("/v1")
        with httpx2.Client(base_url=root, timeout=None, trust_env=False) as server:
            head = head_tokens(server, requests[0])
            cold, before, folded, after = (counts(server, request) for request in requests)

    (fold,) = bench.shown(Folded)
    print(f"head: {head}. Folded {fold.calls} calls, for an estimated {fold.removed} tokens.")
    print("(prompt, cached):", cold, before, folded, after)
    assert cold[0] - before[1] <= SLACK
    assert head - SLACK <= folded[1] < folded[0] < before[0]
    assert folded[0] - after[1] <= SLACK
    assert before[0] - folded[0] == pytest.approx(fold.removed, rel=0.25)


def counts(server, request):
    """The tokens of the prompt, and those of them that were cached."""
    asked = request | {"max_tokens": 1, "stream": False, "stream_options": None}
    usage = server.post("/v1/chat/completions", json=asked).raise_for_status().json()["usage"]
    return usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]


def head_tokens(server, request):
    """The tools and the system prompt, by the server's own template and tokenizer."""
    prompt = server.post("/apply-template", json=request).raise_for_status().json()["prompt"]
    text = prompt.partition("<|im_start|>user")[0]
    return len(server.post("/tokenize", json={"content": text}).json()["tokens"])
