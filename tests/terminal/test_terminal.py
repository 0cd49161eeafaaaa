"""The real program, in a real terminal."""

import asyncio
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.agents import CLAUDE, WARMLINE, breaks, call, extends, wait_until
from tests.support.tmux import terminal
from tests.support.waits import HELD, hold
from warmline.cache.kinds import KINDS
from warmline.clock import SystemClock
from warmline.lab.script import Answer, Fault, ScriptedCall

needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")


def configure(bench, more=""):
    bench.settings(f'model = "{CLAUDE}"\nbase_url = "{bench.lab.url}"\n{more}')


def begin(pane, *arguments):
    pane.start(*arguments)
    pane.see("/help for commands")


@needs_tmux
def test_a_working_session(bench):
    configure(bench)
    hold(bench.workspace)
    app, lab = bench.workspace / "app.py", bench.lab
    original = app.read_text()
    with terminal(bench.workspace) as pane:
        begin(pane)
        lab.script = [
            call("edit", path="app.py", old="value_1 = 1\n", new="value_1 = 100\n"),
            Answer("**Edited** it."),
        ]
        pane.type("Raise the value")
        pane.see("+value_1 = 100")
        pane.answer("Allow this edit of app.py?", 1)
        assert pane.see("Edited it.").count("+value_1 = 100") == 1
        pane.until(lambda text: re.search(r"k/1M · hits \d+% · \$0\.\d+ · cache \d:\d\d", text))
        pane.idle()

        lab.script = [HELD, Answer("Got both.")]
        pane.type("Run the build")
        pane.answer("Allow this command?", 1)
        pane.type("and lint too")
        pane.see("queued: and lint too")
        (bench.workspace / "held").write_text("built")
        pane.see("Got both.")
        pane.idle()
        assert "and lint too" in bench.added_last()

        lab.script = [Fault(stream="hang")]
        pane.type("Think for ever")
        pane.see("This reply will never")
        pane.press("Escape")
        pane.see("Interrupted.")

        lab.script = [
            Answer("It holds sixty values."),
            Answer("## Plan\n\n1. Remove it."),
            call("shell", command="rm app.py"),
            Answer("Understood."),
        ]
        pane.press("BTab")
        pane.see("plan mode ·")
        pane.type("What is in it?")
        pane.see("sixty values")
        pane.idle()
        assert "Carry out" not in pane.text()
        pane.type("Plan the next step")
        pane.see("1. Remove it.")
        pane.answer("Carry out this plan?", 1)
        pane.answer("Allow this command?", 3)
        pane.see("What should it do instead?")
        pane.type("Keep that file.")
        assert "You said no: Keep that file." in pane.see("Understood.")
        assert "Keep that file." in bench.added_last()
        assert breaks(lab.exchanges) == []

        pane.type("/rewind")
        pane.answer("Go back to before which message?", 6)
        pane.see("restored 1 file")
        assert app.read_text() == original
        lab.script = [Answer("Second try."), Answer("Resumed well.")]
        pane.type(", gently")
        pane.see("Second try.")
        assert b"Raise the value, gently" in bench.last.body
        assert bench.last.usage.cache_read > 0
        pane.idle()
        pane.press("C-c")
        pane.see("Ctrl-C again")
        pane.press("C-c")
        pane.see("Go on with `warmline --resume")

        pane.start("--resume")
        pane.answer("Resume which session?", 1)
        assert pane.see("Resumed session").count("Second try.") == 2
        pane.type("More")
        pane.see("Resumed well.")
        assert extends(*lab.exchanges[-2:])


@needs_tmux
def test_commands_mentions_and_paste(bench):
    configure(bench)
    (bench.workspace / "big.txt").write_text("many words on a line\n" * 1400)
    (bench.workspace / "shot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(99))
    bench.lab.script = [
        Answer("Seen."),
        Answer("An aside."),
        Answer("## Goal\nShort."),
        Answer("After."),
    ]
    with terminal(bench.workspace, columns=200) as pane:
        begin(pane)
        hold(bench.workspace)
        pane.type("!cat held")
        pane.see("Running cat held")
        (bench.workspace / "held").write_text("from-my-2nd-shell")
        pane.see("from-my-2nd-shell")
        pane.tmux("load-buffer", "-", given="first line @shot.png\nsecond line ")
        pane.tmux("paste-buffer", "-p")
        pane.press("@bi")
        pane.see("big.txt")
        pane.press("Tab")
        pane.press("Enter")
        pane.see("Seen.")
        pane.idle()
        for sent in (b".png\\nsecond line @big.txt", b"many words", b"image/png", b"my-2nd-shell"):
            assert sent in bench.last.body
        expected = {
            "/help": "Shift-Tab",
            "/context": "Stable tier",
            "/cache": "warm for another",
            "/cost": "Hit rate",
            "/jobs": "None is running",
            "/diff": "Nothing has changed",
            "/btw why?": "An aside.",
            "/effort low": "Effort is low",
            "/nonsense": "no command /nonsense",
        }
        for command, words in expected.items():
            pane.type(command)
            pane.see(words)
        pane.type("/model anthropic/claude-fable-5-1")
        pane.answer("breaks the warm cache", 2)
        pane.see(f"The model is {CLAUDE}")
        pane.type("/model")
        pane.see("anthropic/claude-opus-5-5")
        pane.answer("Which model?", 1)
        pane.type("/compact")
        pane.see("Compacted from about")
        pane.type("/cache")
        pane.see(KINDS["compaction"].explanation)
        pane.type("/fork")
        pane.see("The original is")
        pane.type("Go on")
        pane.see("After.")
        assert b"why?" not in bench.last.body
        pane.type("/clear")
        pane.see("Started a new session")


@needs_tmux
def test_the_first_run_asks_for_trust_and_a_model(bench):
    (bench.workspace / ".warmline").mkdir()
    (bench.workspace / ".warmline" / "config.toml").write_text('[permissions]\nallow = ["write"]')
    bench.settings("# mine\n")
    bench.lab.script = [call("write", path="x", content="1"), Answer("Hello there.")]
    with terminal(bench.workspace) as pane:
        pane.start("say hello")
        pane.answer("Trust this repository", 2)
        pane.answer("Whose model?", 7)
        pane.see("Which model?")
        pane.type("local")
        pane.see("At which address?")
        pane.press("C-u")
        pane.type(bench.lab.base_url("chat"))
        pane.see("Hello there.")
    assert (bench.workspace / "x").exists()
    saved = Path(os.environ["WARMLINE_HOME"], "config.toml").read_text()
    assert saved.startswith('# mine\nmodel = "chat/local"')


@needs_tmux
def test_escapes_are_harmless_no_color_is_honoured_and_the_terminal_is_restored(bench, monkeypatch):
    configure(bench)
    monkeypatch.setenv("NO_COLOR", "1")
    attack = "\x1b]0;owned\x07 &#27;[31m <b>tag</b>"
    bench.lab.script = [
        call("shell", command=r"echo $PPID; printf '\033]0;owned\007'; exit 1"),
        Answer(attack + " End."),
    ]
    with terminal(bench.workspace) as pane:
        pane.at_the_shell()
        pane.type(f"sh -c 'echo $$ > pid; exec {WARMLINE} --yes go'; stty -a")
        assert "\\x1b]0;owned\\x07" in (text := pane.see("End."))
        assert "<b>tag</b>" in text
        pane.tmux("resize-window", "-x", "50")
        pane.type("/help")
        assert pane.until(lambda text: "Ctrl-D" in text and "hits" in text).count("─") == 40
        assert "Show the cache's state, and explain\n" in pane.text()
        assert pane.tmux("display", "-p", "#{pane_title}").strip() != "owned"
        assert not re.search(r"\x1b\[(\d+;)*(3[0-8]|9\d)[;m]", pane.text("-e"))
        os.kill(int((bench.workspace / "pid").read_text()), signal.SIGTERM)
        assert re.search(r"(?<!-)\bicanon\b", pane.see("icanon"))


@needs_tmux
def test_a_line_typed_while_the_repository_is_mapped_is_not_lost(bench, tmp_path, monkeypatch):
    configure(bench)
    git, waiting = tmp_path / "bin" / "git", tmp_path / "waiting"
    git.parent.mkdir()
    git.write_text(
        f'#!/bin/sh\ncase "$*" in *cat-file*) : > {waiting}\n'
        f"while [ -e {waiting} ]; do sleep 0.05; done;; esac\n"
        f'exec {shutil.which("git")} "$@"\n'
    )
    git.chmod(0o755)
    monkeypatch.setenv("PATH", str(git.parent), prepend=":")
    bench.lab.script = [Answer("Heard you.")]
    with terminal(bench.workspace) as pane:
        pane.start("--context", "map")
        pane.until(lambda _: waiting.exists())
        pane.press("-l", "an early word")
        pane.see("> an early word")
        pane.press("Enter")
        pane.until(lambda text: "an early word" not in text)
        waiting.unlink()
        pane.see("Heard you.")
    assert b"an early word" in bench.lab.exchanges[0].body


def test_the_editor_and_history_search(bench, monkeypatch):
    configure(bench)
    monkeypatch.setenv("VISUAL", "sh -c 'echo written elsewhere > $0'")
    bench.lab.script = [Answer("One."), Answer("Two.")]
    with terminal(bench.workspace) as pane:
        begin(pane)
        pane.press("C-g")
        pane.see("> written elsewhere")
        pane.press("Enter")
        pane.see("One.")
        pane.idle()
        pane.press("C-r", "else")
        pane.until(lambda text: "I-search" in text and text.count("> written elsewhere") == 2)
        pane.press("Enter", "Enter")
        wait_until(lambda: len(bench.lab.exchanges) == 2)
        assert "written elsewhere" in bench.added_last()


def test_in_a_pipe_it_is_headless_and_a_mistyped_command_is_no_prompt(bench):
    configure(bench)
    bench.lab.script = [Answer("Piped.")]
    assert bench.execute([WARMLINE, "explain"], input="this").stdout == "Piped.\n"
    assert "Did you mean 'sessions'" in bench.execute([WARMLINE, "sesions"]).stderr


def test_a_flag_is_not_taken_for_a_mistyped_command(bench):
    configure(bench)
    bench.lab.script = [Answer("Flagged.")]
    command = [WARMLINE, "--model", "anthropic/claude-sonnet-5-5", "explain"]
    assert bench.execute(command).stdout == "Flagged.\n"


def test_the_shell_completes_commands(bench):
    words = {"_WARMLINE_COMPLETE": "bash_complete", "COMP_WORDS": "warmline ses", "COMP_CWORD": "1"}
    assert bench.execute([WARMLINE], env=os.environ | words).stdout == "plain,sessions\n"


@needs_tmux
def test_a_skill_is_a_command_and_todos_and_jobs_are_visible(bench):
    configure(bench)
    skill = bench.workspace / ".claude" / "skills" / "release"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text(
        "---\nname: release\ndescription: Cut a release\n---\nTag it twice."
    )
    todo = call(
        "use", name="todo", arguments={"items": [{"text": "Tag it", "status": "in_progress"}]}
    )
    hold(bench.workspace)
    bench.lab.script = [todo, call("shell", command="cat held", background=True), Answer("Begun.")]
    with terminal(bench.workspace) as pane:
        begin(pane, "--yes")
        pane.press("/rel")
        pane.see("Cut a release")
        pane.type("ease 2.0")
        for words in ("Begun.", "[>] Tag it", "running: Job 1 (cat held)"):
            pane.see(words)
        (bench.workspace / "held").write_text("")
        pane.see("Job 1 (cat held) exited with code 0.")
    assert b"Tag it twice." in bench.last.body


@needs_tmux
def test_typing_ahead_approves_nothing_and_esc_stops_everything(bench):
    configure(bench)
    bench.lab.script = [call("shell", command="touch x"), Answer("Never sent.")]
    with terminal(bench.workspace) as pane:
        begin(pane)
        pane.type("Do it")
        pane.see("Esc to cancel")
        pane.press("!touch ")
        pane.see("Send or clear your message")
        pane.type("1")
        pane.see("queued: !touch 1")
        pane.press("Escape")
        pane.see("Interrupted.")
        pane.see("> !touch 1")
    assert not list(bench.workspace.glob("[x1]"))
    assert len(bench.lab.exchanges) == 1


@needs_tmux
def test_failures_are_told_once_and_in_a_persons_words(bench):
    configure(bench, '[permissions]\ndeny = ["shell(rm*)"]')
    calls = [
        ScriptedCall("shell", {"command": "rm app.py"}),
        ScriptedCall("read", {"path": "absent.py"}),
        ScriptedCall("edit", {"path": "app.py", "old": "nothing like it", "new": "x"}),
    ]
    bench.lab.script = [
        Answer(calls=calls),
        call("agent", task="Make a file"),
        call("write", path="made.txt", content="".join(f"line {n}\n" for n in range(50))),
        Answer("Made."),
        Fault(stream="cut"),
        Answer("This reply will never be told twice."),
    ]
    with terminal(bench.workspace) as pane:
        begin(pane)
        pane.type("Go")
        pane.answer("The worker subagent asks. Allow writing made.txt?", 1)
        pane.see("told twice.")
        text = pane.idle()
    for once in ("forbids it", "✗ shell rm app.py", "This reply will", "+line 0", "+line 49"):
        assert text.count(once) == 1, once
    assert "  absent.py does not exist.\n" in text
    assert "  The text to replace was not found.\n" in text
    assert "✓ worker │ write made.txt" in text


@needs_tmux
def test_coming_back_to_a_cold_session_states_the_price(timed_bench):
    bench = timed_bench
    bench.clock.advance_to(SystemClock().now() - 7200)
    asyncio.run(bench.turn("Long ago"))
    with terminal(bench.workspace) as pane:
        pane.start("--continue")
        pane.until(lambda text: re.search(r"cache is cold: .* tokens in full, \$0\.\d+", text))
        pane.until(lambda text: re.search(r"cache cold, \$0\.\d+ to go on", text))
