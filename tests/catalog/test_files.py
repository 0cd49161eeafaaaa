"""Skills, agents and policies, as people really write them."""

import json
import os
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support import mcp_server
from warmline.catalog.documents import from_team, to_document
from warmline.catalog.entries import TEAM
from warmline.catalog.inventory import Inventory
from warmline.catalog.mcp.listings import RemoteTool, read_listing
from warmline.config.places import Home
from warmline.config.trust import set_trust

SKILL = "---\nname: release\ndescription: Cut a release\n---\nTag it.\n"


class Repository:
    def __init__(self, root):
        self.root = root
        self.warnings = []

    def put(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def entries(self):
        found = Inventory(self.root, os.environ, self.warnings.append).entries()
        return {entry.name: entry for entry in found if entry.file or entry.group}


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        SKILL,
        "\ufeff" + SKILL.replace("\n", "\r\n"),
        "\n--- \ndescription: 'Cut a release'\nmetadata:\n  a: [1]\n---\t\n\nTag it.",
        "---\ndescription: >\n  Cut a\n  release\n---\nTag it.",
        "---\ndescription: Cut a\n  release\n---\nTag it.",
        "---\nname:\xa0release\ndescription:\xa0Cut\xa0a release\n---\nTag it.",
    ],
)
def test_a_skill_is_read_however_it_was_saved(repo, content):
    repo.put(".claude/skills/release/SKILL.md", content)
    skill = repo.entries()["release"]
    assert (skill.kind, skill.description, skill.body) == ("skill", "Cut a release", "Tag it.")
    assert repo.warnings == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Tag it.", "needs a `description:`"),
        ("---\ndescription: x\nTag it.", "no closing `---`"),
        ("---\ndescription: x\n---\n", "no text below"),
        ("---\ndescription: 'x\n---\nTag it.", "not valid YAML near line"),
        ("---\n- a\n---\nTag it.", "`key: value`"),
        ("---\ndescription: [a]\n---\nTag it.", "must be text"),
        ("---\ndescription: " + "[" * 5000 + "\n---\nTag it.", "too deeply nested"),
        (SKILL.encode("utf-16"), "save it as UTF-8"),
        (SKILL + "x" * 1_000_000, "over 1,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_skill_is_named_and_the_others_stay(repo, content, cause):
    bad = repo.put(".warmline/skills/bad/SKILL.md", content)
    repo.put(".agents/skills/release/SKILL.md", SKILL)
    assert list(repo.entries()) == ["release"]
    (warning,) = repo.warnings
    assert str(bad) in warning
    assert cause in warning


def test_the_project_wins_a_clash_and_a_copy_is_no_clash(repo, scratch_home):
    ours = repo.put(".warmline/skills/release/SKILL.md", SKILL)
    repo.put(".claude/skills/release/SKILL.md", SKILL)
    theirs = repo.put(scratch_home / ".claude/skills/release/SKILL.md", SKILL + "My way.")
    assert repo.entries()["release"].file == str(ours)
    (warning,) = repo.warnings
    assert f"not the skill from {theirs}" in warning


def test_policies_of_one_name_all_hold(repo):
    repo.put(".claude/skills/release/SKILL.md", SKILL)
    for folder in ("api", "web"):
        repo.put(f".claude/rules/{folder}/release.md", f"---\npaths: {folder}/\n---\nTest it.")
    assert sorted(entry.paths for entry in repo.entries().values()) == [(), ("api/",), ("web/",)]
    assert repo.warnings == []


def test_a_stored_listing_opens_and_a_newer_or_damaged_one_is_made_again(repo):
    stored = Path(__file__).parents[1] / "fixtures" / "mcp-listing-1.json"
    assert read_listing(stored).tools == [RemoteTool("now", "The time.", {"type": "object"}, True)]
    for content in (stored.read_text().replace('"format":1', '"format":2'), "{"):
        assert read_listing(repo.put("listing.json", content)) is None


def test_a_repository_cannot_link_to_a_file_outside_it(repo, scratch_home):
    (repo.root / ".claude/rules").mkdir(parents=True)
    (repo.root / ".claude/rules/x.md").symlink_to(repo.put(scratch_home / "diary.md", "private"))
    (repo.root / ".claude/rules/y.md").symlink_to(repo.put(".env", "KEY=secret"))
    assert repo.entries() == {}
    assert "not Markdown" in repo.warnings[1]
    assert "leaves the repository" in repo.warnings[0]


def test_a_linked_folder_outside_the_repository_is_not_even_listed(repo, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "diary.md").write_text("Private.")
    (repo.root / ".claude").mkdir()
    (repo.root / ".claude/rules").symlink_to(outside)
    assert repo.entries() == {}
    assert repo.warnings == [
        f"Skipped {repo.root}/.claude/rules: it is a link that leaves the repository."
    ]


def test_other_agents_definitions_and_rules_are_read_and_survive_publishing(repo):
    repo.put(
        ".claude/agents/review.md",
        "---\nname: reviewer\ndescription: Use when: code changed\ntools: Read, Grep\n---\nLook.",
    )
    repo.put(".claude/rules/sql.md", '---\npaths:\n  - "db/**/*.sql"\n---\n# Migrations\nNo drops.')
    repo.put(".claude/rules/go.md", "---\npaths:\n  - **/*.go\n  - !vendor/\n---\nC.")
    repo.put(".claude/rules/tone.md", "Be kind.")
    repo.put(".cursor/rules/ts.mdc", "---\nglobs: *.{ts,tsx}, web/*\nalwaysApply: false\n---\nA.")
    repo.put(".github/instructions/py.instructions.md", '---\napplyTo: "**/*.py"\n---\nB.')
    repo.put(".warmline/rules/money.md", "---\ndescription: Handling money\n---\nUse cents.")
    entries = repo.entries()
    assert (entries["reviewer"].description, entries["reviewer"].read_only) == (
        "Use when: code changed",
        True,
    )
    policies = {e.name: (e.paths, e.always) for e in entries.values() if e.kind == "policy"}
    assert policies == {
        "go": (("**/*.go", "!vendor/"), False),
        "money": ((), False),
        "py": (("**/*.py",), False),
        "sql": (("db/**/*.sql",), False),
        "tone": ((), True),
        "ts": (("*.{ts,tsx}", "web/*"), False),
    }
    for entry in entries.values():
        assert from_team(to_document(entry)) == replace(entry, file="", group=TEAM)


def test_mcp_json_launches_only_once_trusted_and_then_from_a_cached_listing(repo):
    starts = repo.root / "starts"
    good = {"command": sys.executable, "args": [mcp_server.__file__], "env": {"STARTS": "starts"}}
    servers = {"calc": good | {"autoApprove": []}, "old": {"type": "ws", "url": "x"}}
    repo.put(".mcp.json", json.dumps({"mcpServers": servers}))
    assert repo.entries() == {}
    assert "warmline trust" in repo.warnings.pop()
    assert not starts.exists()

    set_trust(Home.find(), repo.root, trusted=True)
    assert repo.entries()["calc__add"].schema["required"] == ["a", "b"]
    assert repo.warnings.pop().endswith('the type "ws" is not supported. Use stdio, http or sse.')
    assert repo.entries()["calc__add"].read_only
    (process,) = starts.read_text().split()
    assert not Path("/proc", process).exists()
