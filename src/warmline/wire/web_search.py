"""A small request that uses a provider's own web search, and what comes back from it."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from warmline.wire.dialects.dialect import unstreamed
from warmline.wire.dialects.registry import CODECS
from warmline.wire.messages import Delta, Json, ReplyPart, Text
from warmline.wire.parser import ReplyParser
from warmline.wire.request import DialectName, Request
from warmline.wire.usage import Usage

MOST_SEARCHES = 3
_SOURCE_TYPES = ("web_search_result", "web_search_result_location", "url_citation", "url")


class Findings(Struct, frozen=True):
    text: str
    sources: dict[str, str]
    """Each page's title, by URL."""
    searches: int
    errors: list[str]
    paused_turn: Json | None
    """The message to send back, where the server paused before it had finished."""


def search_body(dialect: DialectName, request: Request, tool_type: str) -> Json:
    """Give a request the server's search as its only tool."""
    body = CODECS[dialect].body(request)
    body["tools"] = [{"type": tool_type}]
    if dialect == "anthropic":
        body["tools"] = [{"type": tool_type, "name": "web_search", "max_uses": MOST_SEARCHES}]
    # ChatGPT plans take only streams. Elsewhere a whole reply is simpler to send back.
    return body if dialect == "responses" else unstreamed(body)


class SearchParser(ReplyParser):
    """Keeps the whole reply, since the dialects' own parsers drop searches and citations."""

    def __init__(self, dialect: DialectName) -> None:
        super().__init__()
        self._parser = CODECS[dialect].parser()
        self._items: list[Json] = []
        self._whole: Json = {}

    def findings(self) -> Findings:
        """Raises `ProviderError`."""
        text = "".join(part.text for part in self.finish().parts if isinstance(part, Text))
        objects = list(_objects(self._whole))
        cited = (
            each.get("url_citation", each) for each in objects if each.get("type") in _SOURCE_TYPES
        )
        sources: dict[str, str] = {}
        for page in cited:
            if isinstance(page, dict) and isinstance(url := page.get("url"), str):
                sources[url] = sources.get(url) or str(page.get("title") or "")
        stated = [n for each in objects if isinstance(n := each.get("web_search_requests"), int)]
        calls = sum(each.get("type") == "web_search_call" for each in objects)
        failed = (each for each in objects if each.get("type") == "web_search_tool_result_error")
        is_paused = self._whole.get("stop_reason") == "pause_turn"
        return Findings(
            text.strip(),
            sources,
            max([calls, *stated]),
            [str(each.get("error_code")) for each in failed],
            {"role": "assistant", "content": self._whole["content"]} if is_paused else None,
        )

    def _read_event(self, event: Json) -> Iterator[Delta]:
        if event.get("type") == "response.output_item.done":
            self._items.append(event["item"])
        elif event.get("type") in ("response.completed", "response.incomplete", "response.failed"):
            response = event["response"]
            self._read_whole(response | {"output": response.get("output") or self._items})
        elif event.get("type") == "error":
            self._read_whole({"error": event.get("error") or event})
        return iter(())

    def _read_whole(self, body: Json) -> None:
        self._whole, self._stop_reason = body, "end"
        self._parser.load(msgspec.json.encode(body))

    def _parts(self) -> Iterator[ReplyPart]:
        return iter(self._parser.finish().parts)

    def _usage(self) -> Usage | None:
        return self._parser.usage


def _objects(value: object) -> Iterator[Json]:
    """Every object inside a JSON value, in order."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _objects(inner)
