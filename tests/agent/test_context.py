"""`--context`: each way to see a repository keeps the contract, and stays with its session."""

import shutil

import pytest

from tests.support.agents import breaks, call
from tests.support.catalogs import NO_DOWNLOADS, notes, put, results, use
from warmline.errors import InputError
from warmline.lab.script import Answer
from warmline.session.live import Notice

needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")


def tool_names(exchange):
    return [tool["name"] for tool in exchange.json["tools"]]


@pytest.mark.parametrize(
    ("context", "step", "title", "found"),
    [
        ("listing", call("glob", pattern="*.py"), "# Files", "shop.py"),
        ("map", use("repo_map", focus="checkout_total"), "# Repository map", "def checkout_total"),
        ("semantic", use("code_search", query="checkout total"), "# Code search", "shop.py:1"),
    ],
)
async def test_a_context_joins_the_project_tier_and_is_frozen(bench, context, step, title, found):
    bench.settings(f'context = "{context}"\n{NO_DOWNLOADS}')
    put(bench.workspace, "app.py", "def run():\n    pass\n")
    bench.execute(["git", "commit", "-qam", "Add run"])
    write = call("write", path="shop.py", content="def checkout_total():\n    return 1\n")
    await bench.turn("go", [write, step])
    assert found in results(bench)[-1]
    assert bench.last.json["system"][1]["text"].startswith(
        f"# Project instructions\n\nUse tabs.\n\n{title}"
    )
    assert len(tool_names(bench.last)) == 10

    bench.settings(NO_DOWNLOADS)
    put(bench.workspace, "shop.py", "def checkout_total(tax):\n    return tax\n")
    await bench.turn("again", [step], continue_latest=True, context="jit")
    assert found in results(bench)[-1]
    assert any(f"keeps --context {context}" in notice.text for notice in bench.shown(Notice))
    assert notes(bench, "project instructions") == notes(bench, "catalog news") == []
    assert len(notes(bench, "files 1")) == (context != "semantic")
    assert breaks(bench.lab.exchanges) == []


async def test_a_subagent_shares_the_listing_and_takes_it_for_no_change(bench):
    await bench.turn("go", [call("agent", task="Look."), Answer("Seen.")], context="listing")
    parent, child, _ = bench.lab.exchanges
    assert child.json["system"] == parent.json["system"]
    assert b"instructions changed" not in child.body


@needs_tmux
def test_the_shell_context_has_one_tool_and_no_word_of_the_catalog(bench):
    bench.lab.script = [
        call("terminal", text="echo $((6 * 7))\n"),
        call("read", path="app.py"),
        Answer("done"),
    ]
    finished = bench.run("--context", "shell", "--yes", "go")
    assert (finished.returncode, finished.stdout.strip()) == (0, "done")
    assert tool_names(bench.last) == ["terminal"]
    assert b"\\n42" in bench.last.body
    assert b"There is no tool 'read' here" in bench.last.body
    assert b"catalog" not in bench.last.body
    assert breaks(bench.lab.exchanges) == []


@needs_tmux
async def test_without_tmux_a_new_session_carries_on_and_an_old_one_says_why_not(
    bench, tmp_path, monkeypatch
):
    await bench.turn("go", context="shell")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="only tool is the terminal"):
        await bench.turn("again", continue_latest=True)
    await bench.turn("go", context="shell")
    assert "needs tmux" in bench.shown(Notice)[-1].text
    assert len(tool_names(bench.last)) == 10
