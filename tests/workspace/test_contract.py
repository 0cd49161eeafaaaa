"""Each strategy through the real agent, judged by what the provider received."""

import shutil

import pytest

from tests.support.agents import CHAT, CLAUDE, GPT, KEY, breaks, call
from tests.support.catalogs import NO_DOWNLOADS, notes, put, results, use
from warmline.lab.script import Answer
from warmline.wire.messages import Text

needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
CHANGE = "echo 'def late_fee(): pass' > fees.py; git rm -q app.py; git add .; git commit -qm Fees"
STEPS = {
    "jit": [call("shell", command=CHANGE), call("grep", pattern="late_fee")],
    "listing": [call("shell", command=CHANGE), call("read", path="fees.py")],
    "map": [call("shell", command=CHANGE), use("repo_map", focus="late_fee")],
    "semantic": [call("shell", command=CHANGE), use("code_search", query="late fee")],
    "shell": [call("terminal", text=f"{CHANGE}\n"), call("terminal", text="cat fees.py\n")],
}
CONTEXTS = ["jit", "listing", "map", "semantic", pytest.param("shell", marks=needs_tmux)]


@pytest.fixture(autouse=True)
def no_downloads(bench):
    bench.settings(NO_DOWNLOADS)


@pytest.mark.parametrize("model", [CLAUDE, GPT, CHAT])
@pytest.mark.parametrize("context", CONTEXTS)
async def test_a_commit_and_a_restart_break_nothing(bench, context, model):
    change, look = STEPS[context]
    await bench.turn("Add a fee.", [change], model, context=context)
    await bench.turn("Find it.", [look], model, continue_latest=True)
    assert "def late_fee(): pass" in results(bench)[-1]
    assert breaks(bench.lab.exchanges) == []
    told = "New files since that commit:\nfees.py\nRemoved since that commit:\napp.py"
    expected = [f'<note topic="files 1">{told}</note>'] if context in ("listing", "map") else []
    assert notes(bench, "files 1") + notes(bench, "files 2") == expected


@pytest.mark.parametrize("context", ["map", "semantic"])
async def test_what_a_search_showed_is_sent_again_only_once_it_has_changed(bench, context):
    change, look = STEPS[context]
    edit = call("shell", command="echo 'def late_fee(days): pass' > fees.py")
    await bench.turn("go", [change, look, look, edit, look], context=context)
    _, first, second, _, third = results(bench)
    assert "def late_fee()" in first
    assert "shown above" in second
    assert "def late_fee()" not in second
    assert "def late_fee(days)" in third


@pytest.mark.parametrize("context", CONTEXTS)
async def test_a_teammate_reads_the_head_from_the_cache(bench, context, tmp_path, monkeypatch):
    bench.execute(["git", "clone", "-q", ".", tmp_path / "clone"])
    put(tmp_path / "clone", "mine.py", "def mine(): pass\n")
    padding = "Use tabs.\n" * 500  # A shorter head is not cached at all.
    for folder in (bench.workspace, tmp_path / "clone"):
        put(folder, "AGENTS.md", padding)
    await bench.turn("One task.", context=context)
    monkeypatch.setenv("WARMLINE_HOME", str(tmp_path / "other-home"))
    bench.settings(NO_DOWNLOADS)
    await bench.turn("Another.", context=context, workspace=tmp_path / "clone")
    first, second = bench.lab.exchanges
    assert (first.json["tools"], first.json["system"]) == (
        second.json["tools"],
        second.json["system"],
    )
    assert second.usage.cache_read > 0.75 * second.usage.prompt


async def test_after_compaction_the_changes_are_told_again(bench):
    bench.settings(f'{NO_DOWNLOADS}[models."{CLAUDE}"]\ncontext_window = 16000')
    steps = [call("shell", command=f"touch new{n}; yes {n} | head -2500") for n in range(8)]

    def script(exchange):
        if b"write a checkpoint" in exchange.prompt.blocks[-1].content:
            return Answer("## Goal\nMake files.")
        return steps.pop(0) if steps else Answer("done")

    bench.lab.script = script
    async with bench.agent(context="listing") as agent:
        await agent.turn(Text("Make files."))
    exchanges = bench.lab.exchanges
    assert all(b"## Goal" in exchanges[at].body for at in breaks(exchanges))
    assert "since that commit:\nnew0 new1 new2" in notes(bench, "files 1")[1]
    assert bench.last.json["system"] == exchanges[0].json["system"]


@needs_tmux
async def test_the_terminal_gets_no_key_and_needs_approval(bench):
    look = call("terminal", text="echo key=${ANTHROPIC_API_KEY:-none}\n")
    await bench.turn("go", [look], context="shell")
    assert "key=none" in results(bench)[-1]
    assert KEY.encode() not in bench.last.body
    await bench.turn("go", [look], context="shell", approve_all=False)
    assert results(bench)[-1].startswith("Denied")
