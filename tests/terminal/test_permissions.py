"""Approvals, /permissions and /add-dir, in a real terminal."""

from tests.support.agents import call
from tests.support.tmux import terminal
from tests.terminal.test_terminal import begin, configure, needs_tmux
from warmline.lab.script import Answer


@needs_tmux
def test_saving_a_rule_accepting_edits_and_adding_a_folder(bench, tmp_path):
    configure(bench)
    (other := tmp_path / "my notes").mkdir()
    bench.lab.script = [
        call("shell", command="ls"),
        call("shell", command="touch a"),
        call("shell", command="touch b"),
        call("write", path=str(other / "c"), content="c"),
        Answer("All made."),
    ]
    with terminal(bench.workspace, columns=200) as pane:
        begin(pane)
        pane.type(f"/add-dir '{other}'")
        pane.see("may read and change")
        pane.type("/permissions edits on")
        pane.see("accepts edits ·")
        pane.type("Make them")
        pane.see("allow shell(touch *) until I leave")
        pane.answer("Allow this command?", 4)
        pane.see("All made.")
        pane.type("/permissions")
        pane.see("allow shell(touch *)  (saved)")
    assert all(path.exists() for path in (bench.workspace / "b", other / "c"))
