"""Replies in Gemini's own dialect, for Gemini CLI. Warmline speaks Chat Completions to Gemini."""

from collections.abc import Iterator

import msgspec

from warmline.lab.provider.rendering import BilledReply, Renderer, event
from warmline.wire.dialects.gemini import DIALECT
from warmline.wire.messages import Json


def _usage(reply: BilledReply) -> Json:
    usage = reply.usage
    counts = {
        "promptTokenCount": usage.prompt,
        "cachedContentTokenCount": usage.cache_read,
        "candidatesTokenCount": usage.output,
        "totalTokenCount": usage.prompt + usage.output,
    }
    return {name: count for name, count in counts.items() if count}


def _parts(reply: BilledReply) -> Iterator[Json]:
    answer = reply.answer
    if answer.reasoning:
        yield {"text": answer.reasoning, "thought": True}
    if answer.text:
        yield {"text": answer.text}
    for number, call in enumerate(answer.calls):
        signature = {} if number else {"thoughtSignature": reply.id}
        yield {"functionCall": {"name": call.name, "args": msgspec.Raw(call.text)}, **signature}


def _chunk(reply: BilledReply, parts: list[Json], *, last: bool) -> Json:
    reason = {"length": "MAX_TOKENS", "refusal": "SAFETY", None: "STOP"}[reply.answer.stop]
    candidate: Json = {"index": 0, "content": {"role": "model", "parts": parts}}
    return {
        "candidates": [candidate | {"finishReason": reason} if last else candidate],
        "usageMetadata": _usage(reply),
        "modelVersion": reply.exchange.prompt.model,
        "responseId": reply.id,
    }


def _whole(reply: BilledReply) -> Json:
    return _chunk(reply, list(_parts(reply)), last=True)


def _stream(reply: BilledReply) -> Iterator[bytes]:
    parts = list(_parts(reply))
    for part in parts[:-1]:
        yield event(_chunk(reply, [part], last=False))
    yield event(_chunk(reply, parts[-1:], last=True))


RENDERER = Renderer(
    whole=_whole,
    stream=_stream,
    stream_error=lambda message: event(DIALECT.error_body(500, message)),
    overflow="The input token count ({tokens}) exceeds the maximum allowed ({window}).",
)
