"""An MCP server's resources, prompts and instructions, all of which only ever append."""

import socket
import subprocess
import sys

import pytest
from msgspec.structs import replace

from tests.catalog import library_server
from tests.support.agents import CHAT, breaks, until
from tests.support.catalogs import NO_DOWNLOADS, discover, results, server, use
from warmline.config.catalog import McpServer
from warmline.errors import InputError
from warmline.lab.script import Answer
from warmline.wire.messages import Text


async def say(bench, agent, *steps):
    bench.lab.script = [*steps, Answer("done")]
    await agent.turn(Text("go on"))
    return results(bench)[-1]


async def test_resources_prompts_instructions_and_a_call_that_hangs(bench):
    bench.settings(NO_DOWNLOADS + server("lib", library_server.__file__))
    async with bench.agent(CHAT) as agent:
        [prompt] = await agent.expand_command("mcp__lib__review", '"War and Peace" its length')
        assert prompt.text.endswith("Review War and Peace from this angle: its length.")
        assert agent.commands() == {"lib__review": "<title> [angle] Review a book."}
        with pytest.raises(InputError, match="needs title"):
            await agent.expand_command("lib:review", "angle=style")

        assert "library://rules" in await say(bench, agent, discover("lending rules"))
        assert await say(bench, agent, use("lib__rules")) == "Three weeks."
        assert await say(bench, agent, use("lib__book", title="A/B c")) == "The whole of A/B c."
        by_uri = use("lib__read_resource", uri="library://books/Emma")
        assert await say(bench, agent, by_uri) == "The whole of Emma."
        assert "'title' is a required" in await say(bench, agent, use("lib__book"))
        assert "refused" in await say(bench, agent, use("lib__read_resource", uri="library://no"))

        process = await say(bench, agent, use("lib__process"))
        library = agent.catalog.servers["lib"]
        settings, library._settings = library._settings, replace(library._settings, timeout=0.2)
        assert "the call was cancelled" in await say(bench, agent, use("lib__hang"))
        library._settings = settings
        assert await say(bench, agent, use("lib__process")) == process
        assert library.status == "connected, 2 tools, 2 resources, 1 prompt"
    assert bench.last.body.count(b"Quote page numbers.") == 1
    assert b"Quote page numbers." not in bench.lab.exchanges[0].body
    assert breaks(bench.lab.exchanges) == []


async def test_the_older_transport_and_a_list_of_the_only_tools(bench):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    remote = McpServer(url=f"http://127.0.0.1:{port}/sse", sse=True, tools=("process",))
    command = [sys.executable, library_server.__file__, str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        try:
            await until(listening)
            await bench.turn("go", [use("s__process"), use("s__hang")], mcp_servers={"s": remote})
        finally:
            process.kill()
    assert results(bench)[0].startswith(f"{process.pid}\n\n[The MCP server s says")
    assert "nothing named 's__hang'" in results(bench)[1]
