"""Replies in Gemini's own dialect, for Gemini CLI. Warmline speaks Chat Completions to Gemini."""

from collections.abc import Iterator

import msgspec

from warmline.lab.provider.scene import Renderer, Scene, event
from warmline.wire.dialects.gemini import DIALECT
from warmline.wire.messages import Json


def _usage(scene: Scene) -> Json:
    usage = scene.usage
    counts = {
        "promptTokenCount": usage.prompt,
        "cachedContentTokenCount": usage.cache_read,
        "candidatesTokenCount": usage.output,
        "totalTokenCount": usage.prompt + usage.output,
    }
    return {name: count for name, count in counts.items() if count}


def _parts(scene: Scene) -> Iterator[Json]:
    answer = scene.answer
    if answer.reasoning:
        yield {"text": answer.reasoning, "thought": True}
    if answer.text:
        yield {"text": answer.text}
    for number, call in enumerate(answer.calls):
        signature = {} if number else {"thoughtSignature": scene.id}
        yield {"functionCall": {"name": call.name, "args": msgspec.Raw(call.text)}, **signature}


def _chunk(scene: Scene, parts: list[Json], *, last: bool) -> Json:
    reason = {"length": "MAX_TOKENS", "refusal": "SAFETY", None: "STOP"}[scene.answer.stop]
    candidate: Json = {"index": 0, "content": {"role": "model", "parts": parts}}
    return {
        "candidates": [candidate | {"finishReason": reason} if last else candidate],
        "usageMetadata": _usage(scene),
        "modelVersion": scene.exchange.prompt.model,
        "responseId": scene.id,
    }


def _whole(scene: Scene) -> Json:
    return _chunk(scene, list(_parts(scene)), last=True)


def _stream(scene: Scene) -> Iterator[bytes]:
    parts = list(_parts(scene))
    for part in parts[:-1]:
        yield event(_chunk(scene, [part], last=False))
    yield event(_chunk(scene, parts[-1:], last=True))


RENDERER = Renderer(
    whole=_whole,
    stream=_stream,
    stream_error=lambda message: event(DIALECT.error_body(500, message)),
    overflow="The input token count ({tokens}) exceeds the maximum allowed ({window}).",
)
