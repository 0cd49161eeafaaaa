"""The base of the dialects' reply parsers: framing, decoding, stop reasons and checks of type."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from warmline.text import decode_text, without_bom
from warmline.wire.failures import ProviderError, cut_stream, web_page
from warmline.wire.messages import Delta, Json, Reply, ReplyPart, Stop, ToolCall
from warmline.wire.sse import EventDecoder
from warmline.wire.usage import Usage

_decode_object = msgspec.json.Decoder(Json).decode
_Parsed = TypeVar("_Parsed", Reply, Usage)
# What indexing freely into another program's JSON can raise.
WRONG_SHAPE = (
    msgspec.DecodeError,
    AttributeError,
    LookupError,
    OverflowError,
    RecursionError,
    TypeError,
    ValueError,
)
# One table for all dialects, because gateways pass on the words of the API behind them.
_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("", "stop", "end_turn", "stop_sequence", "end", "eos", "eos_token"), "end"),
    **dict.fromkeys(("complete", "completed"), "end"),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "tool_calls"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), "length"),
    **dict.fromkeys(("refusal", "content_filter"), "refusal"),
    "model_context_window_exceeded": "overflow",
}
_PING_TYPES = ("ping", "keepalive")
_HALF_CHARACTER = "[\ud800-\udbff]$"


class ReplyParser(ABC):
    """Assembles one reply from the bytes of a response, streamed or whole."""

    def __init__(self) -> None:
        self.events = 0
        """How many events have moved the reply on."""
        self.chunks = 0
        """How many pieces have arrived, counting those that only keep the connection open."""
        self.is_working = False
        """The model is reasoning or writing a call, which a server may hold back until it ends."""
        self._decoder = EventDecoder()
        self._is_stream = False
        self._body = bytearray()
        self._stop_reason: str | None = None
        """The server's own word, once the reply is complete."""
        self._joules: float | None = None
        self._has_halves = False
        self._held_half = ""

    def feed(self, chunk: bytes) -> list[Delta]:
        """The first byte tells a stream from a whole body, since gateways mislabel both."""
        self.chunks += 1
        if not self._is_stream:
            self._body += chunk if self._body else chunk.lstrip()
            opening = without_bom(bytes(self._body[:64])).lstrip()
            # Nothing yet, JSON, HTML, or the start of a byte-order mark.
            if opening[:1] in b"{[<\xef":
                return []
            chunk, self._body, self._is_stream = without_bom(bytes(self._body)), bytearray(), True
        deltas: list[Delta] = []
        with _readable():
            for event in self._decoder.feed(chunk):
                if event.is_comment:
                    if event.data.startswith(b"energy {"):
                        self._read_energy(_decode_object(event.data.removeprefix(b"energy")))
                elif event.data == b"[DONE]":
                    self._read_done()
                elif event.data and not self._is_ping(data := self._decode(event.data)):
                    self.events += 1
                    self._read_energy(data.get("energy"))
                    deltas.extend(map(self._shown, self._read_event(data)))
        return deltas

    def load(self, body: bytes) -> None:
        body = without_bom(body)
        if body.lstrip().startswith(b"<"):
            raise web_page(body)
        with _readable():
            data = self._joined(self._decode(body))
            self._read_energy(data.get("energy"))
            self._read_whole(data)

    @property
    def usage(self) -> Usage | None:
        """What has been reported so far, even of a reply that then failed."""
        with _readable():
            usage = self._usage()
            # No request is free of tokens: zeros are a gateway's way to say that it does not know.
            if usage is None or not (usage.prompt or usage.output or usage.dollars):
                return None
            return self._checked(replace(usage, joules=self._joules))

    def end(self) -> None:
        """No more bytes will be fed. A body that was not a stream is read now."""
        body, self._body = bytes(self._body), bytearray()
        if body.strip():
            self.load(body)

    def finish(self) -> Reply:
        self.end()
        if self._stop_reason is None:
            raise cut_stream()
        with _readable():
            parts = tuple(self._parts())
            has_calls = any(isinstance(part, ToolCall) for part in parts)
            stop = _STOPS.get(self._stop_reason.lower())
            # A server that could not parse the model's call may still say that it made one.
            is_known = stop and (has_calls or stop != "tool_calls")
            unknown_stop = None if is_known else self._stop_reason
            if stop is None or stop in ("end", "tool_calls"):
                stop = "tool_calls" if has_calls else "end"
            return self._checked(Reply(parts, stop, self.usage, unknown_stop))

    def _decode(self, data: bytes) -> Json:
        try:
            return _decode_object(data)
        except (msgspec.DecodeError, UnicodeError):
            # A server that counts in UTF-16 may end a delta in the middle of an emoji.
            self._has_halves = True
            return dict(json.loads(decode_text(data), strict=False).items())

    def _joined(self, value: Any) -> Any:
        """With each pair of UTF-16 halves made one character, and U+FFFD for a half left over."""
        if not self._has_halves:
            return value
        text = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass")
        return json.loads(text.decode("utf-16", "replace"))

    def _shown(self, delta: Delta) -> Delta:
        if not isinstance(delta.text, str):
            raise TypeError("a delta is not text")
        if not self._has_halves:
            return delta
        text, self._held_half = self._held_half + delta.text, ""
        if re.search(_HALF_CHARACTER, text[-1:]):
            text, self._held_half = text[:-1], text[-1]
        return Delta(delta.kind, self._joined(text))

    def _checked(self, parsed: _Parsed) -> _Parsed:
        """Structs take any value when built, and a log that holds a wrong one cannot open."""
        fields = self._joined(msgspec.to_builtins(parsed))
        return msgspec.convert(fields, type(parsed), strict=False)

    def _read_energy(self, energy: Json | None) -> None:
        if energy and energy.get("energy_joules") is not None:
            self._joules = float(energy["energy_joules"])

    def _is_ping(self, event: Json) -> bool:
        return event.get("type") in _PING_TYPES

    def _read_done(self) -> None:  # noqa: B027 (Responses never relies on `[DONE]`)
        pass

    @abstractmethod
    def _read_event(self, event: Json) -> Iterator[Delta]: ...

    @abstractmethod
    def _read_whole(self, body: Json) -> None: ...

    @abstractmethod
    def _parts(self) -> Iterator[ReplyPart]: ...

    @abstractmethod
    def _usage(self) -> Usage | None: ...


def parsed_call(
    call_id: object, name: object, arguments: object, native: Json | None = None
) -> ToolCall:
    """Some servers send a number as the id, or the arguments as an object and not as its text."""
    return ToolCall(str(call_id or ""), str(name or ""), arguments_text(arguments), native)


def arguments_text(arguments: object) -> str:
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))


@contextmanager
def _readable() -> Iterator[None]:
    """Parsers index freely into the server's JSON; a wrong shape is the server's failure."""
    try:
        yield
    except WRONG_SHAPE as error:
        raise ProviderError("transient", f"the reply is not in this dialect ({error})") from error
