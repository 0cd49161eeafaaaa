"""What a user of Claude Code or Codex types out of habit, in a real terminal."""

from tests.support.agents import WARMLINE
from tests.support.catalogs import put
from tests.support.tmux import terminal
from tests.terminal.test_terminal import begin, configure, needs_tmux
from warmline.lab.script import Answer
from warmline.terminal.commands.base import all_commands
from warmline.terminal.commands.names import ADVICE, ALIASES, command_meant


def test_each_alias_leads_to_a_command_and_hides_none():
    assert set(ALIASES.values()) <= all_commands().keys()
    assert not (ALIASES | ADVICE).keys() & all_commands().keys()


def test_a_word_means_the_users_own_command_before_an_alias_or_a_longer_name():
    names = ["clear", "cost", "git:ship", "git:status", "shipping"]
    typed = ["ship", "status", "new", "cl", "c"]
    assert [command_meant(word, names) for word in typed] == [
        "ship",
        "status",
        "clear",
        "clear",
        "c",
    ]


@needs_tmux
def test_their_commands_work_or_say_what_does(bench):
    configure(bench)
    put(bench.workspace, ".claude/commands/jobs.md", "List vacancies.")
    status = "---\nallowed-tools: Bash(make:*)\n---\nReport the status."
    put(bench.workspace, ".claude/commands/status.md", status)
    bench.lab.script = [Answer("All is well.")]
    with terminal(bench.workspace, columns=200) as pane:
        begin(pane)
        for typed, shown in {
            "/approvals allow Bash(make:*)": "Saved for this repository: allow shell(make *)",
            "/hooks": "warmline doctor",
            "/jobs": "Yours is /skill:jobs.",
        }.items():
            pane.type(typed)
            pane.see(shown)
        pane.type("/status")
        pane.answer("Allow /status?", 2)
        pane.see("All is well.")
    assert b"Report the status." in bench.last.body
    assert bench.execute([WARMLINE, "sessions"]).stdout.rstrip().endswith("/status")


@needs_tmux
def test_doctor_fits_the_terminal_and_ends_with_what_is_wrong(bench):
    put(bench.workspace, "CLAUDE.md", "See @gone.md.")
    with terminal(bench.workspace, columns=60) as pane:
        pane.start("doctor")
        report = pane.see("Pass --probe").partition("✓")[2].partition("Pass --probe")[0]
    lines = report.splitlines()[1:]
    assert "! not used     ./CLAUDE.md imports gone.md, which does not" in lines
    marks = [line[0] for line in lines if not line.startswith(" " * 15)]
    assert marks == sorted(marks, key="✓!✗".index)
