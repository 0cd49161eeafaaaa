import os
import re
from functools import partial

import pytest

from warmline.admission.bounding import MOST_CHARACTERS, bounded
from warmline.tools.base import ToolError
from warmline.tools.output import save_output
from warmline.tools.paths import is_within_reach

LONG = "".join(f"line number {n}\n" for n in range(1, 101))
BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\nc\r\nd", "a\nb\nc\nd", "a\nb\nc\nx", b"a\r\nb\nc\r\nx"),
        (BOM + b"a\n", "a", "b", BOM + b"b\n"),
        (b"caf\xe9\na\n", "\na", "\n\\1", b"caf\xe9\n\\1\n"),
    ],
)
async def test_an_edit_leaves_all_other_bytes(bench, before, old, new, after):
    path = bench.put("f", before)
    await bench.call("edit", path="f", old=old, new=new)
    assert path.read_bytes() == after


async def test_an_edit_keeps_mode_and_links_and_swaps_the_file_whole(bench):
    path = bench.put("f", "a a")
    path.chmod(0o751)
    (bench.workspace / "link").symlink_to("f")
    with path.open() as reader:
        assert "2 places" in await bench.text("edit", path="link", old="a", new="b", all=True)
        assert reader.read() == "a a"
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("b b", 0o751)
    assert (bench.workspace / "link").is_symlink()
    assert len(list(bench.workspace.iterdir())) == 2


@pytest.mark.parametrize(
    ("old", "hint"),
    [
        ("x\nx\n", r"2 times \(lines 3, 4\)"),
        ("10|def total():\n    return 1", "line numbers"),
        ("def total():\n\treturn 1", "line 1, differ only in white space(.|\n)*\n    return 1"),
        ("def totals():", "differ slightly"),
        ("something else entirely", "Nothing is like it"),
        ("caf\ufffd", "not UTF-8"),
        ("", "must be text in the file"),
    ],
)
async def test_a_failed_match_says_how_to_fix_it(bench, old, hint):
    bench.put("f", b"def total():\n    return 1\nx\nx\nx\ncaf\xe9\n")
    with pytest.raises(ToolError, match=hint):
        await bench.call("edit", path="f", old=old, new="y")


async def test_a_file_changed_since_the_read_or_during_the_approval_is_refused(bench):
    path = bench.put("f", "a")
    await bench.call("read", path="f")
    prepared = bench.prepare("edit", path="f", old="a", new="b")
    path.write_text("a!")
    for attempt in (prepared.run(), bench.call("write", path="f", content="b")):
        with pytest.raises(ToolError, match="changed since"):
            await attempt
    assert path.read_text() == "a!"


async def test_write_needs_a_read_and_keeps_the_form_of_the_file(bench):
    path = bench.put("f", BOM + b"cafe\r\n")
    with pytest.raises(ToolError, match="Read it first"):
        await bench.call("write", path="f", content="b\n")
    await bench.call("read", path="f")
    await bench.call("write", path="f", content="\ufeffb\n")
    assert path.read_bytes() == BOM + b"b\r\n"


async def test_only_every_tenth_line_is_numbered(bench):
    bench.put("f", LONG)
    page = await bench.text("read", path="f", offset=19, limit=3)
    assert page.startswith("line number 19\n20|line number 20\nline number 21\n[Lines 19-21 of")


async def test_output_is_cut_once_and_paging_gives_all_the_rest(bench):
    whole = "start\0\n" + "".join(f"row {n} {'x' * 50}\n" for n in range(3000)) + "y" * 5000 + "end"
    save = partial(save_output, bench.context.output_folder)
    cut = bounded(whole, save)
    assert cut.startswith("start") and cut.endswith("end") and bounded(cut, save) == cut
    spill = re.search(r"is in (\S+);", cut)[1]
    seen, offset = [], "1"
    while offset:
        page = await bench.text("read", path=spill, offset=offset)
        assert len(page) <= MOST_CHARACTERS
        seen += re.findall(r"(?m)^(?!\[Lines )(?:\d+0\|)?(.*)", page)
        offset = "".join(re.findall(r"offset=(\d+)", page))
    assert "".join(seen) == whole.replace("\n", "").replace("\0", "\\0")
    assert "row 1500 " in await bench.text("grep", pattern="row 1500 ", path=spill)
    with pytest.raises(ToolError):
        await bench.call("write", path=spill, content="")


async def test_links_lead_outside_only_to_added_folders(bench):
    outside = bench.put("../other/f", "text").parent.resolve()
    (bench.workspace / "link").symlink_to(outside)
    for tool, arguments in [
        ("read", {"path": "link/f"}),
        ("grep", {"path": "link", "pattern": "t"}),
        ("glob", {"pattern": "link/*"}),
    ]:
        (path,) = bench.prepare(tool, **arguments).paths
        assert not is_within_reach(path, bench.context)
    with pytest.raises(ToolError, match="outside the workspace"):
        await bench.call("write", path="../other/g", content="")
    assert await bench.text("grep", pattern="text") == "No matches.\n[Links not followed: link.]"
    bench.set(folders=(outside,))
    await bench.call("edit", path="link/f", old="text", new="new")
    assert (outside / "f").read_text() == "new"


@pytest.mark.parametrize("name", [".git/config", "a/.GIT/x", ".mcp.json", "conf/x", "state/x"])
async def test_git_and_warmline_keep_their_own_files(bench, name):
    (bench.workspace / ".warmline").symlink_to("conf")
    bench.set(protected=(bench.workspace / "state",))
    with pytest.raises(ToolError, match="Only the user"):
        await bench.call("write", path=name, content="")


async def test_what_is_not_text_is_named(bench):
    os.mkfifo(bench.workspace / "fifo")
    bench.put("binary", b"a\0")
    for name, why in {"fifo": "regular", "binary": "binary", ".": "folder", "no": "exist"}.items():
        with pytest.raises(ToolError, match=why):
            await bench.call("read", path=name)
    with pytest.raises(ToolError, match="regular"):
        await bench.call("write", path="fifo", content="")
    bench.put("picture", b"\x89PNG\r\n\x1a\n\0")
    assert (await bench.call("read", path="picture")).images[0].media_type == "image/png"


async def test_bad_arguments_are_answered_with_the_right_ones(bench):
    with pytest.raises(ToolError, match=r"file_path.*path, offset\?, limit\?"):
        await bench.call("read", file_path="f")
