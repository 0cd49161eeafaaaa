"""Replies in Anthropic's dialect."""

from collections.abc import Iterator

import msgspec

from warmline.lab.provider.rendering import BilledReply, Renderer, event, pieces
from warmline.lab.provider.signatures import sign
from warmline.wire.dialects.anthropic import DIALECT
from warmline.wire.messages import Json


def _usage(reply: BilledReply) -> Json:
    usage = reply.usage
    return {
        "input_tokens": usage.uncached,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation": {
            f"ephemeral_{ttl}_input_tokens": usage.writes_by_ttl.get(ttl, 0) for ttl in ("5m", "1h")
        },
        "output_tokens": usage.output,
    }


def _stop_reason(reply: BilledReply) -> str:
    usual = "tool_use" if reply.answer.calls else "end_turn"
    reasons = {"length": "max_tokens", "refusal": "refusal", None: usual}
    return reply.answer.stop_reason or reasons[reply.answer.stop]


def _blocks(reply: BilledReply) -> Iterator[Json]:
    answer = reply.answer
    if answer.reasoning:
        kept = [block for block in reply.exchange.prompt.blocks if block.path not in reply.dropped]
        signature = sign(answer.reasoning, kept) if answer.signed else ""
        yield {"type": "thinking", "thinking": answer.reasoning, "signature": signature}
    if answer.text:
        yield {"type": "text", "text": answer.text}
    for number, call in enumerate(answer.calls):
        call_id = f"toolu_{reply.id}_{number}" if call.id is None else call.id
        yield {"type": "tool_use", "id": call_id, "name": call.name, "input": call.text}


def _whole(reply: BilledReply) -> Json:
    message = _message(reply)
    for block in message["content"]:
        if block["type"] == "tool_use":
            try:
                block["input"] = msgspec.json.decode(block["input"], type=Json)
            except msgspec.DecodeError:
                # Only a stream can carry arguments that are not JSON.
                block["input"] = {}
    return message


def _message(reply: BilledReply) -> Json:
    """The reply, with each call's arguments still as text."""
    message = {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": reply.exchange.prompt.model,
        "content": list(_blocks(reply)),
        "stop_reason": _stop_reason(reply),
        "stop_sequence": None,
        "usage": _usage(reply),
    }
    drops = [
        {"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"}
        for path in reply.dropped
    ]
    return message | {"input_transformations": drops} if drops else message


def _stream(reply: BilledReply) -> Iterator[bytes]:
    message = _message(reply)
    usage = message["usage"] | {"output_tokens": 1}
    opening: Json = message | {"content": [], "stop_reason": None, "usage": usage}
    yield event({"type": "message_start", "message": opening})
    for index, block in enumerate(message["content"]):
        empty, deltas = _split(block)
        yield event({"type": "content_block_start", "index": index, "content_block": block | empty})
        for delta in deltas:
            yield event({"type": "content_block_delta", "index": index, "delta": delta})
        yield event({"type": "content_block_stop", "index": index})
    # As in the real API, the closing counts lack the split by lifetime.
    counts = {name: count for name, count in message["usage"].items() if name != "cache_creation"}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield event({"type": "message_delta", "delta": ending, "usage": counts})
    yield event({"type": "message_stop"})


def _split(block: Json) -> tuple[Json, list[Json]]:
    """A block's fields as it starts, and the deltas that fill them."""
    match block["type"]:
        case "thinking":
            deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(block["thinking"])]
            signature = {"type": "signature_delta", "signature": block["signature"]}
            return {"thinking": "", "signature": ""}, [*deltas, signature]
        case "text":
            return {"text": ""}, [{"type": "text_delta", "text": p} for p in pieces(block["text"])]
        case _:
            parts = pieces(block["input"])
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in parts]


RENDERER = Renderer(
    whole=_whole,
    stream=_stream,
    stream_error=lambda message: event(DIALECT.error_body(529, message)),
    overflow="prompt is too long: {tokens} tokens > {window} maximum",
)
