import shutil

import pytest

from warmline.config.settings import PermissionRules
from warmline.tools.base import ToolError
from warmline.tools.permissions import Permissions


@pytest.fixture(params=["rg", "git"])
def tree(request, bench, tmp_path):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    bench.only_programs(tmp_path / "bin", request.param)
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
