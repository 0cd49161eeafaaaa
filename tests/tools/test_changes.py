"""A change destroys only what the model saw, and nothing of Warmline's reaches a file."""

import difflib
import os
import random
import signal
from pathlib import Path

import pytest

from warmline.diffs import differences, unified_diff
from warmline.tools import replacing
from warmline.tools.base import ToolError

KEY = "sk-" + "0123456789" * 10


def numbered(count):
    return "".join(f"line number {n}\n" for n in range(1, count + 1))


@pytest.fixture
def masked(bench):
    bench.set(redact=lambda text: text.replace(KEY, "[API_KEY]"), masks=("[API_KEY]",))
    return bench


@pytest.mark.parametrize("content", [numbered(3000), "the same\n" * 3000], ids=["varied", "same"])
async def test_write_replaces_nothing_that_was_not_read(bench, content):
    path = bench.put("f", content)
    await bench.call("read", path="f", limit=200)
    with pytest.raises(ToolError, match=r"2,800 lines .*201-3000"):
        await bench.call("write", path="f", content="".join(content.splitlines(True)[:200]))
    assert path.read_text() == content
    for offset in (201, 1601):
        await bench.call("read", path="f", offset=offset, limit=1400)
    await bench.call("write", path="f", content="short\n")
    assert path.read_text() == "short\n"


async def test_what_was_read_stays_known_through_edits_but_not_once_it_is_hidden(bench):
    bench.put("f", numbered(100))
    await bench.call("read", path="f", limit=50)
    await bench.call("edit", path="f", old="number 7\n", new="seven\nand a half\n")
    await bench.call("read", path="f", offset=52)
    await bench.call("write", path="f", content=numbered(2500))
    await bench.call("write", path="f", content=numbered(20))
    await bench.call("edit", path="f", old="number 7\n", new="seven\n")
    del bench.views[:-1]
    with pytest.raises(ToolError, match="cannot see"):
        await bench.call("write", path="f", content="")


async def test_pages_stay_known_when_an_edit_moves_them_far(bench):
    bench.put("f", numbered(3000))
    for offset in (1, 1001, 2001):
        await bench.call("read", path="f", offset=offset, limit=1000)
    added = "".join(f"new {n}\n" for n in range(2500))
    await bench.call("edit", path="f", old="line number 7\n", new=added)
    assert await bench.text("write", path="f", content="x\n") == "Wrote 1 line to f."


async def test_an_edit_does_not_count_as_reading(bench):
    bench.put("f", numbered(100))
    await bench.call("edit", path="f", old="line", new="row", all=True)
    with pytest.raises(ToolError, match="100 lines"):
        await bench.call("write", path="f", content="")


@pytest.mark.parametrize(
    "hidden",
    [b"x" * 2500, KEY.encode(), b"x" * 1990 + KEY.encode(), b"caf\xe9", b"a stray \0 byte"],
    ids=["cut", "masked", "masked at the cut", "latin-1", "nul"],
)
async def test_a_line_that_read_could_not_show_survives_a_write(masked, hidden):
    path = masked.put("f", content := b"first = 1\nsecond = " + hidden + b"\n")
    shown = await masked.text("read", path="f")
    assert KEY[:8] not in shown
    for text in (shown.replace("1", "2", 1), "first = 2\n"):
        with pytest.raises(ToolError):
            await masked.call("write", path="f", content=text)
    await masked.call("edit", path="f", old="first = 1", new="first = 2")
    assert path.read_bytes() == content.replace(b"1", b"2", 1)


@pytest.mark.parametrize(
    "mark",
    [
        "KEY=[API_KEY]",
        'token = "[secret]"',
        "abc[1,200 more characters]",
        "[600 earlier characters]abc",
        "[9,000 characters cut. The whole is in /a/b.txt; read or grep it.]",
        "[Lines 1-200 of 3000. Go on with offset=201.]",
        "[Lines 5-40, unchanged from line 5 of `read f`, 2 steps back]",
        "[Repeat the call for its full text.]",
        "10|x = 1",
        "caf\ufffd",
    ],
)
async def test_a_mark_reaches_no_file_but_one_that_has_it_can_be_changed(masked, mark):
    text = f"one\n{mark}\ntwo\n"
    masked.put("f", "one\ntwo\n")
    masked.texts_shown.append((text, None))
    for attempt in (
        masked.call("write", path="new", content=text),
        masked.call("edit", path="f", old="one\n", new=f"one\n{mark}\n"),
    ):
        with pytest.raises(ToolError, match="Nothing was changed"):
            await attempt
    masked.put("f", text)
    await masked.call("edit", path="f", old="two", new="three")


@pytest.mark.parametrize(
    "line", ['-H "key: [API_KEY]"', 'x == "[secret]"', '"a [3 more characters]"', '"\ufffd"']
)
async def test_text_like_a_mark_is_written_until_warmline_shows_that_mark(masked, line):
    await masked.call("write", path="own", content=f"{line}\r\n" * 10)
    await masked.call("read", path="own")
    await masked.call("write", path="copy", content=line)
    marked = f'{line}\n"{KEY}"\n{"x" * 2500}\n'.encode() + b'"caf\xe9"\n'
    masked.put("marked", marked)
    await masked.call("read", path="marked")
    masked.texts_shown.append(('token = "[secret]"', None))
    with pytest.raises(ToolError, match="which is Warmline's"):
        await masked.call("write", path="another", content=line)


async def test_a_change_that_cannot_be_made_as_asked_says_what_would_work(bench):
    bench.put("dos", "a\r\n")
    bench.put("long", "x" * 2500)
    for name in ("dos", "long"):
        await bench.call("read", path=name)
    assert "unchanged. A file keeps" in await bench.text("write", path="dos", content="a\n")
    with pytest.raises(ToolError, match="only in line ends"):
        await bench.call("edit", path="dos", old="a\r\n", new="a\n")
    for name, cause in {"long": "edit or shell", "new/": "a folder", "dos/a/b": "a file"}.items():
        with pytest.raises(ToolError, match=cause):
            await bench.call("write", path=name, content="")


async def test_a_line_copied_from_grep_with_its_number_is_refused(bench):
    bench.put("my-file.py", "one\ntwo\n")
    for copied in ("2:two", "my-file.py:2:two", "my-file.py-1-one"):
        with pytest.raises(ToolError, match="line number"):
            await bench.call("edit", path="my-file.py", old="two", new=f"{copied}\nthree")


async def test_text_that_only_resembles_a_mark_is_written(masked):
    rows = "".join(f"{n}|name {n}\n" for n in range(1, 30))
    await masked.call("write", path="code", content="key = os.environ[API_KEY]\n")
    await masked.call("write", path="case", content="case $1 in\n10|20) echo ;;\nesac\n")
    await masked.call("write", path="rows", content=rows)
    with pytest.raises(ToolError, match="line number"):
        await masked.call("write", path="rows", content=await masked.text("read", path="rows"))


@pytest.mark.parametrize(
    ("content", "old", "new", "cause"),
    [
        ("a = '表'\n".encode("shift_jis"), "a", "日本", "two encodings"),
        ("a = '表'\n".encode("shift_jis"), "\\", "/", "middle of a character"),
        ("a = 1\n".encode("utf-16"), "a", "bb", "UTF-16"),
    ],
)
async def test_an_edit_that_would_spoil_the_encoding_is_refused(bench, content, old, new, cause):
    path = bench.put("f", content)
    with pytest.raises(ToolError, match=cause):
        await bench.call("edit", path="f", old=old, new=new)
    assert path.read_bytes() == content


async def test_edits_are_made_in_order_across_files_or_not_at_all(bench):
    a, b = bench.put("a", "one\n"), bench.put("b", "x x\n")
    edits = [
        {"path": "a", "old": "one", "new": "two", "all": None},
        {"path": "b", "old": "x", "new": "y", "all": True},
        {"path": "./a", "old": "two", "new": "three"},
    ]
    with pytest.raises(ToolError, match="No edit was made, because of edit 4 of 4, in b"):
        await bench.call("edit", edits=[*edits, {"path": "b", "old": "z", "new": ""}])
    assert (a.read_text(), b.read_text()) == ("one\n", "x x\n")
    await bench.call("edit", edits=edits, path="", old="", new=None)
    assert (a.read_text(), b.read_text()) == ("three\n", "y y\n")
    with pytest.raises(ToolError, match=r"edits: \[\{path, old, new, all\?\}\]"):
        await bench.call("edit", edits=[{"file": "a"}])


@pytest.mark.parametrize(("fatal_rename", "expected"), [(1, "old"), (2, "new")])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_change_is_finished_or_undone(tmp_path, fatal_rename, expected):
    paths = [tmp_path / "work" / name for name in "ab"]
    paths[0].parent.mkdir()
    changes = [replacing.Replacement(path, b"old", b"new") for path in paths]
    for path in paths:
        path.write_text("old")
    if not (child := os.fork()):
        renames = [*[Path.replace] * (fatal_rename - 1), lambda *_: os.kill(os.getpid(), 9)]
        Path.replace = lambda *both: renames.pop(0)(*both)
        replacing.replace_files(changes, tmp_path / "journals")
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    replacing.recover_replacements(tmp_path / "journals")
    left = {path: path.read_text() for path in tmp_path.glob("*/*")}
    assert left == dict.fromkeys(paths, expected)


async def test_a_failed_rename_undoes_the_earlier_ones(bench, monkeypatch):
    a, _, rename = bench.put("a", "old"), bench.put("b", "old"), Path.replace
    monkeypatch.setattr(Path, "replace", lambda d, to: rename(d, to if to == a else to / "x"))
    with pytest.raises(NotADirectoryError):
        await bench.call("edit", edits=[{"path": name, "old": "old", "new": ""} for name in "ab"])
    assert [path.read_text() for path in bench.workspace.iterdir()] == ["old", "old"]


@pytest.mark.parametrize("restarted", [False, True])
async def test_an_edit_goes_through_after_a_formatter_and_shows_its_changes(bench, restarted):
    path = bench.put("f", "a=1\n" + numbered(20))
    await bench.call("read", path="f")
    if restarted:
        bench.digests[str(path)] = "of a version that this process never saw"
    path.write_text("a = 1\n" + numbered(20))
    with pytest.raises(ToolError, match="changed since"):
        await bench.call("edit", path="f", old="line", new="row", all=True)
    assert "-a=1\n+a = 1" in await bench.text("edit", path="f", old="number 20", new="twenty")
    await bench.call("write", path="f", content="")


async def test_an_edit_that_fails_on_hidden_text_returns_the_current_lines(bench):
    bench.put("f", numbered(1000))
    await bench.call("read", path="f")
    with pytest.raises(ToolError, match=r"differ slightly.*\nline number 500$"):
        await bench.call("edit", path="f", old="line numbr 500", new="")
    bench.views.clear()
    with pytest.raises(ToolError, match="Lines 480-520 of 1000 are now:\nline number 480\n"):
        await bench.call("edit", path="f", old="line numbr 500", new="")
    with pytest.raises(ToolError, match=r"(?s)2 times.*line number 98\n.*line number 998\n"):
        await bench.call("edit", path="f", old="number 100", new="")
    await bench.call("edit", path="f", old="number 500", new="")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", "x = [1]\n"),
        ("a.json", "[1]"),
        ("a.toml", "x = [1]\n"),
        ("a.yaml", "x: !Ref [1]\n"),
        ("a.xml", "<a><![CDATA[1]]></a>"),
        ("a.js", "let x = [1];\n"),
        ("a.ts", "let x: number[] = [1];\n"),
        ("a.tsx", "let x = <a b={[1]} />;\n"),
        ("a.go", "package a\nvar x [1]int\n"),
        ("a.rs", "fn f() { let x = [1]; }\n"),
        ("A.java", "class A { int[] x = new int[1]; }\n"),
        ("a.c", "int x[1];\n"),
        ("a.cpp", "int x[1];\n"),
        ("a.sh", 'echo "1]"\n'),
    ],
)
async def test_a_change_that_breaks_the_syntax_says_so_once(bench, name, text):
    assert "syntax" not in await bench.text("write", path=name, content=text)
    old = '1]"' if name == "a.sh" else "1]"
    assert "syntax error" in await bench.text("edit", path=name, old=old, new="1")
    assert "syntax" not in await bench.text("edit", path=name, old="1", new="2")


async def test_a_syntax_check_that_would_take_minutes_is_given_up(bench):
    said = await bench.text("write", path="a.sh", content="$(( ${ <<E " * 22_000)
    assert said == "Wrote 1 line to a.sh."
    # A character lies across each border between the pieces that the parser is given.
    said = await bench.text("write", path="a.js", content=f"let {'表' * 3000} = 1;\n")
    assert said == "Wrote 1 line to a.js."


async def test_a_name_that_looks_the_same_is_taken_and_a_near_one_offered(bench):
    bench.put("cafe\u0301/Shot 9.41\u202fAM.txt", "found")
    assert await bench.text("read", path="café/Shot 9.41 AM.txt") == "found"
    bench.put("src/module.py", "")
    for typed, meant in {"src/Modules.py": "module.py", "srcs/module.py": "src"}.items():
        with pytest.raises(ToolError, match=f"did you mean {meant}"):
            await bench.call("read", path=typed)


async def test_a_large_edit_has_a_diff_of_just_its_lines(bench):
    entry = '"p{0}": {{\n"version": "1",\n"url": "https://old/{0}",\n"dev": true,\n}},\n\n'
    bench.put("lock", "".join(map(entry.format, range(3000))))
    diff = (await bench.call("edit", path="lock", old="//old", new="//new", all=True)).diff
    assert diff.count('\n+"url"') == diff.count("\n+") - 1 == 3000


@pytest.mark.parametrize(
    ("size", "alphabet"), [(0, 1), (12, 3), (300, 50), (9000, 2), (9000, 9000)]
)
def test_differences_turn_one_side_into_the_other(size, alphabet):
    rng = random.Random(size)
    before = [rng.randrange(alphabet) for _ in range(size)]
    after = [n for line in before for n in rng.choice([[line]] * 8 + [[], [line, -1]])]
    patched = list(before)
    for removed, added in reversed(differences(before, after)):
        patched[removed.start : removed.stop] = after[added.start : added.stop]
    assert patched == after


@pytest.mark.parametrize("after", ["", "abc", "xabcdefghijk", "aXcdefgYijk", "abcXefghZjkl"])
def test_a_diff_has_the_usual_form(after):
    sides = list("abcdefghijk"), list(after)
    expected = difflib.unified_diff(*sides, "f", "f", n=2, lineterm="")
    assert unified_diff("f", *sides) == "\n".join(expected)
