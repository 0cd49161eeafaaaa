"""Servers over HTTP: bad tools, lost sessions, structured results and OAuth."""

import asyncio
import threading
import urllib.request

import pytest
from aiohttp import web
from click.testing import CliRunner

from tests.catalog.remote_server import RemoteServer
from tests.support.agents import breaks
from tests.support.catalogs import NO_DOWNLOADS, discover, results, tool, use
from warmline.cli.commands import catalog
from warmline.lab.script import Answer
from warmline.session.live import Notice
from warmline.wire.messages import Text

PING = use("far__ping")


@pytest.fixture
def remote(bench):
    remote = RemoteServer()
    remote.tools = [tool("ping", "Answer.")]
    remote.site.start()
    bench.settings(f'{NO_DOWNLOADS}[mcp.far]\nurl = "{remote.url}"\n')
    yield remote
    remote.site.stop()


@pytest.fixture
def browser(monkeypatch):
    """Follows redirects, as a person who agrees to everything would."""
    opened = []

    def visit(url):
        opened.append(url)
        urllib.request.urlopen(url, timeout=30).close()

    monkeypatch.setattr(
        "warmline.catalog.mcp.oauth.open_browser",
        lambda url: threading.Thread(target=visit, args=[url], daemon=True).start(),
    )
    return opened


async def say(bench, agent, *steps):
    bench.lab.script = [*steps, Answer("done")]
    await agent.turn(Text("go on"))
    return results(bench)[-1]


def refusing_with_400():
    error = {"code": -32000, "message": "Bad Request: No valid session ID provided"}
    return web.json_response({"jsonrpc": "2.0", "id": None, "error": error}, status=400)


def refusing_in_plain_text():
    return web.Response(text="Bad Request: No valid session ID provided", status=400)


@pytest.fixture(params=["http", "sse"])
def either_transport(request, bench, remote):
    if request.param == "sse":
        bench.settings(f'{NO_DOWNLOADS}[mcp.far]\nurl = "{remote.site.url}/sse"\nsse = true')


@pytest.mark.usefixtures("either_transport")
@pytest.mark.parametrize("refusal", [None, refusing_with_400, refusing_in_plain_text])
async def test_a_restarted_server_gets_a_new_session_and_the_call_once(bench, remote, refusal):
    remote.lost_session = refusal or remote.lost_session
    async with bench.agent() as agent:
        for _ in range(3):
            assert await say(bench, agent, PING) == "ok"
            remote.sessions.clear()
    assert remote.calls == ["ping"] * 3
    assert bench.shown(Notice) == []
    assert breaks(bench.lab.exchanges) == []


async def test_one_bad_tool_costs_at_most_itself(bench, remote):
    mended = [
        {"name": "untyped", "inputSchema": {"properties": {"a": {"type": "string"}}}},
        {"name": "bare"},
        {"name": "nulls", "description": None, "inputSchema": {"type": "object", "required": None}},
        tool("output") | {"outputSchema": {"type": "array"}, "annotations": "none"},
        {"name": "pattern", "inputSchema": {"patternProperties": {"\\p{L}": {}}}},
        {"name": "dialect", "inputSchema": {"$schema": "http://["}},
        {"name": "ref", "inputSchema": {"properties": {"a": {"$ref": "#/b"}}, "b": [1]}},
    ]
    remote.tools += [*mended, {"name": "hopeless", "inputSchema": "?"}, {"inputSchema": {}}, 7]
    names = ["ping", *(each["name"] for each in mended)]
    await bench.turn("go", [use(f"far__{name}", a="b") for name in names])
    assert remote.calls == names
    assert len(bench.shown(Notice)) == 3
    assert "left 'hopeless' out of its tools" in bench.shown(Notice)[0].text


@pytest.mark.parametrize(
    "result", [{"code": -32000, "message": "Out of cheese"}, {"content": [], "isError": "very"}]
)
async def test_a_call_that_fails_leaves_the_session_as_it_is(bench, remote, result):
    good, remote.result = remote.result, result
    async with bench.agent() as agent:
        assert "The server" in await say(bench, agent, PING)
        remote.result = good
        assert await say(bench, agent, PING) == "ok"
    assert len(remote.sessions) == 1


@pytest.mark.parametrize(
    ("text", "shown"),
    [("Found 1 row.", 'Found 1 row.\n{"rows":[7]}'), ('{"rows": [7]}', '{"rows": [7]}')],
)
async def test_structured_content_reaches_the_model_once(bench, remote, text, shown):
    remote.result = {
        "content": [{"type": "text", "text": text}],
        "structuredContent": {"rows": [7]},
    }
    await bench.turn("go", [PING])
    assert results(bench) == [shown]


@pytest.mark.usefixtures("either_transport")
@pytest.mark.parametrize("status", [400, 500])
async def test_an_http_error_costs_only_its_call(bench, remote, status):
    async def refuse():
        return web.Response(status=status, text="session_id is no argument of this tool")

    remote.mishaps["tools/call"] = refuse
    async with bench.agent() as agent:
        assert "The server refused the call" in await say(bench, agent, PING)
        sessions = set(remote.sessions)
        assert await say(bench, agent, PING) == "ok"
    assert remote.sessions == sessions


@pytest.mark.usefixtures("either_transport")
async def test_a_result_of_megabytes_arrives(bench, remote):
    remote.streams = True
    remote.result = {"content": [{"type": "text", "text": "word " * 400_000 + "end"}]}
    await bench.turn("go", [PING])
    assert results(bench)[0].endswith("word end")


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ({"content": [{"type": "text", "text": "a"}, {"type": "smell"}]}, 'a\n{"type":"smell"}'),
        ({"structuredContent": {"rows": [7]}}, '{"rows":[7]}'),
        ({"rows": [7]}, '{"rows":[7]}'),
        ({"content": "plain"}, "plain"),
    ],
)
async def test_a_malformed_result_still_gives_its_data(bench, remote, result, shown):
    remote.result = result
    await bench.turn("go", [PING])
    assert results(bench) == [shown]


async def test_a_list_that_hangs_or_repeats_does_not_cost_the_tools(bench, remote):
    bench.settings(f'{NO_DOWNLOADS}[mcp.far]\nurl = "{remote.url}"\ntimeout = 6')
    remote.mishaps["resources/list"] = asyncio.Event().wait
    remote.page = {"nextCursor": "same"}
    await bench.turn("go", [PING])
    assert results(bench) == ["ok"]
    assert [each.text for each in bench.shown(Notice)] == [
        "The MCP server far did not list its resources in time."
    ]


async def test_a_pattern_is_left_to_the_server(bench, remote):
    slow = {"a": {"pattern": "^([a-z]+ ?)*$"}}
    remote.tools = [{"name": "ping", "inputSchema": {"properties": slow, "required": ["b"]}}]
    await bench.turn("go", [use("far__ping", a="a!"), use("far__ping", a="a!", b=1)])
    assert "'b' is a required property" in results(bench)[0]
    assert results(bench)[1] == "ok"


async def test_sign_in_refresh_and_sign_out(bench, remote, browser, scratch_home, monkeypatch):
    def command(*arguments):
        return CliRunner().invoke(catalog.command, arguments, catch_exceptions=False).output

    monkeypatch.chdir(bench.workspace)
    remote.guarded = True
    await bench.turn("go", [discover("answer"), PING])
    assert all("warmline catalog login far" in text for text in results(bench))
    assert browser == []

    assert "Signed in to far: connected, 1 tool." in await asyncio.to_thread(
        command, "login", "far"
    )
    async with bench.agent() as agent:
        assert await say(bench, agent, PING) == "ok"
        stored = b"".join(path.read_bytes() for path in scratch_home.rglob("*") if path.is_file())
        assert not any(token.encode() in stored for token in remote.tokens | remote.refresh_tokens)

        remote.tokens.clear()
        assert await say(bench, agent, PING) == "ok"
        assert [grant for grant, _ in remote.grants] == ["authorization_code", "refresh_token"]

        await asyncio.to_thread(command, "logout", "far")
        assert "needs a sign-in" in await say(bench, agent, PING)
        await agent.catalog.server_named("far").sign_in(lambda text: None)
        assert await say(bench, agent, PING) == "ok"
    assert len(browser) == 2


async def test_a_registered_client_with_and_without_a_person(bench, remote, browser, monkeypatch):
    monkeypatch.setenv("SECRET", "sesame")
    remote.guarded = True
    server = f'{NO_DOWNLOADS}[mcp.far]\nurl = "{remote.url}"\n[mcp.far.oauth]\nclient_id = "ours"\n'
    secret = (
        f'client_secret = "${{SECRET}}"\nissuer = "{remote.site.url}"\nclient_credentials = true'
    )
    bench.settings(server + secret)
    await bench.turn("go", [PING])
    bench.settings(server)
    async with bench.agent() as agent:
        await agent.catalog.server_named("far").sign_in(lambda text: None)
        await say(bench, agent, PING)
    assert results(bench) == ["ok", "ok"]
    assert remote.grants == [("client_credentials", "ours"), ("authorization_code", "ours")]
