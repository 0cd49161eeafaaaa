import pytest
from aiohttp import web

from tests.support.catalogs import results, use
from warmline.agent.questions import Answer
from warmline.transport.serving import LoopbackServer

PAGE = """<meta charset="latin-1"><script>alert(1)</script><nav>Menu</nav>
<h1>Café</h1><p>See <a href="/more">snake_case</a>.</p>"""


@pytest.fixture
def site():
    requests = []

    async def handle(request):
        requests.append(request.path)
        elsewhere = f"http://localhost:{request.url.port}/page"
        moves = {"/moved": "/page", "/away": elsewhere, "/loop": "/loop"}
        if request.path in moves:
            raise web.HTTPFound(moves[request.path])
        pages = {
            "/page": (PAGE.encode("latin-1"), "text/html"),
            "/deep": (b"<div>" * 2000 + b"bottom", "text/html"),
            "/long": (b"a" * 20_000 + b"the end", "text/plain"),
            "/odd": ("café".encode(), "text/plain; charset=hex"),
            "/huge": (b"a" * 5_100_000, "text/plain"),
            "/zip": (b"PK", "application/zip"),
        }
        if request.path not in pages:
            raise web.HTTPNotFound
        return web.Response(
            body=pages[request.path][0], headers={"content-type": pages[request.path][1]}
        )

    application = web.Application()
    application.router.add_get("/{path}", handle)
    server = LoopbackServer(application)
    server.requests = requests
    server.start()
    yield server
    server.stop()


def fetch(site, path, **more):
    return use("web_fetch", url=site.url + path, **more)


async def test_a_page_comes_as_bounded_text_and_only_once(bench, site):
    steps = [fetch(site, path) for path in ("/moved", "/page", "/deep", "/long")]
    await bench.turn("go", [*steps, fetch(site, "/long", offset=20_000)], mode="plan")
    page, again, deep, first, rest = results(bench)
    assert page == "# Café\n\nSee [snake_case](/more)."
    assert again == "The page is exactly as it was shown above."
    assert deep == "bottom"
    assert first.endswith("a\n\n[7 more characters. Go on with offset 20000.]")
    assert rest == "the end"


async def test_a_charset_that_is_none_is_read_as_utf8(bench, site):
    await bench.turn("go", [fetch(site, "/odd")])
    assert results(bench) == ["café"]


async def test_what_cannot_be_fetched_says_why(bench, site):
    causes = {
        "/gone": "404 Not Found",
        "/zip": "application/zip, not text",
        "/huge": "over 5,000,000 bytes",
        "/loop": "redirects more than 5 times",
        "/away": "moved to another host",
    }
    local_file = use("web_fetch", url=(bench.workspace / "app.py").as_uri())
    await bench.turn("go", [*(fetch(site, path) for path in causes), local_file])
    for cause, text in zip([*causes.values(), "not a web address"], results(bench), strict=True):
        assert cause in text
    assert "/page" not in site.requests


async def test_it_asks_first_and_once_for_each_host(bench, site):
    asked = []

    async def ask(question):
        asked.append((question.title, question.detail))
        return Answer("always" if len(asked) == 1 else "no")

    by_name = site.url.replace("127.0.0.1", "localhost") + "/deep"
    steps = [fetch(site, "/page"), fetch(site, "/long"), use("web_fetch", url=by_name)]
    await bench.turn("go", steps, approve_all=False, ask=ask)
    assert asked == [("web_fetch 127.0.0.1", f"{site.url}/page"), ("web_fetch localhost", by_name)]
    assert site.requests == ["/page", "/long"]


@pytest.mark.parametrize(
    ("settings", "fetched"),
    [
        ("", False),
        ('[permissions]\nallow = ["web_fetch(127.0.0.1)"]', True),
        ('[permissions]\nallow = ["web_fetch"]\n[sandbox]\nnetwork = false', False),
    ],
)
async def test_with_nobody_to_ask_it_needs_a_rule(bench, site, settings, fetched):
    bench.settings(settings)
    await bench.turn("go", [fetch(site, "/page")], approve_all=False)
    assert bool(site.requests) == fetched
