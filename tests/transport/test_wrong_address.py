"""A base URL that leads to a web server or a sign-in page, and not to an API."""

import pytest
from aiohttp import web

from warmline.transport.serving import LoopbackServer
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Text

PAGE = "<html><head><style>p {}</style><title>405 Not Allowed</title></head></html>"


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (302, "HTTP 302, a redirect to /login."),
        (308, "HTTP 308, a redirect to /login."),
        (405, "HTTP 405: 405 Not Allowed."),
    ],
)
async def test_it_is_named_at_once_and_recovery_is_not_advised(bench, request, status, said):
    paths = []

    async def answer(sent):
        paths.append(sent.path)
        return web.Response(status=status, text=PAGE, headers={"location": "/login?state=secret"})

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", answer)
    server = LoopbackServer(application)
    server.start()
    request.addfinalizer(server.stop)
    bench.base_url = lambda _: server.url
    async with bench.agent() as agent:
        with pytest.raises(ProviderError, match="Check --base-url") as raised:
            await agent.turn(Text("Go on."))
    assert said in str(raised.value)
    assert "recover" not in str(raised.value)
    assert paths == ["/v1/messages"]
