"""Lists what a session would pick up from the user's and the repository's files, for `doctor`."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from warmline.agent.execution.definitions import ToolLimit
from warmline.agent.notes.instructions import Instructions
from warmline.catalog.catalog import Catalog
from warmline.catalog.context import CatalogContext
from warmline.catalog.entries import Entry
from warmline.catalog.files import EntryFiles
from warmline.catalog.grants import skill_sources
from warmline.clock import SystemClock
from warmline.config.importers.consent import Consent
from warmline.config.importers.merge import consents, counted
from warmline.config.importers.source import Source
from warmline.config.importers.sources import shared_servers
from warmline.config.load import checkout_settings
from warmline.config.other_agents import UserFolders
from warmline.config.places import Home, repository_root
from warmline.text import one_line, plural, valid_text
from warmline.tools.permissions import Permissions

_WIDTH = 600


class Check(Struct, frozen=True):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str


def picked_up(
    workspace: Path, environ: Mapping[str, str], warn: Callable[[str], None]
) -> Iterator[Check]:
    """Needs no model, and starts no server."""
    home, root = Home.find(environ), repository_root(workspace)
    settings = checkout_settings(home, workspace, environ, warn)
    may_read = Permissions(settings.permissions, workspace).may_read
    instructions = Instructions(home, root, settings, environ, may_read)
    shared, personal = instructions.project_files(), instructions.personal_files()
    yield from _listed("instructions", [str(each.path) for each in shared])
    yield from _listed("personal", [str(each.path) for each in personal])
    yield from (Check("not used", "warning", f"{text}.") for text in instructions.missing)
    for fault in instructions.faults:
        warn(fault)

    clock = SystemClock()
    context = CatalogContext(home, workspace, environ, clock, warn, may_read, settings.other_agents)
    files = EntryFiles(context)
    entries = files.entries()
    yield from _entries(entries)
    yield from (Check("not used", "warning", valid_text(text)) for text in files.passed_over())
    for agent in (entry for entry in entries if entry.kind == "agent"):
        # Reading the limit warns of any tool that it cannot name.
        ToolLimit(agent, workspace, warn)
    catalog = Catalog(context, settings.catalog, settings.mcp)
    # Merging the entries warns of any two with one name.
    catalog.skills()
    yield from _listed("mcp", [f"{name} ({s.status})" for name, s in catalog.servers.items()])
    yield from _listed("hooks", [f"{h.on}: {one_line(h.command, 60)}" for h in settings.hooks])

    if not settings.other_agents:
        yield Check("other agents", "ok", "Their files are not read: `other_agents = false`.")
        return
    for consent in consents(home, workspace, environ, skill_sources(context)):
        for source in consent.sources:
            yield from _settings_file(source, consent)
    if servers := shared_servers(root):
        yield from _unused(servers.path, servers.unused)
    if os.path.isfile(memory := UserFolders(environ, home.config).claude_memory(root)):  # noqa: PTH113
        yield from _unused(memory, ["Claude Code's own notes. CLAUDE.local.md can @import them"])


def _entries(entries: list[Entry]) -> Iterator[Check]:
    names: dict[str, list[str]] = {"skills": [], "commands": [], "agents": [], "policies": []}
    for entry in entries:
        if entry.kind == "skill":
            names["commands" if entry.command.typed else "skills"].append(f"/{entry.command_name}")
        else:
            names["agents" if entry.kind == "agent" else "policies"].append(entry.name)
    for kind, found in names.items():
        yield from _listed(kind, found)
    for entry in entries:
        yield from _unused(entry.file, [", ".join(entry.unused)] if entry.unused else [])


def _settings_file(source: Source, consent: Consent) -> Iterator[Check]:
    kinds = [restriction.kind for restriction in source.restrictions]
    in_use = [plural(kinds.count(kind), f"{kind} rule") for kind in dict.fromkeys(kinds)]
    in_use.append(counted(filter(consent.answer, source.grants)))
    if any(in_use):
        yield Check("other agents", "ok", f"{source.path}: {', '.join(filter(None, in_use))}")
    if declined := counted(grant for grant in source.grants if consent.answer(grant) is False):
        detail = f"{source.path}: {declined}, which you declined. `{consent.command}` accepts them."
        yield Check("not used", "warning", detail)
    if source.path.suffix == ".md" and any(g.rules for g in consent.unanswered(source)):
        detail = f"{source.path}: allowed-tools, until you agree or run `{consent.command}`."
        yield Check("not used", "warning", detail)
    yield from _unused(source.path, source.unused)


def _unused(path: Path | str, items: list[str]) -> Iterator[Check]:
    return (Check("not used", "warning", f"{path}: {one_line(item, _WIDTH)}") for item in items)


def _listed(name: str, items: list[str]) -> Iterator[Check]:
    if items:
        yield Check(name, "ok", ", ".join(dict.fromkeys(items)))
