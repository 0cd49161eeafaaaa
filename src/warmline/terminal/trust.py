"""Asks whether to trust the repository's settings, and the user's for other agents."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from warmline.config.load import reads_other_agents
from warmline.config.other_agents import has_settings
from warmline.config.places import Home, repository_root
from warmline.config.trust import guarded_files, is_trusted, set_trust
from warmline.terminal.painting import plain
from warmline.terminal.screen import Screen
from warmline.text import decode_text
from warmline.untrusted import read_untrusted

if TYPE_CHECKING:
    from warmline.config.importers.consent import Consent


async def ask_about_trust(screen: Screen, home: Home, workspace: Path) -> None:
    """Ask about the repository's settings, and then about the user's own for other agents."""
    root = repository_root(workspace)
    personal = repository = None
    if has_settings(home, workspace, os.environ) and reads_other_agents(home):
        from warmline.config.importers.merge import consents

        personal, repository = consents(home, workspace, os.environ)
    files = [path for path in guarded_files(root) if path.resolve() != home.settings_file]
    files = [] if is_trusted(home, root) else files
    for path in files:
        screen.print(plain(f"\n{path.relative_to(root)}", "bold"))
        screen.print(plain(decode_text(read_untrusted(path) or b"").strip(), "dim"))
    if files or (repository and repository.describe()):
        title = "Trust this repository's settings? They can choose servers and run commands."
        if await _agrees(screen, title, repository) and files:
            set_trust(home, root, trusted=True)
    if personal and personal.describe():
        await _agrees(screen, "Use these from your Claude Code and Codex settings?", personal)


async def _agrees(screen: Screen, title: str, consent: "Consent | None") -> bool:
    """Show what waits for consent, ask, and keep the answer. Esc leaves it for the next start."""
    if consent and (waiting := consent.describe()):
        screen.print(plain(f"\n{waiting.rstrip()}", "dim"))
    choice = await screen.choose(title, ["No, ignore those parts", "Yes, until they change"])
    if consent and choice is not None:
        (consent.accept if choice else consent.decline)()
    return choice == 1
