"""Replies in the Chat Completions dialect, with each preset's own additions."""

from collections.abc import Iterator

import msgspec

from warmline.lab.provider.rendering import BilledReply, Renderer, event, pieces
from warmline.wire.dialects.chat import DIALECT
from warmline.wire.messages import Json

# Made up, like the lab's replies: it only gives clients a figure to carry.
_JOULES_PER_TOKEN = 0.25


def _usage(reply: BilledReply) -> Json:
    usage = reply.usage
    counts: Json = {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
    }
    if reply.provider == "deepseek":
        missed = usage.prompt - usage.cache_read
        return counts | {
            "prompt_cache_hit_tokens": usage.cache_read,
            "prompt_cache_miss_tokens": missed,
        }
    details = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    return counts | {"prompt_tokens_details": details}


def _message(reply: BilledReply) -> Json:
    answer = reply.answer
    message: Json = {"role": "assistant", "content": answer.text or None}
    if answer.reasoning:
        message["reasoning_content"] = answer.reasoning
    calls: list[Json] = [
        {
            "id": f"call_{reply.id}_{number}" if call.id is None else call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.text},
        }
        for number, call in enumerate(answer.calls)
    ]
    if calls and reply.provider == "gemini":
        calls[0]["extra_content"] = {"google": {"thought_signature": f"signed-{reply.id}"}}
    return message | {"tool_calls": calls} if calls else message


def _whole(reply: BilledReply) -> Json:
    usual = "tool_calls" if reply.answer.calls else "stop"
    reason = {"length": "length", "refusal": "content_filter", None: usual}[reply.answer.stop]
    reason = reply.answer.stop_reason or reason
    body = {
        "id": f"chatcmpl-{reply.id}",
        "object": "chat.completion",
        "created": int(reply.exchange.at),
        "model": reply.exchange.prompt.model,
        "choices": [{"index": 0, "message": _message(reply), "finish_reason": reason}],
        "usage": _usage(reply),
    }
    if reply.provider == "neuralwatt":
        computed = reply.usage.uncached + reply.usage.output
        body["energy"] = {"energy_joules": computed * _JOULES_PER_TOKEN}
    return body


def _stream(reply: BilledReply) -> Iterator[bytes]:
    whole = _whole(reply)
    choice = whole["choices"][0]
    frame = {key: whole[key] for key in ("id", "created", "model")}
    frame["object"] = "chat.completion.chunk"
    for delta in _deltas(choice["message"]):
        yield event(frame | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
    ending = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
    yield event(frame | {"choices": [ending]})
    if (reply.exchange.json.get("stream_options") or {}).get("include_usage"):
        yield event(frame | {"choices": [], "usage": whole["usage"]})
    if "energy" in whole:
        yield b": energy " + msgspec.json.encode(whole["energy"]) + b"\n\n"
    yield b"data: [DONE]\n\n"


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant"}
    for field in ("reasoning_content", "content"):
        yield from ({field: piece} for piece in pieces(message.get(field) or ""))
    for index, call in enumerate(message.get("tool_calls", ())):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield {"tool_calls": [opening]}
        for piece in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


RENDERER = Renderer(
    whole=_whole,
    stream=_stream,
    stream_error=lambda message: event(DIALECT.error_body(500, message)),
    overflow="This model's maximum context length is {window} tokens, and you sent {tokens}",
)
