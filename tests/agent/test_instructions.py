"""Which instruction files reach the model, and whether in the shared head or in a note."""

import json
import os

import pytest

from tests.support.agents import breaks, call
from tests.support.catalogs import notes, put
from warmline.config.importers.merge import consents
from warmline.config.places import Home
from warmline.session.live import Notice


def head(bench):
    return json.loads(bench.last.body)["system"][-1]["text"]


def warnings(bench):
    return "\n".join(notice.text for notice in bench.shown(Notice))


async def test_shared_files_are_in_the_head_and_personal_ones_in_a_note(bench, scratch_home):
    files = {
        "AGENTS.md": "For all agents.",
        "CLAUDE.md": "For Claude. See @docs/style.md, and @notes.md.",
        ".claude/CLAUDE.md": "Kept out of sight.",
        "docs/style.md": "Tabs. @deeper.md",
        "docs/deeper.md": "No globals. @../CLAUDE.md",
    }
    for name, text in files.items():
        put(bench.workspace, name, text)
    await bench.turn("go")
    shared = head(bench)
    assert all(shared.count(text) == 1 for text in files.values())

    put(bench.workspace, ".gitignore", "notes.md")
    put(bench.workspace, "notes.md", "Mine: ignored by git.")
    put(bench.workspace, "CLAUDE.local.md", "Mine: local.")
    put(scratch_home, ".claude/CLAUDE.md", "Mine: Claude. @~/more.md")
    put(scratch_home, "more.md", "Mine: imported.")
    put(scratch_home, ".codex/AGENTS.md", "Mine: Codex.")
    await bench.turn("go")
    assert head(bench) == shared
    assert notes(bench, "personal instructions")[-1].count("Mine: ") == 5
    assert warnings(bench) == ""


@pytest.mark.parametrize("claude_md", ["Same.\r\n", "\ufeffSame.", "@AGENTS.md\n", None])
async def test_a_copy_a_pointer_or_a_link_adds_nothing(bench, claude_md):
    put(bench.workspace, "AGENTS.md", "Same.\n")
    if claude_md:
        put(bench.workspace, "CLAUDE.md", claude_md)
    else:
        (bench.workspace / "CLAUDE.md").symlink_to("AGENTS.md")
    await bench.turn("go")
    assert head(bench) == "# Project instructions\n\nSame."


async def test_code_and_addresses_import_nothing(bench):
    put(bench.workspace, "x.md", "Imported.")
    put(bench.workspace, "AGENTS.md", "`@x.md`, me@x.md\n```\n@x.md\n```\n<!-- @x.md -->\n@alice")
    await bench.turn("go")
    assert "Imported." not in head(bench)


async def test_an_import_leaves_the_repository_only_with_trust_in_that_file(bench, scratch_home):
    put(scratch_home, "mine.md", "My habits.")
    put(scratch_home, "diary.md", "My diary.")
    put(bench.workspace, "CLAUDE.md", "Also @~/mine.md")
    await bench.turn("go")
    assert b"My habits." not in bench.last.body
    assert "mine.md, from outside the repository" in warnings(bench)

    consents(Home.find(), bench.workspace, os.environ)[1].accept()
    put(bench.workspace, "CLAUDE.md", "Also @~/mine.md and @~/diary.md")
    await bench.turn("go")
    assert "My habits." in notes(bench, "personal instructions")[-1]
    assert "My habits." not in head(bench)
    assert b"My diary." not in bench.last.body


@pytest.mark.parametrize("name", [".env", "private/plan.md", ".git/description"])
@pytest.mark.parametrize("way", ["import", "link"])
async def test_denied_files_and_secrets_are_never_instructions(bench, name, way):
    bench.settings('[permissions]\ndeny = ["read(private)"]')
    secret = put(bench.workspace, name, "sesame")
    if way == "link":
        (bench.workspace / "CLAUDE.md").symlink_to(secret)
    else:
        put(bench.workspace, "CLAUDE.md", f"Read @{name}")
    await bench.turn("go")
    assert b"sesame" not in bench.last.body
    assert "Left out instructions" in warnings(bench)


async def test_a_folders_own_files_and_a_changed_import_arrive_as_notes(bench):
    put(bench.workspace, "AGENTS.md", "See @rules.md")
    put(bench.workspace, "rules.md", "First.")
    put(bench.workspace, "api/CLAUDE.md", "Shared here.")
    put(bench.workspace, "api/CLAUDE.local.md", "Mine here.")
    steps = [call("read", path="api/CLAUDE.md"), call("shell", command="echo Second. > rules.md")]
    await bench.turn("go", steps)
    assert "Mine here." in notes(bench, "instructions for api/")[0]
    assert "Second." in notes(bench, "project instructions")[0]
    assert breaks(bench.lab.exchanges) == []


async def test_what_is_too_long_or_too_deep_is_cut_with_a_warning(bench):
    put(bench.workspace, "AGENTS.md", "x" * 70_000 + " @0.md")
    for number in range(7):
        put(bench.workspace, f"{number}.md", f"Level {number}. @{number + 1}.md")
    await bench.turn("go")
    assert len(head(bench)) < 65_000
    assert "Cut AGENTS.md" in warnings(bench)
    assert "5.md: instructions may import" in warnings(bench)
