"""What a fleet leaves behind: branches, logs, result rows, and a checkout as it was."""

import json
import shutil

import pytest

from tests.support.agents import CHAT, KEY, WARMLINE, call
from tests.support.fleets import held_until, statuses, task
from tests.support.tmux import terminal
from warmline.lab.script import Answer, Fault


def files_in(folder):
    """All but what a new branch adds."""
    added = (".git/objects", ".git/refs/heads/warmline", ".git/logs/refs/heads/warmline")
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file() and not str(path.relative_to(folder)).startswith(added)
    }


def test_each_task_ends_as_a_branch_a_log_and_a_row_and_the_checkout_is_untouched(fleet):
    (fleet.repository / "app.py").write_text("uncommitted\n")
    before = files_in(fleet.repository)
    own_commit = "echo 1 > one && git add one && git commit -qm Mine && echo 2 > two && rm app.py"
    fleet.scripts["commits"] = [call("shell", command=f"{own_commit} && git branch stray")]
    fleet.scripts["idle"] = []
    fleet.write("writes", "commits", "idle")

    done = fleet.run("--json", "--workers", "2")

    assert done.returncode == 0, done.stderr
    assert "without your uncommitted changes" in done.stderr
    assert files_in(fleet.repository) == before
    assert fleet.git("diff", "--name-status", "main", "warmline/tasks/writes") == "A\twrites.txt"
    assert fleet.git("log", "--format=%s", "main..warmline/tasks/commits").splitlines() == [
        "Do <task commits>.",
        "Mine",
    ]
    assert fleet.git("ls-tree", "--name-only", "warmline/tasks/commits") == "AGENTS.md\none\ntwo"
    assert fleet.git("rev-parse", "warmline/tasks/idle") == fleet.git("rev-parse", "main")
    assert fleet.git("fsck", "--strict", "--no-dangling") == ""
    assert sorted(fleet.stored()) == ["commits", "idle", "writes"]
    assert list(fleet.home.glob("worktrees/*/*")) == []

    row = json.loads(done.stdout)["results"][0]
    shown = fleet.bench.execute([WARMLINE, "sessions", "show", row["session"], "--json"])
    assert json.loads(shown.stdout)["usage"] == row["cost"]["usage"]
    assert row["text"] == "Finished writes."


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_no_command_can_change_the_checkout_or_another_task(fleet):
    attempt = f"touch {fleet.repository}/mine ../beside; git -C {fleet.repository} branch mine"
    fleet.scripts["a"] = [call("shell", command=attempt)]
    fleet.write(task("a", accept=attempt))
    before = files_in(fleet.repository)
    (row,) = fleet.report(code=1)["results"]
    assert files_in(fleet.repository) == before
    assert row["reason"].count("Read-only file system") == 3


def test_acceptance_decides_and_a_failed_task_does_not_stop_the_rest(fleet):
    fleet.scripts["broken"] = [Fault(400, "no such thing")]
    fleet.scripts["declined"] = [Answer("No.", stop="refusal")]
    fleet.scripts["endless"] = lambda _: call("glob", pattern="*")
    fleet.write(
        "broken",
        "declined",
        "endless",
        task("good", accept='touch litter; test -f good.txt && test -z "$ANTHROPIC_API_KEY"'),
        task("bad", accept="echo '1 test failed'; exit 3"),
        task("slow", accept="exec sleep 60", accept_timeout=0.2),
        "unchecked",
    )
    report = fleet.report("--workers", "1", "--max-steps", "3", code=1)
    broken, *others = [(row["status"], row["reason"]) for row in report["results"]]
    assert broken[0] == "failed"
    assert "HTTP 400: no such thing" in broken[1]
    assert others == [
        ("failed", "The model declined."),
        ("failed", "Stopped at the limit of 3 steps, which [limits] sets for each task."),
        ("accepted", ""),
        ("rejected", "1 test failed\n[exit code 3]"),
        ("rejected", "[timed out after 0.2s: killed]"),
        ("done", ""),
    ]
    assert fleet.git("diff", "--name-only", "main", "warmline/tasks/good") == "good.txt"
    total = report["total"]
    assert total["dollars_per_accepted"] == pytest.approx(total["cost"]["dollars"] / 2)

    sent = len(fleet.exchanges)
    again = fleet.run()
    assert (again.returncode, len(fleet.exchanges)) == (1, sent)
    assert "bad: rejected" in again.stdout
    assert "1 task with no acceptance command" in again.stdout


def test_two_policies_are_compared_on_the_same_tasks_by_role(fleet):
    def by_lifetime(exchange):
        if b"tool_result" in exchange.body:
            return Answer("Done.")
        is_long = '"1h"' in json.dumps(exchange.json["messages"])
        return call("write", path="policy", content="long" if is_long else "short")

    fleet.settings('[roles.fixer]\nprompt = "Fix things."')
    fleet.scripts["*"] = by_lifetime
    fleet.scripts["helped"] = [call("agent", task="Do <task helper>.")]
    fleet.write(task("picky", role="fixer", accept="grep long policy"), "helped")
    flags = ("--policy", "default", "--policy", "long:ttl=1h", "--workers", "2")

    report = fleet.report(*flags, code=1)

    assert statuses(report) == {
        "picky": "rejected",
        "picky@long": "accepted",
        "helped": "done",
        "helped@long": "done",
    }
    assert [(each["role"], each["policy"], each["accepted"]) for each in report["groups"]] == [
        ("fixer", "default", 0),
        ("fixer", "long", 1),
        ("headless", "default", 1),
        ("headless", "long", 1),
    ]
    assert all(b"Fix things." in each.body for each in fleet.requests("picky"))
    assert report["total"]["cost"]["usage"] == {
        kind: sum(each.usage.counts()[kind] for each in fleet.exchanges)
        for kind in ("uncached", "cache_write", "cache_read", "output")
    }
    assert fleet.prefix_writes(fleet.pings[0].usage.prompt) == 1
    (comparison,) = report["comparisons"]
    ratio = comparison["other"]["cost"]["dollars"] / 2 / comparison["first"]["cost"]["dollars"]
    assert (
        f"long against default, on 2 tasks: 2 accepted against 1; {ratio:.2f}x the cost per "
        "accepted result; only long passed picky."
    ) in fleet.run(*flags).stdout


def test_an_unpriced_model_is_not_free_and_takes_no_limit(fleet):
    fleet.write("a")
    refused = fleet.run("--max-dollars", "1", model=CHAT)
    assert (refused.returncode, fleet.exchanges) == (2, [])
    assert "unpriced" in refused.stderr
    total = fleet.report(model=CHAT)["total"]
    assert (total["cost"]["dollars"], total["dollars_per_accepted"]) == (None, None)


def test_a_trusted_repositorys_settings_hold_in_the_worktrees(fleet):
    (fleet.repository / ".warmline").mkdir()
    (fleet.repository / ".warmline/config.toml").write_text('[permissions]\ndeny = ["write"]')
    assert fleet.bench.execute([WARMLINE, "trust"], input="y\n").returncode == 0
    fleet.write("a")
    assert "Denied write a.txt" in fleet.run().stderr
    assert fleet.git("diff", "main", "warmline/tasks/a") == ""


def test_a_shallow_clone_with_no_identity_and_a_branch_in_the_way(fleet, monkeypatch, tmp_path):
    fleet.git("commit", "--allow-empty", "-m", "Second")
    fleet.git("clone", "--depth=1", fleet.repository.as_uri(), str(tmp_path / "shallow"))
    fleet.bench.workspace = tmp_path / "shallow"
    fleet.git("branch", "warmline/tasks/a")
    fleet.git("config", "user.useConfigOnly", "true")
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.delenv(f"GIT_{name}")
    fleet.write(task("a", accept="git log"))
    assert fleet.report()["results"][0]["branch"] == "warmline/tasks-2/a"
    assert fleet.git("log", "--format=%an", "warmline/tasks-2/a") == "Warmline\nTest"
    assert fleet.git("rev-parse", "warmline/tasks/a") == fleet.git("rev-parse", "HEAD")


def test_a_branch_that_the_user_made_meanwhile_is_not_moved(fleet):
    fleet.write("a")
    fleet.report()
    fleet.git("switch", "-c", "warmline/tasks/b")
    fleet.git("commit", "--allow-empty", "-m", "Mine")
    fleet.write("a", "b")

    row = fleet.report(code=1)["results"][1]

    assert row["status"] == "unfinished"
    assert row["reason"] == "The branch warmline/tasks/b exists already. Rename or delete it."
    assert (fleet.git("log", "-1", "--format=%s"), fleet.git("status", "--short")) == ("Mine", "")
    fleet.git("branch", "-m", "mine")
    fleet.report()
    assert (fleet.git("show", "warmline/tasks/b:b.txt"), len(fleet.requests("b"))) == ("b", 2)


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_a_terminal_shows_what_each_task_is_doing(fleet, tmp_path):
    fleet.scripts["held"] = [held_until(tmp_path / "release")]
    fleet.write("quick", "held")
    with terminal(fleet.repository) as pane:
        pane.start(*fleet.command("--workers", "1")[1:])
        assert "1 of 2 ended · 1 at work" in pane.see("▸ held: shell touch")
        (tmp_path / "release").touch()
        assert "at work" not in pane.see("Results and logs")


def test_what_a_task_says_stays_text_and_no_key_is_stored(fleet):
    fleet.write(task("a", accept=f"printf '\\033]0;title\\007 [red] {KEY}'; false"))
    done = fleet.run()
    assert "\x1b" not in done.stdout + done.stderr
    assert "title\\x07 [red] [ANTHROPIC_API_KEY]" in done.stderr
    stored = [path for path in fleet.home.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in stored)
