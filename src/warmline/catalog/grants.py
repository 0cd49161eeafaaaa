"""A skill's `allowed-tools` as a grant: like any allow rule in a file, it needs consent."""

from pathlib import Path

from warmline.catalog.context import CatalogContext
from warmline.catalog.entries import Entry
from warmline.catalog.files import EntryFiles
from warmline.config.importers.claude_rules import Anchors, translate_rule
from warmline.config.importers.source import Grant, Source
from warmline.config.other_agents import UserFolders


def skill_sources(context: CatalogContext) -> list[Source]:
    entries = EntryFiles(context).entries()
    user_home = UserFolders(context.environ, context.home.config).home
    return [source for each in entries if (source := skill_source(each, context.root, user_home))]


def skill_source(skill: Entry, root: Path, user_home: Path) -> Source | None:
    """One grant for all the rules of a skill's file, or None if it asks for none."""
    if not (skill.command.allowed_tools and skill.file):
        return None
    path = Path(skill.file)
    source = Source(path, None if skill.is_personal(root) else root)
    rules: list[str] = []
    for name in skill.command.allowed_tools:
        rule = name.replace("${CLAUDE_SKILL_DIR}", str(path.parent))
        try:
            rules += translate_rule(rule, Anchors(root, root, user_home), restricts=False)
        except ValueError as error:
            source.unused.append(f"the allowed tool {name}: {error}")
    label = f"{', '.join(skill.command.allowed_tools)} during /{skill.command_name}"
    source.grants.append(Grant("allow", label, tuple(rules)))
    return source
