import shutil

import pytest

from tests.support.agents import CLAUDE, call
from tests.support.tmux import terminal
from warmline.lab.script import Answer


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_rewind_asks_before_it_deletes_what_was_moved_out_of_an_ignored_folder(bench):
    bench.settings(f'model = "{CLAUDE}"\nbase_url = "{bench.lab.url}"\n')
    repo = bench.workspace
    (repo / ".gitignore").write_text("/data/\n")
    (repo / "data").mkdir()
    (repo / "data/rows.csv").write_text("the only copy")
    move = "mkdir assets && mv data assets/data"
    edit = call("edit", path="AGENTS.md", old="tabs", new="spaces", then=move)
    bench.lab.script = [edit, Answer("Moved it.")]
    with terminal(repo) as pane:
        pane.start("--yes")
        pane.see("/help for commands")
        pane.type("Move the data")
        pane.see("Moved it.")
        pane.idle()
        pane.type("/rewind")
        pane.answer("Go back to before which message?", 1)
        pane.see("assets/data/rows.csv")
        pane.answer("Rewinding could lose work.", 2)
        assert "restored 1 file" in pane.see("Not restored.")
    assert (repo / "assets/data/rows.csv").read_text() == "the only copy"
    assert (repo / "AGENTS.md").read_text() == "Use tabs.\n"
