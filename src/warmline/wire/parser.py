"""What the dialects' reply parsers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from warmline.wire.failures import ProviderError, cut_stream
from warmline.wire.messages import Delta, Json, Reply, ReplyPart, Stop
from warmline.wire.sse import EventDecoder
from warmline.wire.usage import Usage

_decode_object = msgspec.json.Decoder(Json).decode
_Parsed = TypeVar("_Parsed", Reply, Usage)
# What indexing freely into a stranger's JSON can raise.
WRONG_SHAPE = (
    msgspec.DecodeError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


class ReplyParser(ABC):
    """Assembles one reply, from a stream (`feed`) or from a whole body (`load`)."""

    def __init__(self) -> None:
        self._events = EventDecoder()
        self._stop: Stop | None = None
        self._joules: float | None = None

    def feed(self, chunk: bytes) -> list[Delta]:
        deltas: list[Delta] = []
        with _readable():
            for event in self._events.feed(chunk):
                if event.is_comment:
                    if event.data.startswith(b"energy {"):
                        self._read_energy(_decode_object(event.data.removeprefix(b"energy")))
                elif event.data and event.data != b"[DONE]":
                    data = _decode_object(event.data)
                    self._read_energy(data.get("energy"))
                    deltas.extend(self._read_event(data))
        return deltas

    def load(self, body: bytes) -> None:
        with _readable():
            data = _decode_object(body)
            self._read_energy(data.get("energy"))
            self._read_whole(data)

    @property
    def usage(self) -> Usage | None:
        """What has been reported so far, even of a reply that then failed."""
        with _readable():
            usage = self._usage()
            return usage and _checked(replace(usage, joules=self._joules))

    def finish(self) -> Reply:
        if self._stop is None:
            raise cut_stream()
        with _readable():
            return _checked(Reply(tuple(self._parts()), self._stop, self.usage))

    def _read_energy(self, energy: Json | None) -> None:
        if energy and energy.get("energy_joules") is not None:
            self._joules = float(energy["energy_joules"])

    @abstractmethod
    def _read_event(self, event: Json) -> Iterator[Delta]: ...

    @abstractmethod
    def _read_whole(self, body: Json) -> None: ...

    @abstractmethod
    def _parts(self) -> Iterator[ReplyPart]: ...

    @abstractmethod
    def _usage(self) -> Usage | None: ...


def _checked(parsed: _Parsed) -> _Parsed:
    """Structs take any value when they are built, and a log that holds a wrong one cannot open."""
    return msgspec.convert(msgspec.to_builtins(parsed), type(parsed), strict=False)


@contextmanager
def _readable() -> Iterator[None]:
    """Parsers index freely into the server's JSON; a wrong shape is the server's failure."""
    try:
        yield
    except WRONG_SHAPE as error:
        raise ProviderError("transient", f"the reply is not in this dialect ({error})") from error
