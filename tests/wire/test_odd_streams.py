"""What gateways and other servers really send, beside what the vendors document."""

import json

import pytest

from tests.wire.test_parsers import STOP, delta, load, parse, stream
from warmline.wire.dialects.registry import CODECS
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Text, ToolCall
from warmline.wire.usage import Usage

DONE = b"data: [DONE]\n\n"
COUNTS = {"prompt_tokens": 100, "completion_tokens": 7}


def fragment(index=0, id=None, name=None, arguments=None):
    function = {"name": name, "arguments": arguments}
    return delta(tool_calls=[{"index": index, "id": id, "function": function}])


def claude(*deltas, opening=None, closing=None, block=None):
    return stream(
        {"type": "message_start", "message": {"usage": opening}},
        {"type": "content_block_start", "index": 0, "content_block": block or {"type": "text"}},
        *({"type": "content_block_delta", "index": 0, "delta": each} for each in deltas),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": closing},
        {"type": "message_stop"},
    )


def test_content_as_a_list_of_parts():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    events = [delta(content=[thinking]), delta(content=[{"type": "text", "text": "A"}])]
    parser = CODECS["chat"].parser()
    shown = parser.feed(stream(*events, delta(content="B"), STOP))
    assert [(each.kind, each.text) for each in shown[:2]] == [("reasoning", "Hm."), ("text", "A")]
    assert parser.finish().parts == (Text("AB"),)


@pytest.mark.parametrize(
    ("fragments", "calls"),
    [
        ([(0, "a", "read", '{"x"'), (0, "b", None, ":1}")], [("a", '{"x":1}')]),
        ([(0, "a", "read", '{"x"'), (0, "b", "read", ":1}")], [("a", '{"x":1}')]),
        ([(0, "a", "read", '{"x"'), (0, "a", "read", ":1}")], [("a", '{"x":1}')]),
        ([(0, "a", "read", '{"x"'), (None, None, "", ":1}")], [("a", '{"x":1}')]),
        ([(0, "a", "read", '{"x"'), (1, "a", None, ":1}")], [("a", '{"x":1}')]),
        ([(0, None, "read", ""), (0, "a", None, "{}")], [("a", "{}")]),
        ([(0, "a", None, ""), (0, None, "read", "{}")], [("a", "{}")]),
        ([(0, 7, "read", {"x": "é"})], [("7", '{"x":"é"}')]),
        ([(0, "", "read", "{}"), (0, "", "read", "{}")], [("", "{}"), ("", "{}")]),
        ([(0, "a", "read", "{}"), (1, "a", "read", "{}")], [("a", "{}"), ("a", "{}")]),
        (
            [(0, "a", "read", "{"), (0, "b", "read", ""), (0, "a", None, "}"), (0, "b", "", "{}")],
            [("a", "{}"), ("b", "{}")],
        ),
    ],
)
def test_fragments_make_the_calls_that_the_model_wrote(fragments, calls):
    reply = parse("chat", stream(*(fragment(*each) for each in fragments), STOP))
    assert reply.parts == tuple(ToolCall(id, "read", arguments) for id, arguments in calls)


def test_a_finished_stream_needs_no_finish_reason_but_a_cut_one_fails():
    said = stream(delta(content="Hi"), {"choices": [], "usage": COUNTS})
    assert parse("chat", said + DONE).stop == "end"
    assert parse("chat", stream(fragment(0, "a", "read", "{}")) + DONE).stop == "tool_calls"
    for cut in (said, stream(fragment(0, "a", "read", '{"path')) + DONE):
        with pytest.raises(ProviderError, match="ended before"):
            parse("chat", cut)


def test_done_stands_in_for_message_stop_only_after_a_stop_reason():
    whole = claude({"type": "text_delta", "text": "Hi"})
    before_reason, before_stop = (
        whole[: whole.rindex(b"data:", 0, whole.index(name))]
        for name in (b'"message_delta"', b'"message_stop"')
    )
    assert parse("anthropic", before_stop + DONE).parts == (Text("Hi"),)
    with pytest.raises(ProviderError, match="ended before"):
        parse("anthropic", before_reason + DONE)


def test_a_closing_stop_does_not_hide_the_real_reason():
    cut_off = {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "length"}]}
    assert parse("chat", stream(cut_off, STOP)).stop == "length"


HALVES = ["a\ud83d", "\udd25b \ud83d"]


@pytest.mark.parametrize(
    ("dialect", "body"),
    [
        ("chat", stream(*(delta(content=half) for half in HALVES), STOP)),
        ("anthropic", claude(*({"type": "text_delta", "text": half} for half in HALVES))),
    ],
)
def test_halves_of_an_emoji_are_joined_on_screen_and_in_the_log(dialect, body):
    parser = CODECS[dialect].parser()
    assert [each.text for each in parser.feed(body)] == ["a", "🔥b "]
    assert parser.finish().parts == (Text("a🔥b \ufffd"),)


def test_halves_are_joined_in_arguments_and_reasoning():
    events = [fragment(0, "a", "write", '{"x":"\ud83d'), fragment(arguments='\udd25"}')]
    thoughts = [delta(reasoning_content=half) for half in ("\ud83d", "\udd25")]
    reasoning, call = parse("chat", stream(*thoughts, *events, STOP)).parts
    assert (reasoning.native, call.arguments) == ({"reasoning_content": "🔥"}, '{"x":"🔥"}')


@pytest.mark.parametrize("opening", [b"", b"\xef\xbb\xbf", b"\n \n"])
def test_a_body_is_read_for_what_it_is_whatever_its_content_type(opening):
    whole = json.dumps({"choices": [{"message": {"content": "Hi"}}]}).encode()
    for body in (whole, stream(delta(content="Hi"), STOP)):
        assert parse("chat", *(bytes([byte]) for byte in opening + body)).parts == (Text("Hi"),)
    with pytest.raises(ProviderError, match='HTML page, "Sign in"') as raised:
        parse("chat", opening, b"<!DOCTYPE html>\n<title>Sign in</title>")
    assert not raised.value.retryable


@pytest.mark.parametrize("dialect", CODECS)
def test_json_of_another_kind_is_no_reply(dialect):
    with pytest.raises(ProviderError, match="not in this dialect"):
        load(dialect, {"hello": "world"})


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        ({"cache_creation_input_tokens": 90, "cache_read_input_tokens": 0}, Usage(10, 90, 0, 7)),
        ({"cache_creation_input_tokens": 90}, Usage(10, 90, 0, 7)),
        (
            {"cache_creation_input_tokens": 500, "prompt_tokens_details": {"cached_tokens": 60}},
            Usage(40, 500, 60, 7),
        ),
        (
            {
                "prompt_tokens_details": {
                    "cache_creation_tokens": 90,
                    "cache_creation_token_details": {"ephemeral_1h_input_tokens": 90},
                }
            },
            Usage(10, 90, 0, 7, writes_by_ttl={"1h": 90}),
        ),
        ({"cached_tokens": 64}, Usage(36, 0, 64, 7)),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
    ],
)
def test_gateways_counts(reported, usage):
    assert parse("chat", stream(STOP | {"usage": COUNTS | reported})).usage == usage


@pytest.mark.parametrize(
    ("reported", "dollars"),
    [
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.3}}, 0.3),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.3, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.3}}, 0.3),
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": None}}, None),
        ({"cost": -1}, None),
    ],
)
def test_the_whole_cost_is_booked_or_else_estimated(reported, dollars):
    usage = COUNTS | {"input_tokens": 100} | reported
    bodies = {"chat": STOP, "responses": {"output": []}, "anthropic": {"content": []}}
    assert parse("chat", stream(bodies.pop("chat") | {"usage": usage})).usage.dollars == dollars
    for dialect, body in bodies.items():
        assert load(dialect, body | {"usage": usage}).usage.dollars == dollars


@pytest.mark.parametrize(
    ("closing", "usage"),
    [
        ({"input_tokens": 0, "cache_read_input_tokens": 0}, Usage(1000, 0, 5000, 9)),
        ({"input_tokens": 1000, "cache_read_input_tokens": 0}, Usage(1000, 0, 5000, 9)),
        ({"input_tokens": 0, "cache_read_input_tokens": 6000}, Usage(0, 0, 6000, 9)),
    ],
)
def test_zeros_at_the_end_do_not_erase_the_prompts_counts(closing, usage):
    opening = {"input_tokens": 1000, "cache_read_input_tokens": 5000, "output_tokens": 1}
    body = claude(opening=opening, closing=closing | {"output_tokens": 9})
    assert parse("anthropic", body).usage == usage


def test_only_what_moves_a_reply_on_counts_as_progress():
    parser = CODECS["chat"].parser()
    parser.feed(b": PROCESSING\n\n" + stream(delta(), delta(role="assistant", content="")))
    assert (parser.events, parser.chunks) == (0, 1)


def test_blocks_that_share_an_index_or_never_start_are_all_kept():
    use = {"type": "tool_use", "id": "a", "name": "read", "input": {}}
    body = stream(
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}},
        {"type": "content_block_start", "index": 0, "content_block": use},
        {"type": "message_stop"},
    )
    assert parse("anthropic", body).parts == (Text("Hi"), ToolCall("a", "read", "{}"))


def test_text_that_only_came_as_deltas_is_kept():
    said = {"type": "response.output_text.delta", "delta": "Hi"}
    done = {"type": "response.completed", "response": {"status": "completed", "output": []}}
    assert parse("responses", stream(said, done)).parts == (Text("Hi"),)


def test_a_promised_call_that_never_came_is_no_success():
    promised = {"choices": [{"delta": {"content": "Reading."}, "finish_reason": "tool_calls"}]}
    assert parse("chat", stream(promised)).unknown_stop == "tool_calls"
