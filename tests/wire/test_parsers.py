"""Streams written from the providers' documentation, not produced by the lab."""

import json

import pytest

from warmline.wire.dialects.registry import CODECS
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Reasoning, Reply, Text, ToolCall
from warmline.wire.usage import Usage

ANTHROPIC = r"""event: message_start
data: {"type":"message_start","message":{"usage":{"input_tokens":5,"output_tokens":1,
data: "cache_read_input_tokens":100,"cache_creation_input_tokens":30,
data: "cache_creation":{"ephemeral_5m_input_tokens":10,"ephemeral_1h_input_tokens":20}}}}

event: ping
data: {"type": "ping"}

data: {"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}

data: {"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Hm."}}

data: {"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"s"}}

data: {"type":"content_block_start","index":1,
data: "content_block":{"type":"redacted_thinking","data":"x"}}

data: {"type":"content_block_start","index":2,"content_block":{"type":"text","text":""}}

data: {"type":"content_block_delta","index":2,"delta":{"type":"text_delta","text":"Voilà 🔥"}}

data: {"type":"content_block_start","index":3,
data: "content_block":{"type":"tool_use","id":"a","name":"read","input":{}}}

data: {"type":"content_block_delta","index":3,
data: "delta":{"type":"input_json_delta","partial_json":"{\"z\": 1,"}}

data: {"type":"content_block_delta","index":3,
data: "delta":{"type":"input_json_delta","partial_json":" \"a\": 2}"}}

data: {"type":"content_block_start","index":4,
data: "content_block":{"type":"tool_use","id":"b","name":"glob","input":{}}}

data: {"type":"message_delta","delta":{"stop_reason":"tool_use"},
data: "usage":{"output_tokens":42,"input_tokens":null,"cache_read_input_tokens":100}}

data: {"type":"message_stop"}

"""
RESPONSES = r"""data: {"type":"response.created","response":{"usage":null}}

data: {"type":"response.output_item.added","item":{"type":"reasoning","id":"rs"}}

data: {"type":"response.reasoning_summary_text.delta","delta":"Hm."}

data: {"type":"response.output_item.done",
data: "item":{"type":"reasoning","id":"rs","summary":[],"encrypted_content":"e"}}

data: {"type":"response.output_text.delta","delta":"Voilà 🔥"}

data: {"type":"response.output_item.done","item":{"type":"message","id":"m","phase":"commentary",
data: "content":[{"type":"output_text","text":"Voilà 🔥"}]}}

data: {"type":"response.output_item.added","item":{"type":"function_call","name":"read"}}

data: {"type":"response.output_item.done","item":{"type":"function_call","id":"fc",
data: "call_id":"a","name":"read","arguments":"{\"z\": 1, \"a\": 2}"}}

data: {"type":"response.completed","response":{"status":"completed","output":[],
data: "usage":{"input_tokens":135,"output_tokens":42,"input_tokens_details":{"cached_tokens":100,
data: "cache_write_tokens":30,
data: "cache_write_tokens_details":{"ttl_30m_tokens":10,"ttl_12h_tokens":20}}}}}

"""
CHAT = r""": OPENROUTER PROCESSING

data: {"choices":[{"delta":{"role":"assistant","content":null,"reasoning_content":"Hm."}}]}

data: {"choices":[{"delta":{"content":"Voilà 🔥"}}],"usage":null}

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"read"}}]}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":1,"id":"b","function":{"name":"glob"}}]}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"{\"z\": 1,"}}]}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":1,"function":{"arguments":"{}"}}]}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":" \"a\": 2}"}}]}}]}

data: {"choices":[{"delta":{},"finish_reason":"tool_calls"}]}

data: {"choices":[],"usage":{"prompt_tokens":135,"completion_tokens":42,
data: "prompt_tokens_details":{"cached_tokens":100}}}

: energy {"energy_joules": 12.5, "duration_seconds": 0.4}

data: [DONE]

"""
ARGUMENTS = '{"z": 1, "a": 2}'
CALLS = (ToolCall("a", "read", ARGUMENTS), ToolCall("b", "glob", "{}"))
STREAMS = {"anthropic": ANTHROPIC.encode(), "responses": RESPONSES.encode(), "chat": CHAT.encode()}
REPLIES = {
    "anthropic": Reply(
        (
            Reasoning({"type": "thinking", "thinking": "Hm.", "signature": "s"}),
            Reasoning({"type": "redacted_thinking", "data": "x"}),
            Text("Voilà 🔥"),
            *CALLS,
        ),
        "tool_calls",
        Usage(5, 30, 100, 42, writes_by_ttl={"5m": 10, "1h": 20}),
    ),
    "responses": Reply(
        (
            Reasoning({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "e"}),
            Text("Voilà 🔥", {"id": "m", "phase": "commentary"}),
            ToolCall("a", "read", ARGUMENTS, {"id": "fc"}),
        ),
        "tool_calls",
        Usage(5, 30, 100, 42, writes_by_ttl={"30m": 10, "12h": 20}),
    ),
    "chat": Reply(
        (Reasoning({"reasoning_content": "Hm."}), Text("Voilà 🔥"), *CALLS),
        "tool_calls",
        Usage(35, 0, 100, 42, joules=12.5),
    ),
}
STOP = {"choices": [{"delta": {}, "finish_reason": "stop"}]}


def parse(dialect, *chunks):
    parser = CODECS[dialect].parser()
    for chunk in chunks:
        parser.feed(chunk)
    return parser.finish()


def stream(*events):
    return b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events)


def load(dialect, body):
    parser = CODECS[dialect].parser()
    parser.load(json.dumps(body).encode())
    return parser.finish()


def delta(**fields):
    return {"choices": [{"delta": fields}]}


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("dialect", STREAMS)
def test_the_reply_is_the_same_wherever_the_bytes_are_split(dialect, line_end):
    whole = STREAMS[dialect].replace(b"\n", line_end)
    assert parse(dialect, *(bytes([byte]) for byte in whole)) == REPLIES[dialect]
    for at in range(len(whole)):
        assert parse(dialect, whole[:at], whole[at:]) == REPLIES[dialect]


@pytest.mark.parametrize("dialect", STREAMS)
def test_deltas_arrive_in_order(dialect):
    deltas = CODECS[dialect].parser().feed(STREAMS[dialect])
    shown = [(each.kind, each.text) for each in deltas[:3]]
    assert shown == [("reasoning", "Hm."), ("text", "Voilà 🔥"), ("tool_call", "read")]


@pytest.mark.parametrize("dialect", STREAMS)
def test_a_stream_cut_anywhere_before_its_end_is_tried_again(dialect):
    whole = STREAMS[dialect]
    end = whole.index(b'data: {"choices":[],') if dialect == "chat" else len(whole)
    for at in range(end):
        with pytest.raises(ProviderError, match="ended before") as raised:
            parse(dialect, whole[:at])
        assert raised.value.retryable


def test_a_cut_stream_still_tells_what_was_billed():
    parser = CODECS["anthropic"].parser()
    parser.feed(STREAMS["anthropic"][:400])
    assert parser.usage.prompt == 135


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        ({}, Usage(100, 0, 0, 7, cache_reported=False)),
        ({"prompt_tokens_details": None}, Usage(100, 0, 0, 7, cache_reported=False)),
        ({"prompt_tokens_details": {"cached_tokens": 0}}, Usage(100, 0, 0, 7)),
        ({"prompt_cache_hit_tokens": 64, "prompt_cache_miss_tokens": 36}, Usage(36, 0, 64, 7)),
        (
            {"prompt_cache_hit_tokens": None, "prompt_tokens_details": {"cached_tokens": 64}},
            Usage(36, 0, 64, 7),
        ),
        (
            {"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}, "cost": 0.5},
            Usage(10, 30, 60, 7, dollars=0.5),
        ),
        (
            {"prompt_tokens_details": {"cached_tokens": 64, "created_cache_tokens": 32}},
            Usage(4, 32, 64, 7),
        ),
        ({"total_tokens": 150}, Usage(100, 0, 0, 50, cache_reported=False)),
        ({"cost": {"total_cost": 1}}, Usage(100, 0, 0, 7, cache_reported=False)),
    ],
)
def test_each_chat_convention_gives_disjoint_counts(reported, usage):
    counts = {"prompt_tokens": 100, "completion_tokens": 7} | reported
    assert parse("chat", stream(STOP, {"choices": [], "usage": counts})).usage == usage


def test_running_totals_are_not_added_up():
    totals = [{"usage": {"prompt_tokens": 9, "completion_tokens": count}} for count in (1, 2, 3)]
    assert parse("chat", stream(*totals, STOP)).usage.output == 3


def test_llama_cpp_timings_stand_in_for_usage():
    timings = {"cache_n": 90, "prompt_n": 10, "predicted_n": 7}
    assert parse("chat", stream(STOP | {"timings": timings})).usage == Usage(10, 0, 90, 7)


def test_missing_usage_is_unknown():
    assert parse("chat", stream(STOP)).usage is None


def test_a_server_side_compaction_is_added_to_the_bill():
    counts = {"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 0}
    compaction = counts | {"type": "compaction", "input_tokens": 900, "output_tokens": 50}
    usage = counts | {"iterations": [compaction, counts | {"type": "message"}]}
    assert load("anthropic", {"content": [], "usage": usage}).usage == Usage(910, 0, 0, 51)


def test_a_whole_chat_body_has_its_energy_and_calls_without_ids():
    calls = [{"function": {"name": name, "arguments": "{}"}} for name in ("read", "glob")]
    body = {
        "choices": [{"message": {"tool_calls": calls}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 1},
        "energy": {"energy_joules": 3},
    }
    reply = load("chat", body)
    assert [call.name for call in reply.parts] == ["read", "glob"]
    assert (reply.stop, reply.usage.joules) == ("tool_calls", 3)


def test_calls_that_share_an_index_stay_apart_and_keep_their_signature():
    signed = {"extra_content": {"google": {"thought_signature": "s"}}}
    first = {"index": 0, "id": "a", "function": {"name": "read", "arguments": "{}"}} | signed
    second = {"index": 0, "id": "b", "function": {"name": "glob", "arguments": "{}"}}
    reply = parse("chat", stream(delta(tool_calls=[first]), delta(tool_calls=[second]), STOP))
    assert reply.parts == (ToolCall("a", "read", "{}", signed), ToolCall("b", "glob", "{}"))


def test_openrouter_reasoning_details_are_joined():
    block = {"type": "reasoning.text", "index": 0}
    fragments = [{"text": "One, "}, {"text": "two."}, {"text": "", "signature": "s"}]
    events = [delta(reasoning_details=[block | fragment]) for fragment in fragments]
    whole = block | {"text": "One, two.", "signature": "s"}
    assert parse("chat", stream(*events, STOP)).parts == (
        Reasoning({"reasoning_details": [whole]}),
    )


@pytest.mark.parametrize(
    ("dialect", "body", "stop"),
    [
        ("anthropic", {"content": [], "stop_reason": "max_tokens"}, "length"),
        ("anthropic", {"content": [], "stop_reason": "refusal"}, "refusal"),
        ("anthropic", {"content": [], "stop_reason": "model_context_window_exceeded"}, "overflow"),
        ("responses", {"incomplete_details": {"reason": "max_output_tokens"}}, "length"),
        ("responses", {"incomplete_details": {"reason": "content_filter"}}, "refusal"),
        (
            "responses",
            {"output": [{"type": "message", "content": [{"type": "refusal"}]}]},
            "refusal",
        ),
        ("chat", {"choices": [{"message": {}, "finish_reason": "length"}]}, "length"),
        ("chat", {"choices": [{"message": {"refusal": "No"}, "finish_reason": "stop"}]}, "refusal"),
    ],
)
def test_why_a_reply_stopped(dialect, body, stop):
    assert load(dialect, body).stop == stop


@pytest.mark.parametrize(
    ("dialect", "event", "kind"),
    [
        (
            "anthropic",
            {"type": "error", "error": {"type": "overloaded_error", "message": "Why"}},
            "transient",
        ),
        (
            "responses",
            {"type": "error", "code": "context_length_exceeded", "message": "Why"},
            "overflow",
        ),
        (
            "responses",
            {
                "type": "response.failed",
                "response": {"error": {"code": "invalid_prompt", "message": "Why"}},
            },
            "rejected",
        ),
        ("chat", {"error": {"code": 502, "message": "Why"}}, "transient"),
        ("chat", {"error": {"code": 402, "message": "Why"}}, "quota"),
        ("chat", {"choices": [{"finish_reason": "error", "error": "Why"}]}, "transient"),
    ],
)
def test_an_error_inside_a_stream(dialect, event, kind):
    with pytest.raises(ProviderError) as raised:
        parse(dialect, stream(event))
    assert (raised.value.kind, str(raised.value)) == (kind, "Why")


@pytest.mark.parametrize(
    "body",
    [
        b"data: <html>\n\n",
        b"data: [1]\n\n",
        b'data: {"choices": "\xff"}\n\n',
        b'data: {"a":' + b"[" * 100_000 + b"\n\n",
        stream(delta(tool_calls=[{"id": 7, "function": "read"}]), STOP),
        stream(STOP | {"usage": {"prompt_cache_hit_tokens": 0.5}}),
    ],
    ids=["html", "array", "bytes", "nesting", "bare-function", "fractional-count"],
)
def test_nonsense_is_the_servers_failure_and_never_reaches_the_log(body):
    with pytest.raises(ProviderError, match="not in this dialect"):
        parse("chat", body)
