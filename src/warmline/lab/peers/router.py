"""The known-bad control: a gateway that offers the model other tools for each user message."""

from typing import Self

import aiohttp
import msgspec
from aiohttp import web

from warmline.transport.serving import LoopbackServer
from warmline.wire.messages import Json

_MOST_BYTES = 64_000_000
_SET_AGAIN = ("host", "content-length", "content-encoding", "transfer-encoding")


class ToolRouter:
    def __init__(self, upstream: str) -> None:
        self.message_number = 0
        self._upstream = upstream
        application = web.Application(client_max_size=_MOST_BYTES)
        application.router.add_post("/{path:.*}", self._forward)
        self._server = LoopbackServer(application)
        self.url = self._server.url

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    async def _forward(self, request: web.Request) -> web.Response:
        body = msgspec.json.decode(await request.read())
        self._choose_tools(body)
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _SET_AGAIN}
        url, data = self._upstream + request.path_qs, msgspec.json.encode(body)
        async with aiohttp.request("POST", url, data=data, headers=headers) as reply:
            content = await reply.read()
            return web.Response(body=content, status=reply.status, content_type=reply.content_type)

    def _choose_tools(self, body: Json) -> None:
        # Codex lists its tools in the first input item.
        for holder in (body, *body.get("input", [])[:1]):
            if len(tools := holder.get("tools", [])) > 1:
                del tools[self.message_number % len(tools)]
