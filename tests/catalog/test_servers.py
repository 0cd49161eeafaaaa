"""MCP servers in a session: real processes, real HTTP, and never a break."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from msgspec.structs import replace

from tests.support import mcp_listing, mcp_server
from tests.support.agents import CHAT, CLAUDE, MODELS, breaks, call, until
from tests.support.catalogs import (
    NO_DOWNLOADS,
    discover,
    listing_server,
    notes,
    put,
    results,
    server,
    tool,
    use,
)
from warmline.agent.questions import Answer as Choice
from warmline.catalog import discover as discover_module
from warmline.config.catalog import McpServer
from warmline.config.places import Home
from warmline.config.trust import set_trust
from warmline.errors import InputError
from warmline.lab.script import Answer
from warmline.session.events import Break, ToolFinished
from warmline.session.live import Notice
from warmline.transport.serving import LoopbackServer
from warmline.wire.messages import Text

ECHO = tool("echo", "Repeat the words.", words="string")


@pytest.fixture(autouse=True)
def never_a_break(bench, monkeypatch):
    monkeypatch.setattr(discover_module, "_SERVER_WAIT_SECONDS", 120)
    yield
    assert bench.shown(Break) == []


async def say(bench, agent, *steps):
    bench.lab.script = [*steps, Answer("done")]
    await agent.turn(Text("go on"))
    return results(bench)[-1] if steps else None


def is_alive(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


async def test_the_reference_server_is_connected_called_killed_and_called_again(bench, tmp_path):
    pids = tmp_path / "pids"
    launch = (
        f"import os, mcp_server_time as m; print(os.getpid(), file=open('{pids}', 'a')); m.main()"
    )
    bench.settings(NO_DOWNLOADS + server("time", "-c", launch))
    convert = use(
        "time__convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"
    )
    async with bench.agent() as agent:
        await say(bench, agent)
        assert not pids.exists()
        assert "discover will list: time" in notes(bench, "catalog")[0]
        assert "time__convert_time" in await say(bench, agent, discover("convert timezones"))
        assert "time__*: get_current_time, convert_time" in notes(bench, "catalog news")[0]
        assert "T21:00:00+09:00" in await say(bench, agent, convert)
        os.kill(int(pids.read_text()), signal.SIGKILL)
        assert "The MCP server time has stopped" in await say(bench, agent, convert)
        assert "T21:00:00+09:00" in await say(bench, agent, convert)
    assert not any(is_alive(int(process)) for process in pids.read_text().split())
    assert breaks(bench.lab.exchanges) == []

    await bench.turn("a new session", [discover("current time")], model=CHAT)
    assert '"timezone"' in results(bench)[-1]
    assert len(pids.read_text().split()) == 2


async def test_a_server_that_floods_changes_and_dies(bench, monkeypatch):
    monkeypatch.setenv("TOKEN", "sesame")
    more = 'env = { STARTS = "starts", SECRET = "${TOKEN}" }'
    bench.settings(NO_DOWNLOADS + server("x", mcp_server.__file__, more=more))
    async with bench.agent() as agent:
        assert await say(bench, agent, use("x__add", a=2, b=3)) == "5"
        assert await say(bench, agent, use("x__variable", name="SECRET")) == "sesame"
        assert await say(bench, agent, use("x__variable", name="ANTHROPIC_API_KEY")) == "unset"
        flood = await say(bench, agent, use("x__flood"))
        assert len(flood) < 30_000
        assert Path(flood.split("The whole is in ")[1].split(";")[0]).stat().st_size == 4_400_000
        await say(bench, agent, use("x__picture"))
        assert bench.shown(ToolFinished)[-1].result.images[0].media_type == "image/png"

        await say(bench, agent, use("x__evolve"))
        await until(lambda: "x__fresh" in agent.parts.runtime.catalog.entries)
        assert "nothing named 'x__flood'" in await say(bench, agent, use("x__flood"))
        assert (
            "New in the catalog:\nx__*: fresh\nGone (1): x__flood"
            in notes(bench, "catalog news")[-1]
        )
        death = await say(bench, agent, use("x__crash"))
        assert "out of cheese" in death
        assert "may or may not have taken effect" in death
    assert breaks(bench.lab.exchanges) == []


async def test_streamable_http_with_a_header_and_a_call_that_hangs(bench, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    remote = McpServer(url=f"http://127.0.0.1:{port}/mcp", headers={"x-who": "${WHO:-me}"})
    command = [sys.executable, mcp_server.__file__, str(port)]
    environ = {"STARTS": str(tmp_path / "starts")}
    async with bench.agent(mcp_servers={"far": remote}) as agent:
        with subprocess.Popen(command, env=environ, stderr=subprocess.DEVNULL) as process:
            try:
                await until(listening)
                assert await say(bench, agent, use("far__header", name="x-who")) == "me"
                # Only now, since a busy machine needs longer than this to connect.
                with monkeypatch.context() as patch:
                    far = agent.parts.runtime.catalog.servers["far"]
                    patch.setattr(far, "_settings", replace(remote, timeout=0.2))
                    assert "did not answer in 0.2s" in await say(bench, agent, use("far__hang"))
                assert await say(bench, agent, use("far__add", a=1, b=1)) == "2"
            finally:
                process.kill()
        for _ in range(2):
            assert "The MCP server far" in await say(bench, agent, use("far__add", a=1, b=1))
    assert breaks(bench.lab.exchanges) == []


async def test_a_late_server_costs_a_note_and_broken_ones_a_message(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(discover_module, "_SERVER_WAIT_SECONDS", 0)
    gate, file = tmp_path / "gate", tmp_path / "tools.json"
    bench.settings(
        NO_DOWNLOADS
        + listing_server("late", file, [ECHO, tool("reload")], gate)
        + listing_server(
            "mute", file, [ECHO, tool("reload")], tmp_path / "no", more="timeout = 0.2"
        )
        + '[mcp.absent]\ncommand = ["no-such-program"]\n'
        + '[mcp.keyless]\ncommand = ["server", "${NOT_SET}"]\n'
    )
    async with bench.agent() as agent:
        assert "late is still starting" in await say(bench, agent, discover("repeat"))
        gate.touch()
        await until(lambda: "late__echo" in agent.parts.runtime.catalog.entries)
        await say(bench, agent)
        assert "late__*: echo, reload" in bench.added_last()
        assert "no-such-program: No such file" in await say(bench, agent, use("absent__x"))
        assert "the variable NOT_SET" in await say(bench, agent, use("keyless__x"))
        assert "mute could not start: no answer" in await say(bench, agent, use("mute__echo"))

        file.write_text(json.dumps([tool("echo", "Repeat the words.", text="string")]))
        await say(bench, agent, use("late__reload"))
        await until(lambda: "late__reload" not in agent.parts.runtime.catalog.entries)
        await say(bench, agent)
        assert "look again before use (1): late__echo" in notes(bench, "catalog news")[-1]
    assert any("absent could not start" in notice.text for notice in bench.shown(Notice))
    assert breaks(bench.lab.exchanges) == []


async def test_a_server_that_was_down_is_tried_again_by_the_next_search(bench, tmp_path):
    file = tmp_path / "tools.json"
    file.write_text(json.dumps([ECHO]))
    bench.settings(NO_DOWNLOADS)
    program = tmp_path / "python"
    command = (str(program), "-S", mcp_listing.__file__, str(file))
    async with bench.agent(mcp_servers={"s": McpServer(command)}) as agent:
        assert "s could not start" in await say(bench, agent, discover("repeat"))
        program.symlink_to(sys.executable)
        await say(bench, agent, discover("repeat"))
        await until(lambda: "s__echo" in agent.parts.runtime.catalog.entries)
    assert breaks(bench.lab.exchanges) == []


async def test_a_server_that_connects_during_a_search_is_not_passed_over_in_silence(
    bench, tmp_path, monkeypatch
):
    monkeypatch.setattr(discover_module, "_SERVER_WAIT_SECONDS", 0)
    bench.settings(NO_DOWNLOADS + listing_server("s", tmp_path / "tools.json", [ECHO]))
    async with bench.agent() as agent:
        catalog = agent.parts.runtime.catalog

        async def slow_search(*arguments):
            await until(lambda: "s__echo" in catalog.entries)
            return []

        monkeypatch.setattr(catalog, "search", slow_search)
        assert "s is still starting" in await say(bench, agent, discover("repeat"))


async def test_arguments_are_checked_against_the_real_schema_even_past_a_stale_listing(
    bench, tmp_path
):
    file = tmp_path / "tools.json"
    bench.settings(NO_DOWNLOADS + listing_server("s", file, [ECHO]))
    await bench.turn("go", [use("s__echo", words=3), use("s__echo"), use("s__ecko")])
    wrong_type, missing, misspelt = results(bench)
    assert "words: 3 is not of type 'string'" in wrong_type
    assert '"required":["words"]' in wrong_type
    assert missing.endswith("'words' is a required property")
    assert "Did you mean s__echo?" in misspelt

    file.write_text(json.dumps([tool("echo", text="string")]))
    await bench.turn("go", [use("s__echo", words="a"), use("s__echo", text="a")])
    assert '"required":["text"]' in results(bench)[-2]
    assert results(bench)[-1] == '{"text": "a"}'


async def test_permissions_apply_to_the_real_tool(bench, tmp_path):
    looks = tool("look") | {"annotations": {"readOnlyHint": True}}
    servers = listing_server("s", tmp_path / "tools.json", [ECHO, tool("drop"), looks])
    bench.settings(NO_DOWNLOADS + servers + '[permissions]\ndeny = ["s__dr*"]\nallow = ["use"]')
    asked = []

    async def ask(question):
        asked.append(question.title)
        return Choice("always")

    steps = [use("s__echo", words="a"), use("s__echo", words="b"), use("s__drop")]
    await bench.turn("go", steps, approve_all=False, ask=ask)
    assert asked == ['s__echo {"words":"a"}']
    assert results(bench)[1:] == ['{"words": "b"}', "Denied: the rule s__dr* forbids it."]
    await bench.turn("go", [use("s__echo", words="a"), use("s__look")], mode="plan")
    assert "plan mode" in results(bench)[-2]
    assert results(bench)[-1] == "{}"


@pytest.mark.parametrize("name", [".warmline/config.toml", ".mcp.json"])
async def test_a_repositorys_servers_launch_only_once_it_is_trusted(bench, name):
    as_json = json.dumps({"mcpServers": {"s": {"command": "touch", "args": ["launched"]}}})
    as_toml = '[mcp.s]\ncommand = ["touch", "launched"]'
    put(bench.workspace, name, as_json if name == ".mcp.json" else as_toml)
    await bench.turn("go", [use("s__x")])
    assert "warmline trust" in bench.shown(Notice)[0].text
    assert not (bench.workspace / "launched").exists()
    set_trust(Home.find(), bench.workspace, trusted=True)
    await bench.turn("go", [use("s__x")])
    assert (bench.workspace / "launched").exists()


@pytest.mark.parametrize("model", MODELS)
async def test_a_tool_is_admitted_once_and_natively_where_the_route_can(bench, tmp_path, model):
    odd = tool("odd", "Repeat oddly.", **{"two words": "string"})
    bench.settings(NO_DOWNLOADS + listing_server("s", tmp_path / "tools.json", [ECHO, odd]))
    twice = Answer(calls=[*discover("repeat").calls] * 2)
    await bench.turn("go", [twice, call("s__echo", words="hi")], model)
    await bench.turn("again", [discover("repeat")], model, continue_latest=True)
    assert sum("already shown" in text for text in results(bench)[:2]) == 1
    assert results(bench)[2] == '{"words": "hi"}'
    assert results(bench)[3].count("already shown above") == 2
    body = bench.last.body.decode()
    assert (body.count("Repeat the words."), body.count("Repeat oddly.")) == (1, 1)
    native = body.count('"tool_addition"') + body.count('"additional_tools"')
    assert native == (model != CHAT)
    assert "s__odd (tool): Repeat oddly." in body
    assert breaks(bench.lab.exchanges) == []
    assert all(each.usage.cache_read for each in bench.lab.exchanges[1:])
    if model == CLAUDE:
        assert "inline-tools" in bench.lab.exchanges[0].headers["anthropic-beta"]


async def test_a_refusal_is_explained_without_the_secret(bench, monkeypatch):
    monkeypatch.setenv("TOKEN", "open-sesame-123")

    async def refuse(request):
        return web.Response(status=401)

    application = web.Application()
    application.router.add_route("*", "/mcp", refuse)
    site = LoopbackServer(application)
    site.start()
    leaks = server("leaks", "-c", "import sys; sys.exit(sys.argv[1])", "bad key ${TOKEN}")
    bench.settings(f'{leaks}[mcp.locked]\nurl = "{site.url}/mcp"')
    try:
        await bench.turn("go", [use("locked__x"), use("leaks__x")])
    finally:
        site.stop()
    assert "locked needs a sign-in" in results(bench)[0]
    assert "401" in results(bench)[0]
    assert '"bad key ${TOKEN}"' in results(bench)[1]


async def test_another_session_cannot_hide_this_ones_tools(bench, tmp_path):
    bench.settings(NO_DOWNLOADS + listing_server("s", tmp_path / "tools.json", [ECHO]))
    async with bench.agent() as agent:
        await say(bench, agent, discover("page"))
        await bench.turn("go", [discover("page")], mcp_servers={"s": McpServer(enabled=False)})
        assert "s__echo" in await say(bench, agent, discover("repeat"))


@pytest.mark.parametrize(
    ("table", "fix"),
    [('command = "python s.py"', "a list of words"), ("timeout = 5", "either `command` or `url`")],
)
async def test_a_mistake_in_a_servers_settings_names_it_and_the_fix(bench, table, fix):
    bench.settings(f"[mcp.docs]\n{table}")
    with pytest.raises(InputError, match=f'mcp."docs".*{fix}'):
        await bench.turn("go")
