"""Events as live lines and as scrollback, without a terminal."""

from types import SimpleNamespace

import pytest
from rich.cells import cell_len

from warmline.session import events
from warmline.session.live import SubagentEvent, ToolOutput
from warmline.terminal.view import View
from warmline.wire.messages import Delta, ToolResult


@pytest.fixture
def printed():
    return []


@pytest.fixture
def view(printed):
    def keep(text=""):
        printed.append(str(text))

    return View(SimpleNamespace(width=40, height=30, print=keep, redraw=lambda: None))


def live(view):
    return [text for _, text in view.activity()]


def test_reasoning_shows_as_it_streams_and_then_takes_one_line(view, printed):
    for number in range(20):
        view.show(Delta("reasoning", f"Idea {number}.\x1b[2J\n"))
        assert live(view)[-1] == f"Idea {number}.\\x1b[2J"
    assert len(live(view)) == 6
    view.show(Delta("text", "So"))
    assert live(view) == ["So"]
    assert [line.count("\n") for line in printed] == [0]


def test_output_is_told_from_an_error_by_its_event_and_not_by_its_text(view, printed):
    for call_id in "ab":
        view.show(events.ToolStarted(call_id, "shell", "make"))
    view.show(ToolOutput("a", "\x1b[31mE\x1b[0m\tfailed. See above"))
    view.show(events.ToolFinished(ToolResult("a", "a pointer, for the model", True)))
    view.show(events.ToolFinished(ToolResult("b", "Cannot start. Try [this]", True)))
    assert printed[1::2] == ["  E       failed. See above", "  Cannot start."]


def test_an_edit_of_two_files_shows_both_and_the_command_that_followed(view, printed):
    diff = "\n".join(f"--- {name}\n+++ {name}\n@@ -1 +1 @@\n-- old\n+new" for name in "xy")
    view.show(events.ToolStarted("a", "edit", "x, y"))
    view.show(events.ToolStarted("a", "shell", "pytest"))
    view.show(ToolOutput("a", "2 passed"))
    view.show(events.ToolFinished(ToolResult("a", "Edited."), diff=diff))
    hunk = "  @@ -1 +1 @@\n  -- old\n  +new"
    assert printed[0].startswith("✓ edit x, y")
    assert printed[1:] == [f"  x\n{hunk}\n  y\n{hunk}", "  $ pytest", "  2 passed"]


def test_parallel_subagents_share_the_room_for_output(view):
    for name in "abc":
        for event in (events.ToolStarted("1", "shell", "make"), ToolOutput("1", "line\n" * 99)):
            view.show(SubagentEvent(name, "worker", event))
    assert live(view).count("  line") == 6
    view.expand()
    assert 6 < live(view).count("  line") < len(live(view)) <= 24


def test_wide_characters_and_endless_output_stay_within_the_screen(view, printed):
    view.show(events.ToolStarted("a", "shell", "echo " + "長" * 40))
    view.show(ToolOutput("a", ("長" * 30 + "\n") * 50_000))
    view.show(events.ToolFinished(ToolResult("a", "")))
    assert max(cell_len(line) for text in printed for line in text.split("\n")) < 40
    view.expand()
    assert printed[-1].startswith("  … earlier output is not shown")
    assert printed[-1].count("\n") == 2000


def test_the_user_too_is_told_that_an_edit_broke_the_syntax(view, printed):
    warning = "Warning: a.py now has a syntax error: line 1"
    view.show(events.ToolStarted("a", "edit", "a.py"))
    report = f"Edited a.py.\n{warning}\n$ make\nWarning: from make"
    view.show(events.ToolFinished(ToolResult("a", report), diff="--- a.py\n+++ a.py\n@@ @@\n+("))
    assert [line for line in printed if "Warning" in line] == [f"  {warning}"]
