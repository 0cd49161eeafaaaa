"""Encodes one conversation's requests in turn, without encoding its old turns again."""

import msgspec
from msgspec.structs import replace

from warmline.wire.adapting import adapted
from warmline.wire.dialects.dialect import Codec
from warmline.wire.messages import Json, Turn
from warmline.wire.request import Request

# Markers move among the last turns, and a side request may add a few.
_OPEN_TURNS = 8


class RequestEncoder:
    """Gives the bytes of `Codec.encode`, as every dialect encodes each turn by itself."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._turns: list[Turn] = []
        self._items = b""
        """Those turns as items of a JSON list, with commas between."""
        self._settings: object = None

    def encode(self, request: Request) -> bytes:
        turns, field = list(request.turns), self._codec.history_field
        done = len(self._turns)
        if turns[:done] != self._turns or _settings(request, done) != self._settings:
            done, self._items = 0, b""
        settled = max(len(turns) - _OPEN_TURNS, done)
        opening = len(self._body(request, 0, 0)[field])
        if items := self._body(request, done, settled)[field][opening:]:
            self._items = b",".join(filter(None, [self._items, msgspec.json.encode(items)[1:-1]]))
        self._turns, self._settings = turns[:settled], _settings(request, settled)
        body = self._body(request, settled, len(turns))
        if self._items:
            body[field].insert(opening, msgspec.Raw(self._items))
        return msgspec.json.encode(body)

    def _body(self, request: Request, start: int, end: int) -> Json:
        """The request with only some of its turns."""
        marked = frozenset(i - start for i in range(start, end) if i in request.markers.turns)
        markers = replace(request.markers, turns=marked)
        part = replace(request, turns=request.turns[start:end], markers=markers)
        return self._codec.body(adapted(part))


def _settings(request: Request, turns: int) -> object:
    """All that shapes the first turns, apart from their content."""
    marked = request.markers.turns.difference(range(turns, len(request.turns)))
    return request.capabilities, request.markers.ttl, marked
