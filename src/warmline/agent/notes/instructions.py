"""Instruction files: AGENTS.md, or the name that another agent gave it."""

from collections.abc import Iterator
from pathlib import Path

from warmline.config.other_agents import INSTRUCTION_NAMES
from warmline.text import ENCODING

# About 16,000 tokens, read again at every step of every session.
_MOST_CHARACTERS = 64_000


def instructions_in(folder: Path, inside: Path | None = None) -> str:
    """The folder's instructions, or "". A link that leaves `inside` is not followed."""
    for name in INSTRUCTION_NAMES:
        path = folder / name
        if path.is_file() and (inside is None or path.resolve().is_relative_to(inside)):
            # Universal newlines, so that a checkout with CRLF shares the tier with one without.
            with path.open(encoding=ENCODING, errors="replace") as file:
                text = file.read(_MOST_CHARACTERS + 1)
            if len(text) > _MOST_CHARACTERS:
                return f"{text[:_MOST_CHARACTERS]}\n[Cut here. Read {name} for the rest.]"
            if text.strip():
                return text.strip()
    return ""


def project_tier(root: Path) -> str:
    text = instructions_in(root, inside=root)
    return f"# Project instructions\n\n{text}" if text else ""


def folders_below(root: Path, path: Path) -> Iterator[Path]:
    """The folders from just under the root down to a path, whose instructions apply to it."""
    if path.is_relative_to(root):
        folder = root
        for name in path.relative_to(root).parts:
            folder /= name
            if folder.is_dir():
                yield folder
