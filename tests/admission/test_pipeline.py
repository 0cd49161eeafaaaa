"""What enters the history hides nothing: every pointer leads to text that the model can see."""

import json
import random
import re

import pytest

from warmline.admission.numbering import numbered, unnumbered
from warmline.admission.pipeline import Admission
from warmline.admission.repeats import FOR_FULL_TEXT, POINTER
from warmline.admission.tidying import NEW_OUTPUT, RELATIVE_PATHS
from warmline.session import events
from warmline.session.conversation import Conversation
from warmline.tools.pages import cut_line
from warmline.wire.messages import Text, ToolCall, ToolResult
from warmline.wire.prompt import digest
from warmline.wire.request import Capabilities, Head

LINES = [f"    value_{n} = compute(argument_{n}, {n * n})" for n in range(1, 101)]


class Session:
    """A conversation with no model and no tools: each step is given its result."""

    def __init__(self, shortens=True):
        route = events.Route("chat/any", "chat", "", Capabilities())
        started = events.Started(route, Head((), "", ""), shortens=shortens)
        self.conversation = Conversation([started, events.UserMessage((Text("Go."),))])
        self.admission = Admission(self.conversation, "/home/me/repo", str, str)

    def step(self, name, text, view=None, is_error=False, diff=None, **arguments):
        call = ToolCall("id", name, json.dumps(arguments))
        self.conversation.apply(events.RequestSent("step", 0, "", {}, 0, ()))
        self.conversation.apply(events.Replied("step", (call,), "tool_calls", None))
        raw = events.ToolFinished(ToolResult("id", text, is_error), view, diff)
        self.conversation.apply(finished := self.admission.result(call, raw))
        return finished.result.text

    def read(self, lines, path="f", **window):
        first = window.get("offset", 1)
        page = lines[first - 1 :][: window.get("limit", 2000)]
        whole = digest("\n".join(lines).encode())
        view = events.FileView(f"/home/me/repo/{path}", whole, (first, 2000), "\n".join(page))
        return self.step("read", shown(page, first), view, path=path, **window)

    def shell(self, command, output, **more):
        return self.step("shell", output, command=command, **more)

    def results(self):
        return [turn.results[0].text for turn in self.conversation.history.turns[2::2]]


def shown(page, first=1):
    return "\n".join(numbered(number, line) for number, line in enumerate(page, first))


def test_a_range_that_is_still_visible_becomes_a_pointer():
    session = Session()
    session.read(LINES)
    session.shell("true", "ok")
    assert session.read(LINES, offset=31, limit=20) == (
        "[Lines 31-50, unchanged from line 31 of `read f`, 2 steps back]"
    )


def test_after_an_edit_only_the_new_lines_are_sent():
    session = Session()
    session.read(LINES)
    assert session.read([*LINES[:39], "new", "lines", *LINES[39:]]).split("\n") == [
        "[Lines 1-39, unchanged from line 1 of `read f`, 1 step back]",
        "40|new",
        "lines",
        "[Lines 42-102, unchanged from line 40 of `read f`, 1 step back]",
    ]


def test_repeating_a_call_that_just_gave_a_pointer_gives_the_full_text():
    session = Session()
    full, short, again, later = (session.read(LINES) for _ in range(4))
    assert (again, bool(POINTER.match(short)), bool(POINTER.match(later))) == (full, True, True)


def test_a_command_points_to_a_read_a_write_or_another_command():
    session = Session()
    session.read(LINES[:30])
    session.step("write", "Wrote g.", path="g", content="\n".join(LINES[30:60]))
    session.shell("make", "\n".join(["Building", *LINES[60:]]))
    printed = session.shell("cat -n f g", "\n".join(f"{n:6}\t{t}" for n, t in enumerate(LINES, 1)))
    assert printed.split("\n")[:3] == [
        "[Lines 1-30, unchanged from line 1 of `read f`, 3 steps back]",
        "[Lines 31-60, unchanged from the start of your `write g`, 2 steps back]",
        '[Lines 61-100, unchanged from "value_61 = compute(argument_6…" of `shell make`, '
        "1 step back]",
    ]


def test_a_read_points_to_the_new_side_of_a_diff():
    session = Session()
    hunk = [*(f" {t}" for t in LINES[9:12]), "-gone", *(f"+{t}" for t in LINES[12:40])]
    session.shell(
        "git diff", "\n".join(["--- a/f", "+++ b/f", "@@ -10,4 +10,31 @@ def f():", *hunk])
    )
    assert session.read(LINES, offset=10, limit=32).split("\n") == [
        "[Lines 10-40, unchanged from line 10 of the new f in `shell git diff`, 1 step back]",
        LINES[40],
    ]


def test_an_exit_code_and_a_failed_edits_lines_are_always_shown():
    session = Session()
    failure = "\n".join([*LINES, "[exit code 1]"])
    session.shell("make", failure)
    assert session.shell("make", failure).endswith(" back]\n[exit code 1]")
    assert session.step("edit", failure, is_error=True, path="f") == failure


def test_the_command_after_an_edit_gets_pointers_and_can_be_repeated_alone():
    session, failure = Session(), "\n".join([*LINES, "[exit code 1]"])
    session.shell("make", failure)
    edited = session.step("edit", f"Edited f.\n{failure}", is_error=True, diff="+x", then="make")
    assert POINTER.search(edited)
    assert session.shell("make", failure) == failure


def test_a_pointer_gets_its_text_back_when_its_target_is_dropped():
    session = Session()
    session.read(LINES[:50], path="old")
    session.read(LINES[50:], path="kept")
    session.read(LINES[:50], path="old")
    pointer = session.read(LINES[50:], path="kept")
    session.conversation.apply(events.Folded((Text("Folded."),), 3, 1, 1))
    assert session.results() == [shown(LINES[50:]), shown(LINES[:50]), pointer]


@pytest.mark.parametrize("seed", range(20))
def test_following_the_pointers_gives_back_every_read(seed):
    chance, session, lines = random.Random(seed), Session(), [*LINES, *["}", ""] * 5]
    pages, pointed = [], False
    for _ in range(25):
        at = chance.randrange(len(lines))
        lines[at : at + chance.randrange(3)] = chance.choices(
            [*lines, "10|x"], k=chance.randrange(3)
        )
        first = chance.randrange(1, 60)
        session.read(lines, offset=first, limit=50)
        pages.append((first, lines[first - 1 :][:50]))
        if len(pages) > 3 and chance.random() < 0.2:
            session.conversation.apply(events.Folded((Text("Folded."),), 5, 2, 1))
            del pages[:2]
        assert rebuilt(session.results(), [first for first, _ in pages]) == [p for _, p in pages]
        pointed |= any(POINTER.search(text) for text in session.results())
    assert pointed


def rebuilt(results, firsts):
    """As a model would, from the words of each pointer. One never leads to another."""
    literal, pages = [], []
    for text, number in zip(results, firsts, strict=True):
        literal.append({})
        pages.append(page := [])
        for line in text.split("\n"):
            if POINTER.fullmatch(line):
                first, last, source, back = map(int, re.findall(r"\d+", line))
                assert first == number
                page += [literal[-1 - back][source + n] for n in range(last - first + 1)]
                number = last + 1
            else:
                page.append(literal[-1].setdefault(number, unnumbered(number, line)))
                number += 1
    return pages


@pytest.mark.parametrize(
    ("printed", "admitted"),
    [
        ("\x1b[1;31mFAILED\x1b[0m test_a", "FAILED test_a"),
        ("  0%\r 50%\r100% done\r\nnext", "100% done\nnext"),
        ("a: waiting\nb: waiting\n\x1b[2A\x1b[2Ka: done\n\x1b[2Kb: done\n", "a: done\nb: done\n"),
        ("two\x1b[1Cwords\x1b[12Gfar", "two words  far"),
        ("a: 1\nb: 2\n\x1b[2A\n[exit code 1]", "a: 1\nb: 2\n\n[exit code 1]"),
        (f"1 is running.{NEW_OUTPUT}\x1b[1A\x1b[2K50%", f"1 is running.{NEW_OUTPUT}50%"),
        ("working /\b-\b\\\bok", "working ok"),
        ("\x1b]0;title\x07\x1b[?25lkept\n\x1b[2J\x1b[Htoo", "kept\ntoo"),
        ("/home/me/repo\n/home/me/repo/a.py", "/home/me/repo\n/home/me/repo/a.py"),
        (
            "/home/me/repo/a.py /home/me/repo/b.py\n"
            "/home/me/repo/c /home/me/repo2/d /x/home/me/repo/e",
            f"{RELATIVE_PATHS}\na.py b.py\nc /home/me/repo2/d /x/home/me/repo/e",
        ),
    ],
)
def test_a_commands_output_is_what_a_terminal_would_leave(printed, admitted):
    assert Session().shell("make", printed) == admitted


def test_a_files_text_is_never_tidied():
    text = "root = /home/me/repo/src\n" * 9 + "old\rmac"
    assert Session().shell("cd src && cat config", text) == text
    assert Session().step("read", f"\x1b[31m{text}", path="config") == f"\x1b[31m{text}"


def test_matches_are_grouped_by_file():
    found = "a/b.py-1-x\na/b.py:2:y\n--\na/b.py:9:c.py:3:z\n--\nc.py:3:alone\n[2 files skipped]"
    grouped = "a/b.py\n1-x\n2:y\n--\n9:c.py:3:z\n--\nc.py:3:alone\n[2 files skipped]"
    assert Session().step("grep", found, pattern="y") == grouped
    assert Session().shell("rg -n y", found) == grouped


@pytest.mark.parametrize(
    "command",
    [
        "for f in *.cfg; do cat $f; done",
        "if true; then\n            sed -n 1,9p config; fi",
        "find . -name '*.cfg' -exec cat {} +",
        "git ls-files | xargs -n 1 head",
        "LC_ALL=C /usr/bin/sort config",
        "bash -c 'tail config'",
        "git -c core.quotepath=off log -3 -p",
    ],
)
def test_other_ways_to_print_a_file(command):
    text = "root = /home/me/repo/src\r\n" * 9
    assert Session().shell(command, text) == text
    assert Session().shell("make | tail", text) == f"{RELATIVE_PATHS}\n" + "root = src\n" * 9


@pytest.mark.parametrize(
    ("found", "grouped"),
    [
        ("a.py:1:x\na.py:2:x\n7:of another file", "a.py\n1:x\n2:x\n\n7:of another file"),
        ("v1.2-3-a.txt:5:x\nv1.2-3-a.txt-6-y", "v1.2-3-a.txt\n5:x\n6-y"),
        ("a/b.go-8-x\na/b.go-9-y", "a/b.go\n8-x\n9-y"),
        ("logs/app-2026-01\nlogs/app-2026-02", None),
        ("2026.01.02-10:30:00 up\n2026.01.02-10:31:00 down", None),
        ("127.0.0.1:80: refused\n127.0.0.1:81: refused", None),
    ],
)
def test_grouping_gives_no_line_to_the_wrong_file(found, grouped):
    assert Session().shell("grep -n x a.py b.py; grep -n x c.py", found) == (grouped or found)


def test_a_tables_first_column_is_not_taken_for_line_numbers():
    session = Session()
    before, after = ("\n".join(f"{n}\t{t}" for n, t in enumerate(LINES, at)) for at in (1, 501))
    session.shell("cat ids.tsv", before)
    assert session.shell("cat ids.tsv", after) == after


def test_a_line_that_was_cut_is_never_called_unchanged():
    session, cut = Session(), cut_line("x" * 3000)
    session.read([*LINES[:8], cut, *LINES[8:]])
    assert session.read([*LINES[:8], cut, *LINES[8:]]).split("\n")[1] == cut


def test_a_pointer_quotes_words_that_start_its_run_and_no_other_line():
    session = Session()
    passed = [f"tests/agent/test_something_long.py::test_{n} PASSED" for n in range(20)]
    rule = ["=" * 70, *LINES[:19]]
    session.shell("report", "\n".join(["Title", "=" * 70, "Part one", *rule]))
    assert '=…" (occurrence 2) of' in session.shell("report --last", "\n".join(rule))
    session.shell("pytest -v", "\n".join([*passed[:10], "FAILED", "ok", *passed[10:]]))
    again = session.shell("pytest -vx", "\n".join(["ok", *passed[10:]])).split("\n")
    assert again == [
        "ok",
        f'[10 lines, unchanged from "{passed[10]}" of `shell pytest -v`, 1 step back]',
    ]


def test_a_session_of_the_first_release_keeps_its_admission():
    session = Session(shortens=False)
    full = session.read(LINES)
    assert session.read(LINES).startswith("f is unchanged since you last read or wrote it.")
    assert session.read(LINES, offset=1) == full
    assert f"-{LINES[49]}\n+fifty" in session.read([*LINES[:49], "fifty", *LINES[50:]])
    assert "unchanged from the last full text" in session.read(LINES)
    assert session.shell("make", "\x1b[31mred\rx") == "\x1b[31mred\rx"
    session.conversation.apply(events.FoldChosen("cold"))
    assert session.read(LINES).endswith(f"steps back]\n{FOR_FULL_TEXT}")
