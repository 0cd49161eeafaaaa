"""Reads what a recorded reply says about the cache: usage, timing and the provider's own notes."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from warmline.profiler.bodies import UnreadableError, decompressed
from warmline.profiler.proxy.exchange import Exchange
from warmline.wire.dialects.dialect import Dialect
from warmline.wire.dialects.registry import DIALECTS
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Json, Text, ToolCall
from warmline.wire.parser import WRONG_SHAPE, ReplyParser
from warmline.wire.usage import Usage


class ParsedReply(Struct):
    usage: Usage | None = None
    first_token: float | None = None
    diagnostics: Json | None = None
    served_by: str = ""
    """OpenRouter names the provider that it chose."""
    text: str = ""
    call_ids: tuple[str, ...] = ()


def read_reply(exchange: Exchange) -> ParsedReply:
    """A reply that is cut or malformed gives as much as could be read of it."""
    reply, buffer = ParsedReply(), exchange.reply
    if not buffer.chunks or (exchange.status or 0) >= 300:
        return reply
    with suppress(UnreadableError, *WRONG_SHAPE):
        encoding = exchange.reply_headers.get("Content-Encoding", "")
        body = decompressed(b"".join(buffer.chunks), encoding)
        is_whole = body.lstrip()[:1] in (b"{", b"[")
        reply.first_token = buffer.times[-1 if is_whole else 0]
        dialect = DIALECTS[exchange.dialect]
        if dialect.codec:
            # The chunks of a compressed stream cannot be timed apart, so its first one stands in.
            timed = (
                [(body, buffer.times[0])]
                if encoding
                else zip(buffer.chunks, buffer.times, strict=True)
            )
            _parse(reply, dialect.codec.parser(), body if is_whole else list(timed))
        for event in _first_and_last_events(body, is_whole, dialect):
            _read_event(reply, event, dialect)
    return reply


def _parse(
    reply: ParsedReply, parser: ReplyParser, content: bytes | list[tuple[bytes, float]]
) -> None:
    with suppress(ProviderError):
        if isinstance(content, bytes):
            parser.load(content)
        else:
            reply.first_token = None
            for chunk, seconds in content:
                if parser.feed(chunk) and reply.first_token is None:
                    reply.first_token = seconds
        parts = parser.finish().parts
        reply.text = "".join(part.text for part in parts if isinstance(part, Text))
        reply.call_ids = tuple(part.id for part in parts if isinstance(part, ToolCall) and part.id)
    with suppress(ProviderError):
        reply.usage = parser.usage


def _first_and_last_events(body: bytes, is_whole: bool, dialect: Dialect) -> Iterator[Any]:
    """Usage, diagnostics and the route are all in a stream's first or last events."""
    if is_whole:
        whole = msgspec.json.decode(body)
        yield from whole if isinstance(whole, list) else [whole]
        return
    objects = [payload for payload in dialect.stream_payloads(body) if payload.startswith(b"{")]
    yield from map(msgspec.json.decode, objects[:1] + objects[1:][-2:])


def _read_event(reply: ParsedReply, event: Json, dialect: Dialect) -> None:
    message = event.get("message") or event.get("response") or event
    said = message.get("diagnostics") or message.get("prompt_cache_diagnostics")
    reply.diagnostics = said if isinstance(said, dict) else reply.diagnostics
    reply.served_by = str(message.get("provider") or reply.served_by)
    reply.usage = dialect.event_usage(message) or reply.usage
