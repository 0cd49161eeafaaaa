"""Watching the work, and what can be typed, pasted and attached, in a real terminal."""

import re
import sys

from tests.support.agents import breaks, call, wait_until
from tests.support.tmux import terminal
from tests.support.waits import BLOCKING_READ, hold
from tests.terminal.test_terminal import begin, configure, needs_tmux
from warmline.lab.script import Answer, Fault

pytestmark = needs_tmux

PNG = b"\x89PNG\r\n\x1a\n" + bytes(99)


def record_output(pane, path):
    """Returns a function that gives every byte that the program has sent to the terminal."""
    path.touch()
    pane.tmux("pipe-pane", f"cat >> {path}")
    return path.read_bytes


def test_output_is_live_and_expands_and_the_user_is_called_back(bench, tmp_path, monkeypatch):
    configure(bench, "[terminal]\nlong_turn = 0")
    monkeypatch.setenv("LC_TERMINAL", "iTerm2")
    hold(bench.workspace)
    (bench.workspace / "fails.py").write_text("def total():\n    return 1  /  0\ntotal()\n")
    thoughts = "First the build.\n\n" + "Then a long look at the rest. " * 9 + "Last thought."
    bench.lab.script = [
        call("shell", command="seq -f 'step %g.' 20; printf '10%%\\r99%%\\n'; . ./held"),
        call("shell", command=f"seq -f 'case %g.' 9; {sys.executable} fails.py"),
        Fault(status=529, message="Overloaded", headers={"retry-after": "2"}),
        Answer("Divides by zero.", reasoning=thoughts),
    ]
    with terminal(bench.workspace) as pane:
        sent = record_output(pane, tmp_path / "sent")
        begin(pane)
        pane.type("Build it")
        pane.see("Allow this command?")
        wait_until(lambda: re.search(rb"\]9;Warmline: shell seq.*\a", sent()))
        pane.answer("Allow this command?", 1)
        assert "step 15." not in pane.see("step 20.\n  99%\n")
        pane.press("C-o")
        pane.see("step 1.\n")
        (bench.workspace / "held").write_text("")
        pane.answer("Allow this command?", 1)
        pane.until(lambda text: re.search(r"Overloaded.*; trying again in [12]s \(Esc", text))
        text = pane.see("Divides by zero.")
        assert text.count("step 1.\n") == 1
        assert "\n      return 1  /  0\n" in text
        assert re.search(r"Thought.*: First the build\. .*Ctrl-O", text)
        assert "case 1." not in text
        wait_until(lambda: b"]9;Warmline: Divides by zero." in sent())
        pane.press("C-o")
        pane.see("Last thought.")
        pane.press("C-o")
        pane.see("case 1.")


def test_pastes_keys_and_pictures(bench, tmp_path, monkeypatch):
    configure(bench)
    xclip, shot = tmp_path / "bin" / "xclip", tmp_path / "a shot.png"
    xclip.parent.mkdir()
    xclip.write_text(f"#!/bin/sh\ncat '{shot}'")
    xclip.chmod(0o755)
    monkeypatch.setenv("PATH", str(xclip.parent), prepend=":")
    monkeypatch.setenv("DISPLAY", ":none")
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    log = "!touch ran @app.py\n" + "".join(f"log line {n}\n" for n in range(40))
    bench.lab.script = [Answer("Read it."), Answer("Saw both."), Answer("Wrote it.")]
    with terminal(bench.workspace, columns=160) as pane:
        begin(pane)
        pane.paste(log)
        pane.see("> [Pasted text #1, 41 lines]")
        pane.press("BSpace")
        pane.paste(log)
        pane.press("-l", "\x1b[13;2uwhy?\x1b[27;2;13~See @app.py:2-3 @src/gone.py")
        pane.see("> [Pasted text #2, 41 lines]\n  why?\n  See")
        pane.press("Enter")
        text = pane.see("Read it.")
        assert "log line 20" not in text
        assert "Attached app.py, lines 2-3 of 60.\n  src/gone.py is not attached" in text
        assert rb"log line 39\n\nwhy?\nSee" in bench.last.body
        assert b"value_9 " not in bench.last.body
        assert not (bench.workspace / "ran").exists()
        pane.idle()

        pane.press("C-v")
        pane.see("The clipboard holds no picture.")
        shot.write_bytes(PNG)
        pane.press("C-v")
        pane.see("> [Picture #1]")
        pane.press("Space")
        pane.paste(str(shot).replace(" ", r"\ "))
        pane.press("Enter")
        assert "Attached the picture a shot.png." in pane.see("Saw both.")
        assert bench.last.body.count(b"image/png") == 2
        pane.idle()

        pane.type("/init be brief")
        pane.see("Wrote it.")
        assert "Write this repository's AGENTS.md" in bench.added_last()
        assert breaks(bench.lab.exchanges) == []


def test_a_job_wakes_the_agent_and_the_conversation_rewinds_alone(bench):
    configure(bench)
    hold(bench.workspace)
    bench.lab.script = [
        call("shell", command="cat held > built; exit 3", background=True),
        call("job", id="1", action="wait"),
        Answer("Stopped waiting."),
        Answer("The build failed."),
    ]
    with terminal(bench.workspace) as pane:
        begin(pane, "--yes")
        pane.type("Build it")
        pane.see("▸ job wait 1")
        pane.type("Do not wait")
        pane.see("Stopped waiting.")
        pane.idle()
        (bench.workspace / "held").write_text("kept")
        pane.see("The build failed.")
        assert "exited with code 3" in bench.added_last()
        assert breaks(bench.lab.exchanges) == []
        pane.idle()
        pane.type("/rewind conversation")
        pane.answer("Go back to before which message?", 1)
        pane.see("left the files")
        assert (bench.workspace / "built").read_text() == "kept"
        pane.until(lambda text: re.search(r"\$0\.\d*[1-9]\d* · /help for commands", text))
        assert len(bench.lab.exchanges) == 4


def test_ctrl_c_stops_a_call_that_blocks_the_loop(bench, tmp_path):
    configure(bench)
    program = tmp_path / "blocking.py"
    program.write_text(BLOCKING_READ)
    bench.lab.script = [call("read", path="app.py"), Answer("Still here.")]
    with terminal(bench.workspace) as pane:
        pane.at_the_shell()
        pane.type(f"{sys.executable} {program} 'Read it'")
        wait_until((bench.workspace / "blocked").exists)
        pane.press("a draft", "C-c")
        pane.see("Interrupted.")
        pane.see("> a draft")
        pane.idle()
        pane.press("Enter")
        pane.see("Still here.")
        assert "the user interrupted" in bench.added_last()
