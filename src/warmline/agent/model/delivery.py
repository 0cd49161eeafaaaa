"""Sends one attempt at a request through its provider's endpoint."""

from collections.abc import Callable

from msgspec.structs import replace

from warmline.agent.runtime import Runtime
from warmline.session.events import RouteChanged
from warmline.session.live import Notice
from warmline.session.recorder import Recorder
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Delta
from warmline.wire.parser import ReplyParser

# How a web server answers a POST that it knows nothing of.
_NO_API = (405, 501)


async def deliver(
    runtime: Runtime,
    recorder: Recorder,
    body: bytes,
    parser: ReplyParser,
    on_delta: Callable[[Delta], None],
    *,
    streams: bool,
) -> None:
    """The same bytes go again at once after a refused token, or to a local server's other port."""
    route = recorder.conversation.route
    endpoint = runtime.endpoints.of(route.model)

    async def send(base_url: str, *, may_renew: bool = True) -> None:
        request = await endpoint.request(
            base_url, route.model, route.capabilities, body, streams=streams
        )
        try:
            await runtime.transport.exchange(request.url, request.headers, body, parser, on_delta)
        except ProviderError as error:
            credential = endpoint.credential()
            # A refusal inside a stream has been fed to the parser, which cannot start again.
            is_refused = error.kind == "auth" and not parser.events
            if not (is_refused and credential and credential.discard(request) and may_renew):
                raise
            await send(base_url, may_renew=False)

    try:
        await send(route.base_url)
    except ProviderError as error:
        if error.kind != "unreachable" or not (other := endpoint.fallback_url(route.base_url)):
            raise
        try:
            await send(other)
        except ProviderError as second:
            # Whatever else listens on that port is not the server.
            if second.kind in ("unreachable", "not_found", "not_api") or second.status in _NO_API:
                raise ProviderError("unreachable", f"{error}; nor is it at {other}") from second
            raise
        recorder.record(RouteChanged(replace(route, base_url=other)))
        recorder.show(Notice(f"Found the server at {other}, not {route.base_url}.", "info"))
