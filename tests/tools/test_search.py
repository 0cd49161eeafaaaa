import shutil

import pytest

from warmline.config.settings import PermissionRules
from warmline.tools.base import ToolError
from warmline.tools.permissions import Permissions


@pytest.fixture(params=["rg", "git"])
def tree(request, bench, tmp_path):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    bench.only_programs(tmp_path / "bin", *{"git", request.param})
    bench.put(".gitignore", "*.log\n")
    for name in ("a.py", "src/[id].ts", "src/deep/é.py", "src/x.log", ".env"):
        bench.put(name, "one\r\n2: Needle\r\n")
    bench.put("src/empty.py", "")
    return bench


@pytest.mark.parametrize("in_repository", [True, False])
async def test_glob_is_sorted_and_skips_ignored_files(tree, in_repository):
    if in_repository:
        tree.git("init", "-q")
    assert await tree.text("glob", pattern="*.{py,log}") == "a.py\nsrc/deep/é.py\nsrc/empty.py"
    assert await tree.text("glob", pattern="src/*.py") == "src/empty.py"
    assert await tree.text("glob", pattern="HEAD") == "No files match."


async def test_grep_gives_path_line_and_text(tree):
    tree.git("init", "-q")
    found = await tree.text("grep", pattern=r"(?i)\d: needle$", path="src")
    assert found == "src/[id].ts:2:2: Needle\nsrc/deep/é.py:2:2: Needle"
    assert await tree.text("grep", pattern="one", glob="*.ts") == "src/[id].ts:1:one"
    for name in ("src/x.log", "src/[id].ts"):
        assert await tree.text("grep", pattern="one", path=name) == f"{name}:1:one"
    with pytest.raises(ToolError, match="search failed"):
        await tree.call("grep", pattern="(")


async def test_a_file_that_may_not_be_read_is_hidden(tree):
    assert ".env" in await tree.text("grep", pattern="one")
    tree.set(may_read=Permissions(PermissionRules(deny=("read(.env)",)), tree.workspace).may_read)
    assert ".env" not in await tree.text("grep", pattern="one")
    assert ".env" not in await tree.text("glob", pattern="*")
    with pytest.raises(ToolError, match="permission rule"):
        await tree.call("edit", path=".env", old="Needles", new="")
    # Whether a denied file matches must not show.
    for pattern in ("Needle", "absent"):
        found = await tree.text("grep", pattern=pattern, glob=".env")
        assert found == "No matches.\n[Skipped 1 file that a permission rule hides.]"


async def test_grep_gives_context_or_names(tree):
    tree.put("b.txt", "1\nhit\n3\n4\n5\nhit\n")
    found = await tree.text("grep", pattern="hit", context=1)
    assert found == "b.txt-1-1\nb.txt:2:hit\nb.txt-3-3\n--\nb.txt-5-5\nb.txt:6:hit"
    assert await tree.text("grep", pattern="one", files=True, glob="*.py") == "a.py\nsrc/deep/é.py"


async def test_a_match_can_span_lines_with_either_end(bench):
    if not shutil.which("rg"):
        pytest.skip("rg is not installed")
    bench.put("f", "zero\r\none\r\ntwo\r\nthree\r\n")
    for pattern in (r"one\ntwo", "one.*two", r"one[^\n]*\n[^\n]*o"):
        assert await bench.text("grep", pattern=pattern, multiline=True) == "f:2:one\nf:3:two"


async def test_both_programs_look_around_and_name_what_they_cannot_search(tree):
    tree.put("notes.txt", "Needle".encode("utf-16"))
    found = await tree.text("grep", pattern="(?<=N)eedle", glob="{a.py,*.txt}")
    assert found.startswith("a.py:2:2: Needle\n[") and found.endswith(": notes.txt.]")
    with pytest.raises(ToolError, match=r"needs multiline: true|needs ripgrep .* pass context"):
        await tree.call("grep", pattern=r"one\n2")


async def test_a_long_line_is_redacted_and_then_cut_around_the_match(tree):
    key = "sk-" + "k" * 98
    tree.set(redact=lambda text: text.replace(key, "[KEY]"))
    tree.put("long", f"{'é' * 900}hit{' ' * 150}{key}{'y' * 500}")
    around = f"{'é' * 100}hit{' ' * 150}[KEY]{'y' * 42}"
    expected = f"long:1:[800 earlier characters]{around}[458 more characters]"
    assert await tree.text("grep", pattern="hit") == expected


async def test_a_search_says_what_it_skipped_or_cut(tree):
    tree.git("init", "-q")
    tree.put("nul.c", "char c = '\0';\nint hit;\n")
    tree.put("binary", b"\0\0\0\0hit")
    tree.put("forced.log", "hit\n")
    tree.git("add", "-f", "forced.log")
    (tree.workspace / "shared").symlink_to(tree.put("../shared/f", "hit").parent)
    assert (await tree.text("grep", pattern="hit")).split("\n") == [
        "forced.log:1:hit",
        "nul.c:2:int hit;",
        "[Links not followed: shared.]",
        "[Binary or UTF-16 files that match: binary.]",
    ]
    for tool, arguments in {
        "grep": {"pattern": "one", "glob": "x.*"},
        "glob": {"pattern": "x.*"},
    }.items():
        assert "[Ignored files that match: src/x.log.]" in await tree.text(tool, **arguments)
    tree.put("many", "again\n" * 1000)
    assert "\nmany:200:again\n[800 more. " in await tree.text("grep", pattern="again")


async def test_glob_takes_a_path_and_names_with_brackets(tree):
    page = "app/[lang]/(shop)/{{name}}/page.tsx"
    tree.put(page, "")
    for pattern in ("app/[lang]/(shop)/**", "**/[lang]/**/*.tsx", page, "app/**/[op]age.tsx"):
        assert await tree.text("glob", pattern=pattern) == page
    assert await tree.text("glob", pattern="*.py", path="src/deep") == "src/deep/é.py"
    assert await tree.text("glob", pattern="deep/*", path="src") == "src/deep/é.py"
    with pytest.raises(ToolError, match="did you mean src"):
        await tree.call("glob", pattern="*", path="srcs")
    with pytest.raises(ToolError, match="too many wildcards"):
        await tree.call("glob", pattern="*a" * 20 + "b")
