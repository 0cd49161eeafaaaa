"""Amazon Bedrock's Converse API. Only observed: the agent speaks Messages to Bedrock."""

import struct
from collections.abc import Iterator

from warmline.wire import blocks
from warmline.wire.dialects.dialect import Dialect, has_messages
from warmline.wire.messages import Json
from warmline.wire.prompt import Block, Section
from warmline.wire.usage import Usage


def _recognises(fields: Json, _: bytes) -> bool:
    if not has_messages(fields):
        return False
    contents = [each.get("content") for each in fields["messages"] if isinstance(each, dict)]
    parts = [part for content in contents if isinstance(content, list) for part in content]
    untyped = any(isinstance(part, dict) and "type" not in part for part in parts)
    return untyped or bool(fields.keys() & {"modelId", "toolConfig", "inferenceConfig"})


def _message_blocks(message: Json, path: str, section: Section) -> Iterator[Block]:
    for index, part in enumerate(message["content"]):
        yield blocks.keyed_block(part, f"{path}.content[{index}]", section, message["role"])


def _frame_payloads(body: bytes) -> Iterator[bytes]:
    """AWS frames: two lengths and a checksum, then headers, the payload and another checksum."""
    start = 0
    while start + 16 <= len(body):
        total, headers = struct.unpack_from(">II", body, start)
        if total < 16 or start + total > len(body):
            return
        yield body[start + 12 + headers : start + total - 4]
        start += total


def _event_usage(event: Json) -> Usage | None:
    if "inputTokens" not in (counts := event.get("usage") or {}):
        return None
    details = counts.get("cacheDetails") or ()
    return Usage(
        uncached=int(counts["inputTokens"]),
        cache_write=int(counts.get("cacheWriteInputTokens") or 0),
        cache_read=int(counts.get("cacheReadInputTokens") or 0),
        output=int(counts.get("outputTokens") or 0),
        cache_reported=counts.get("cacheReadInputTokens") is not None,
        writes_by_ttl={str(each["ttl"]): int(each["inputTokens"]) for each in details},
    )


def _with_cache_point(part: Json, ttl: str) -> list[Json]:
    return [part, {blocks.CACHE_POINT: {"type": "default"} | ({"ttl": ttl} if ttl else {})}]


DIALECT = Dialect(
    name="converse",
    usual_provider="anthropic",
    path_pattern=r"/model/(?P<model>.+)/converse(?:-stream)?$",
    recognises=_recognises,
    layout=(
        ("toolConfig.tools", "tools", blocks.tool),
        ("system", "system", blocks.keyed_system_part),
        ("messages", "messages", _message_blocks),
    ),
    error_body=lambda _, message: {"message": message},
    stream_payloads=_frame_payloads,
    event_usage=_event_usage,
    text_part=lambda text: {"text": text},
    marked_part=_with_cache_point,
)
