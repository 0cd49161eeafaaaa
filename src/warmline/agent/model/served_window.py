"""Asks Ollama for a model's real context window, past which it silently drops messages."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from warmline.agent.runtime import Runtime
from warmline.session.recorder import Recorder

# The head and a few files already fill less than this.
_ROOM_TO_WORK = 32_000


class _Loaded(Struct):
    name: str
    context_length: int = 0


class _Listing(Struct):
    models: list[_Loaded]


class ServedWindows:
    def __init__(self, runtime: Runtime, recorder: Recorder) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._known: dict[str, int | None] = {}
        """None for a server that does not tell."""

    def of(self, model: str) -> int | None:
        return self._known.get(model)

    async def learn(self) -> None:
        """A model is listed only once it is loaded, so this is asked until it is."""
        route = self._recorder.conversation.route
        path = self._runtime.rules(route.model).window_path
        if not path or route.model in self._known:
            return
        endpoint = self._runtime.endpoints.of(route.model)
        usual = await endpoint.request(
            route.base_url, route.model, route.capabilities, b"", streams=False
        )
        url = route.base_url.removesuffix("/v1") + path
        body = await self._runtime.transport.get(url, usual.headers)
        listing = None
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            listing = msgspec.json.decode(body or b"", type=_Listing)
        if listing is None:
            self._known[route.model] = None
            return
        name = route.model.partition("/")[2].lower()
        for loaded in listing.models:
            if loaded.name.lower() in (name, f"{name}:latest") and loaded.context_length > 0:
                self._note(route.model, loaded.context_length)

    def _note(self, model: str, window: int) -> None:
        self._known[model] = window
        if window < _ROOM_TO_WORK:
            self._recorder.warn(
                f"Ollama gives {model} a window of only {window:,} tokens, and silently drops what "
                "does not fit. Restart it with OLLAMA_CONTEXT_LENGTH=65536 or more."
            )
