"""Bounds a result once, before it enters the history."""

import os
from pathlib import Path

from warmline.storage import write_private
from warmline.text import valid_text

# About 8,000 tokens, which are then read again at every later step.
MOST_CHARACTERS = 30_000
LONGEST_LINE = 2_000
# The end of a command's output says more than its start.
_HEAD = 8_000
_TAIL = 16_000


def bound_output(text: str, folder: Path) -> str:
    # With a NUL in it, `read` would take the saved whole for a binary file.
    text = valid_text(text).replace("\0", "\\0")
    if len(text) <= MOST_CHARACTERS:
        return text if text.strip() else "(no output)"
    path = folder / f"{os.urandom(5).hex()}.txt"
    try:
        write_private(path, _wrapped(text).encode())
        rest = f"The whole is in {path}; read or grep it"
    except OSError as error:
        rest = f"The whole could not be saved: {error.strerror}"
    cut = len(text) - _HEAD - _TAIL
    notice = valid_text(f"[{cut:,} characters cut. {rest}.]")
    return f"{text[:_HEAD]}\n\n{notice}\n\n{text[-_TAIL:]}"


def _wrapped(text: str) -> str:
    """So that `read`, which cuts long lines, can show all of it."""
    return "\n".join(
        line[start : start + LONGEST_LINE]
        for line in text.split("\n")
        for start in range(0, len(line) or 1, LONGEST_LINE)
    )
