"""Adds what other agents' files set to Warmline's own settings."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from warmline.config.catalog import McpServer
from warmline.config.importers.claude_code import ACCEPT_EDITS, ACCEPT_SANDBOXED
from warmline.config.importers.consent import Consent
from warmline.config.importers.source import Grant, Restriction, Source
from warmline.config.importers.sources import find_sources, shared_servers
from warmline.config.other_agents import MCP_SERVERS, UserFolders
from warmline.config.places import Home, repository_root
from warmline.config.settings import PermissionRules, Settings
from warmline.config.trust import is_trusted
from warmline.text import one_line, plural

_NOUNS = {"allow": "allow rule", "server": "MCP server"}


def consents(
    home: Home, workspace: Path, environ: Mapping[str, str], more: Iterable[Source] = ()
) -> tuple[Consent, Consent]:
    """Read the user's own files and the repository's, each with the answers given so far."""
    root = repository_root(workspace)
    sources = [*find_sources(root, workspace, UserFolders(environ, home.config)), *more]
    return Consent(home, None, sources), Consent(home, workspace, sources)


def with_other_agents(
    settings: Settings,
    home: Home,
    workspace: Path,
    environ: Mapping[str, str],
    warn: Callable[[str], None],
) -> Settings:
    restrictions: list[Restriction] = []
    grants: list[Grant] = []
    sources: list[Source] = []
    for consent in consents(home, workspace, environ):
        sources += consent.sources
        restrictions += consent.restrictions()
        grants += (g for source in consent.sources for g in source.grants if consent.answer(g))
        _warn_of_what_waits(consent, warn)
    servers = _servers(grants) | _trusted_servers(home, repository_root(workspace), warn)
    disabled = {name for source in sources for name in source.disabled_servers}
    return replace(
        settings,
        permissions=_permissions(settings.permissions, restrictions, grants),
        hooks=(*settings.hooks, *dict.fromkeys(grant.hook for grant in grants if grant.hook)),
        folders=_once([*settings.folders, *(g.label for g in grants if g.kind == "folder")]),
        imports=_once([*settings.imports, *(g.label for g in grants if g.kind == "import")]),
        mcp={name: each for name, each in servers.items() if name not in disabled} | settings.mcp,
    )


def counted(grants: Iterable[Grant]) -> str:
    """Such as "3 allow rules, 1 hook"."""
    counts = Counter(_NOUNS.get(grant.kind, grant.kind) for grant in grants)
    return ", ".join(plural(count, noun) for noun, count in counts.items())


def _permissions(
    own: PermissionRules, restrictions: list[Restriction], grants: list[Grant]
) -> PermissionRules:
    def rules(kind: str) -> list[str]:
        return [rule for each in restrictions if each.kind == kind for rule in each.rules]

    modes = {grant.label for grant in grants if grant.kind == "mode"}
    return replace(
        own,
        accept_edits=own.accept_edits or ACCEPT_EDITS in modes,
        accept_sandboxed=own.accept_sandboxed or ACCEPT_SANDBOXED in modes,
        allow=_once([*own.allow, *(rule for grant in grants for rule in grant.rules)]),
        ask=_once([*own.ask, *rules("ask")]),
        deny=_once([*own.deny, *rules("deny")]),
    )


def _warn_of_what_waits(consent: Consent, warn: Callable[[str], None]) -> None:
    for source in consent.sources:
        _warn_of_faults(source, warn)
        if news := "; ".join(dict.fromkeys(consent.unannounced(source))):
            warn(
                f"Not used, in {source.path}: {one_line(news, 400)}. "
                "From now on only `warmline doctor` says so."
            )
        # Whatever reads the instructions warns of their imports.
        if waiting := [grant for grant in consent.unanswered(source) if grant.kind != "import"]:
            warn(
                f"Not in use yet: {counted(waiting)} in {source.path}. "
                f"Read the file, then run `{consent.command}`."
            )
    if removed := ", ".join(map(str, consent.removed())):
        warn(
            "These rules have left the repository's settings, and hold until you run "
            f"`{consent.command}`: {one_line(removed, 200)}"
        )


def _trusted_servers(home: Home, root: Path, warn: Callable[[str], None]) -> dict[str, McpServer]:
    if not (source := shared_servers(root)):
        return {}
    if not is_trusted(home, root, {MCP_SERVERS: source.content}):
        warn(
            f"Ignored the servers in {source.path}: this repository is not trusted. "
            "Read the file, then run `warmline trust`."
        )
        return {}
    _warn_of_faults(source, warn)
    return _servers(source.grants)


def _servers(grants: Iterable[Grant]) -> dict[str, McpServer]:
    return {grant.label: grant.server for grant in grants if grant.server}


def _warn_of_faults(source: Source, warn: Callable[[str], None]) -> None:
    for fault in source.faults:
        warn(f"In {source.path}, {one_line(fault, 300)}.")


def _once(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(values))
