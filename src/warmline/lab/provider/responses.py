"""Replies in the dialect of OpenAI's Responses API."""

from collections.abc import Iterator

from warmline.lab.provider.rendering import BilledReply, Renderer, event, pieces
from warmline.wire.messages import Json
from warmline.wire.prompt import digest


def _usage(reply: BilledReply) -> Json:
    usage = reply.usage
    split = {f"ttl_{ttl}_tokens": usage.writes_by_ttl.get(ttl, 0) for ttl in ("30m", "12h")}
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
            "cache_write_tokens_details": split,
        },
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": len(reply.answer.reasoning) // 4},
        "total_tokens": usage.prompt + usage.output,
    }


def _items(reply: BilledReply) -> Iterator[Json]:
    answer = reply.answer
    if answer.reasoning:
        yield {
            "id": f"rs_{reply.id}",
            "type": "reasoning",
            "summary": [{"type": "summary_text", "text": answer.reasoning}],
            "encrypted_content": f"sealed-{digest(answer.reasoning.encode())}"
            if answer.signed
            else None,
        }
    if answer.text:
        part: Json = {"type": "output_text", "text": answer.text, "annotations": []}
        yield {
            "id": f"msg_{reply.id}",
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "phase": "commentary" if answer.calls else "final_answer",
            "content": [{"type": "refusal", "refusal": answer.text}]
            if answer.stop == "refusal"
            else [part],
        }
    for number, call in enumerate(answer.calls):
        yield {
            "id": f"{'ctc' if call.custom else 'fc'}_{reply.id}_{number}",
            "type": "custom_tool_call" if call.custom else "function_call",
            "status": "completed",
            "call_id": f"call_{reply.id}_{number}" if call.id is None else call.id,
            "name": call.name,
            "input" if call.custom else "arguments": call.text,
            **({"namespace": call.namespace} if call.namespace else {}),
        }


def _whole(reply: BilledReply) -> Json:
    answer = reply.answer
    silent_refusal = answer.stop == "refusal" and not answer.text
    reason = "max_output_tokens" if answer.stop == "length" else silent_refusal and "content_filter"
    reason = answer.stop_reason or reason
    return {
        "id": f"resp_{reply.id}",
        "object": "response",
        "created_at": int(reply.exchange.at),
        "model": reply.exchange.prompt.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "error": None,
        "output": list(_items(reply)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _usage(reply),
    }


def _stream(reply: BilledReply) -> Iterator[bytes]:
    for number, data in enumerate(_events(_whole(reply))):
        yield event(data | {"sequence_number": number})


def _events(response: Json) -> Iterator[Json]:
    opening: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    for index, item in enumerate(response["output"]):
        place = {"item_id": item["id"], "output_index": index}
        empty = {
            "reasoning": {"summary": [], "encrypted_content": None},
            "message": {"content": [], "status": "in_progress"},
            "function_call": {"arguments": "", "status": "in_progress"},
            "custom_tool_call": {"input": "", "status": "in_progress"},
        }[item["type"]]
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        yield from (place | delta for delta in _deltas(item))
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _deltas(item: Json) -> Iterator[Json]:
    if field := {"function_call": "arguments", "custom_tool_call": "input"}.get(item["type"]):
        for piece in pieces(item[field]):
            yield {"type": f"response.{item['type']}_{field}.delta", "delta": piece}
        yield {"type": f"response.{item['type']}_{field}.done", field: item[field]}
        return
    if item["type"] == "reasoning":
        part, place = item["summary"][0], {"summary_index": 0}
        part_name, text_name = "reasoning_summary_part", "reasoning_summary_text"
    else:
        part, place = item["content"][0], {"content_index": 0}
        part_name, text_name = "content_part", part["type"]
    field = "refusal" if part["type"] == "refusal" else "text"
    yield {"type": f"response.{part_name}.added", "part": part | {field: ""}} | place
    for piece in pieces(part[field]):
        yield {"type": f"response.{text_name}.delta", "delta": piece, "logprobs": []} | place
    yield {"type": f"response.{text_name}.done", field: part[field], "logprobs": []} | place
    yield {"type": f"response.{part_name}.done", "part": part} | place


def _stream_error(message: str) -> bytes:
    failure = {"type": "error", "code": "server_error", "message": message, "param": None}
    return event(failure | {"sequence_number": 0})


RENDERER = Renderer(
    whole=_whole,
    stream=_stream,
    stream_error=_stream_error,
    overflow="context_length_exceeded: {tokens} tokens, and the window is {window}",
)
