"""A real KV cache's own count of the tokens that it computed, over the day's first session."""

import json
from pathlib import Path

import httpx2
from msgspec import Struct
from msgspec.structs import replace

from benchmarks.day.entrants import warmline
from benchmarks.day.run import work_through
from benchmarks.day.workload import read_day
from tests.support.llama import llama_server
from warmline.lab.peers.install import InstalledPeers
from warmline.wire.messages import Json

# The model's window is 8,192 tokens.
SCALE = 1 / 50
_RESULTS_KEPT = 10


class Prefill(Struct, frozen=True):
    requests: int
    sent: int
    computed: int


def prefills(traces: Path, folder: Path, installed: InstalledPeers) -> dict[str, Prefill]:
    day, bodies = read_day(traces, SCALE), []
    first_session = replace(day, sessions=day.sessions[:1])
    entrant = warmline("llamacpp/smollm2")
    work_through(first_session, entrant, folder, installed, lambda each: bodies.append(each.body))
    requests = list(map(json.loads, bodies))
    return {
        "Warmline": _served(requests),
        f"Control: all but the last {_RESULTS_KEPT} results pruned": _served(
            list(map(_pruned, requests))
        ),
    }


def _pruned(request: Json) -> Json:
    messages = [message.copy() for message in request["messages"]]
    for result in [message for message in messages if message["role"] == "tool"][:-_RESULTS_KEPT]:
        result["content"] = "[pruned]"
    return request | {"messages": messages}


def _served(requests: list[Json]) -> Prefill:
    sent = computed = 0
    with llama_server("135M") as url, httpx2.Client(timeout=None, trust_env=False) as client:
        for request in requests:
            asked = request | {"max_tokens": 1, "stream": False, "stream_options": None}
            reply = client.post(f"{url}/chat/completions", json=asked).raise_for_status().json()
            sent += reply["usage"]["prompt_tokens"]
            computed += reply["timings"]["prompt_n"]
    return Prefill(len(requests), sent, computed)
