"""Someone who comes from Claude Code, in a real terminal."""

import json
import shutil
import sys

import pytest

from tests.support import mcp_listing
from tests.support.agents import CLAUDE, call
from tests.support.catalogs import put, tool
from tests.support.tmux import terminal
from warmline.lab.script import Answer


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_two_questions_then_their_rules_commands_and_servers_work(bench, scratch_home, tmp_path):
    bench.settings(f'model = "{CLAUDE}"\nbase_url = "{bench.lab.url}"')
    rules = {"permissions": {"allow": ["Bash(touch:*)"]}}
    put(bench.workspace, ".claude/settings.json", json.dumps(rules))
    put(bench.workspace, ".claude/commands/cost.md", "Estimate $0 from !`mkdir -v made`.")
    tools = put(tmp_path, "tools.json", json.dumps([tool("now", "Tell the time.")]))
    clock = {"command": sys.executable, "args": ["-S", mcp_listing.__file__, str(tools)]}
    put(scratch_home, ".claude.json", json.dumps({"mcpServers": {"clock": clock}}))
    bench.lab.script = [call("shell", command="touch x"), Answer("About a day.")]
    with terminal(bench.workspace) as pane:
        pane.start()
        pane.see("allow Bash(touch:*)")
        pane.answer("Trust this repository", 2)
        pane.see("server clock:")
        pane.answer("Use these from your Claude Code", 2)
        pane.see("/help for commands")
        pane.type("/skill:cost 8.6")
        pane.answer("Allow this command?", 1)
        pane.see("About a day.")
        pane.idle()
        pane.type("/mcp")
        pane.see("clock  starts when needed")
        pane.type("/mcp clock")
        pane.see("clock__now: Tell the time.")
        pane.see("clock: connected, 1 tool.")
        pane.type("/mcp login clock")
        pane.see("has no sign-in")
        pane.type("/exit")
        pane.start()
        shown = pane.until(lambda text: text.count("Warmline · ") == 2)
    assert shown.count("server clock:") == 1
    assert "Not in use yet" not in shown
    assert b"Estimate 8.6 from mkdir: created directory" in bench.last.body
    assert (bench.workspace / "x").exists()
