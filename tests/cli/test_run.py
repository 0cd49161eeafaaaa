"""`warmline run` and `warmline sessions`, as real processes."""

import json
import os
import resource
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agents import CLAUDE, MODELS, WARMLINE, breaks, call, wait_until
from tests.support.waits import BLOCKING_READ
from warmline.lab import demo
from warmline.lab.script import Answer, Fault, ScriptedCall
from warmline.wire.usage import Usage


def logs():
    return list(Path(os.environ["WARMLINE_HOME"]).glob("projects/*/sessions/*.jsonl"))


def assert_short_failure(done, code, *words):
    assert done.returncode == code, done.stderr
    message = done.stderr.strip().splitlines()[-1]
    assert all(word in message for word in words), message
    assert "Traceback" not in done.stderr
    assert len(message) < 450


@pytest.mark.parametrize("model", MODELS)
def test_it_fixes_a_failing_test_and_reports_what_was_billed(bench, model, tmp_path):
    sample = tmp_path / "sample"
    demo.copy_sample(sample)
    bench.lab.script = demo.script()
    done = bench.run("--yes", "--json", demo.PROMPT, model=model, cwd=sample)
    *events, result = map(json.loads, done.stdout.splitlines())
    assert bench.execute([sys.executable, "-m", "unittest"], cwd=sample).returncode == 0
    assert (done.returncode, result["type"], result["session"]) == (0, "result", logs()[0].stem)
    assert result["text"].startswith("Fixed")
    assert result["usage"] == sum((each.usage for each in bench.lab.exchanges), Usage()).counts()
    assert all("type" in event for event in events)
    assert breaks(bench.lab.exchanges) == []


def test_the_answer_goes_to_standard_output_and_all_else_to_standard_error(bench):
    bench.lab.script = [call("read", path="app.py"), Answer("It is \x1b]0;fine\x07.")]
    done = bench.run("explain", input="\ufeffpiped text\r\n")
    assert done.stdout == "It is \\x1b]0;fine\\x07.\n"
    assert b"explain\\n\\npiped text" in bench.last.body
    for words in ("read app.py", "cache write", "Hit rate", "on hits", "$0.00", "No cache breaks"):
        assert words in done.stderr


def test_a_denial_is_told_once(bench):
    bench.lab.script = [call("write", path="x", content="1"), Answer("done")]
    assert bench.run("task").stderr.count("Denied") == 1


def test_the_demo_needs_nothing_and_says_that_its_model_is_scripted(bench):
    done = bench.execute([WARMLINE, "demo"])
    assert done.returncode == 0
    assert "scripted" in done.stderr
    assert done.stderr.count("✗") == 1, "the tests fail before the fix, and only then"
    assert "+    if quantity >= BULK_QUANTITY" in done.stderr
    assert done.stderr.count("Keep-alive: ") == 2
    assert "No cache breaks" in done.stderr
    assert logs() == []


def test_after_kill_9_each_open_call_says_how_far_it_got(bench):
    calls = [
        ScriptedCall("shell", {"command": "touch began; sleep 60"}),
        ScriptedCall("shell", {"command": "ls"}),
    ]
    bench.lab.script = [Answer(calls=calls), Answer("done")]
    process = subprocess.Popen(
        bench.command("--yes", "task"), cwd=bench.workspace, stdin=subprocess.DEVNULL
    )
    wait_until((bench.workspace / "began").exists)
    assert_short_failure(bench.run("--continue", "meanwhile"), 2, "locked", "sessions fork")
    process.kill()
    process.wait()
    with logs()[0].open("ab") as log:
        log.write(b'{"type":"tool_finished","result":{"te\xc3')
    done = bench.run("--continue")
    assert (done.returncode, done.stdout) == (0, "done\n")
    assert bench.added_last().index("outcome is unknown") < bench.added_last().index(
        "never started"
    )
    assert logs()[0].with_suffix(".torn").read_bytes().endswith(b'"te\xc3\n')
    assert breaks(bench.lab.exchanges) == []


def test_ctrl_c_exits_130_and_ends_the_whole_process_group(bench):
    os.mkfifo(bench.workspace / "held")
    bench.lab.script = [call("shell", command="(sleep 60 > held &); sleep 60"), Answer("done")]
    process = subprocess.Popen(
        bench.command("--yes", "--json", "task"),
        cwd=bench.workspace,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )
    with (bench.workspace / "held").open() as held:
        process.send_signal(signal.SIGINT)
        assert held.read() == "", "the grandchild has let go of the pipe"
    assert json.loads(process.communicate()[0].splitlines()[-1])["ending"] == "interrupted"
    assert process.returncode == 130
    assert bench.run("--continue", "go on").returncode == 0


def test_sessions_are_private_and_can_be_listed_shown_forked_and_exported(bench):
    bench.lab.script = [call("read", path="app.py"), Answer("first answer"), Answer("in the fork")]
    bench.run("the task")

    def sessions(*arguments):
        return bench.execute([WARMLINE, "sessions", *arguments]).stdout

    [row] = json.loads(sessions("--json"))["sessions"]
    assert (row["title"], row["model"], row["steps"]) == ("the task", CLAUDE, 2)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (logs()[0], logs()[0].parent)] == [
        0o600,
        0o700,
    ]
    assert "first answer" in sessions("show", row["id"][:5])
    assert "value_59 = 59" in sessions("export", row["id"])
    original = logs()[0].read_text()
    assert sessions("export", "--json", row["id"]) == original
    fork = sessions("fork", row["id"]).strip()
    assert bench.execute([WARMLINE, "run", "--resume", fork, "more"]).stdout == "in the fork\n"
    assert breaks(bench.lab.exchanges) == []
    assert json.loads(sessions("show", "--json", fork))["usage"] == bench.last.usage.counts()
    assert sessions("export", "--json", row["id"]) == original


def test_no_key(bench, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert_short_failure(bench.run("task"), 2, "No API key", "ANTHROPIC_API_KEY")
    assert logs() == []


def test_a_wrong_key_loses_nothing(bench):
    bench.lab.script = [Answer("done")]
    wrong = bench.run("the task", env=os.environ | {"ANTHROPIC_API_KEY": "wrong"})
    assert_short_failure(wrong, 1, "refused the API key", "ANTHROPIC_API_KEY")
    assert bench.run("--continue").stdout == "done\n"
    assert b"the task" in bench.last.body


def test_an_unreachable_server(bench):
    bench.settings("[limits]\nretries = 1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert_short_failure(bench.run("--base-url", url, "task"), 1, "Cannot reach", url)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--model", "anthropic/unknown", "x"], 1, ["not found", "--model"]),
        (["--model", "sonnet", "x"], 2, ["Unknown model", "PROVIDER/NAME"]),
        (["--effort", "huge", "x"], 2, ["huge", "low"]),
        (["--role", "nobody", "x"], 2, ["nobody", "[roles]"]),
        (["--base-url", "localhost:80", "x"], 2, ["not a base URL"]),
        (["--continue", "x"], 2, ["no session"]),
        (["--resume", "../x", "x"], 2, ["No session"]),
        ([" "], 2, ["Give a prompt"]),
    ],
)
def test_bad_usage(bench, arguments, code, words):
    assert_short_failure(bench.run(*arguments), code, *words)


def test_a_settings_typo(bench):
    bench.settings('modle = "x"')
    assert_short_failure(bench.run("task"), 2, "config.toml", "modle", "`model`")


def test_a_newer_session_is_left_alone(bench):
    bench.lab.script = [Answer("done")]
    bench.run("task")
    newer = logs()[0].read_text().replace('"format":1', '"format":99') + "half a li"
    logs()[0].write_text(newer)
    assert_short_failure(bench.run("--continue", "more"), 2, "format 99", "Upgrade")
    assert logs()[0].read_text() == newer


def test_a_full_disk_stops_before_the_side_effect_and_loses_nothing(bench):
    bench.lab.script = [Answer("one"), call("write", path="x", content="y" * 9000), Answer("done")]
    bench.run("first")
    room = logs()[0].stat().st_size + 4000
    full = bench.run(
        "--yes",
        "--continue",
        "second",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert_short_failure(full, 1, "disk is full", "Free some space")
    assert not (bench.workspace / "x").exists()
    assert bench.run("--continue").stdout == "done\n"
    assert breaks(bench.lab.exchanges) == []


def test_a_failure_still_ends_the_json_with_a_result(bench):
    bench.lab.script = [Fault(400, "no such thing")]
    result = json.loads(bench.run("--json", "task").stdout.splitlines()[-1])
    assert (result["type"], result["ending"]) == ("result", "failed")
    assert "no such thing" in result["error"]


def test_the_library_example_runs(bench):
    bench.lab.script = [call("open_tickets", component="billing"), Answer("Start with 41.")]
    example = Path(__file__).parents[2] / "examples" / "triage.py"
    environ = os.environ | {"WARMLINE_MODEL": CLAUDE, "ANTHROPIC_BASE_URL": bench.lab.url}
    done = bench.execute([sys.executable, example], env=environ)
    assert "Start with 41." in done.stdout, done.stderr
    assert "Totals are off by a cent" in bench.added_last()


def test_ctrl_c_stops_a_run_whose_loop_is_blocked(bench):
    bench.lab.script = [call("read", path="app.py")]
    command = [sys.executable, "-c", BLOCKING_READ, *bench.command("--json", "Read it")[1:]]
    process = subprocess.Popen(
        command, cwd=bench.workspace, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    wait_until((bench.workspace / "blocked").exists)
    process.send_signal(signal.SIGINT)
    assert (
        json.loads(process.communicate(timeout=60)[0].splitlines()[-1])["ending"] == "interrupted"
    )
    assert process.returncode == 130


def test_continue_passes_over_a_start_that_failed(bench):
    bench.lab.script = [Answer("done")] * 2
    assert bench.run("The real task").returncode == 0
    (bench.workspace / ".claude/commands").mkdir(parents=True)
    (bench.workspace / ".claude/commands/release.md").write_text("Release.")
    assert bench.run("--mode", "plan", "/relase").returncode == 2
    assert bench.run("--continue", "Go on").returncode == 0
    assert b"The real task" in bench.last.body


def test_init_works_without_a_terminal(bench):
    bench.lab.script = [Answer("done")]
    assert "No command" not in bench.run("/init").stderr
    assert b"Write this repository's AGENTS.md" in bench.last.body
