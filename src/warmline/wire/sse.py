"""Server-sent events. HTTP libraries drop comments, and Neuralwatt reports energy in one."""

from collections.abc import Iterator

from msgspec import Struct


class ServerEvent(Struct, frozen=True):
    data: bytes
    is_comment: bool = False


class EventDecoder:
    """Event names are skipped: every dialect repeats them in the data."""

    def __init__(self) -> None:
        self._pending = b""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[ServerEvent]:
        *lines, self._pending = (self._pending + chunk).split(b"\n")
        events = []
        for ended_line in lines:
            line = ended_line.removesuffix(b"\r")
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif line.startswith(b":"):
                events.append(ServerEvent(line[1:].strip(), is_comment=True))
            elif not line and self._data:
                events.append(ServerEvent(b"\n".join(self._data)))
                self._data = []
        return events


def event_payloads(stream: bytes) -> Iterator[bytes]:
    """The data of each event in a whole stream."""
    return (event.data for event in EventDecoder().feed(stream) if not event.is_comment)
