"""Cuts output that is too long, and says where the whole of it is."""

from collections.abc import Callable
from typing import TypeAlias

from warmline.text import valid_text

Save: TypeAlias = Callable[[str], str]
"""Keeps a text, and returns its path. Raises `OSError`."""

# About 8,000 tokens, which are then read again at every later step.
MOST_CHARACTERS = 30_000
LONGEST_LINE = 2_000
# The end of a command's output says more than its start.
_HEAD = 8_000
_TAIL = 16_000


def bounded(text: str, save: Save, most: int = MOST_CHARACTERS) -> str:
    # With a NUL in it, `read` would take the saved whole for a binary file.
    text = valid_text(text).replace("\0", "\\0")
    if len(text) <= most:
        return text if text.strip() else "(no output)"
    try:
        rest = f"The whole is in {save(text)}; read or grep it"
    except OSError as error:
        rest = f"The whole could not be saved: {error.strerror}"
    cut = len(text) - _HEAD - _TAIL
    notice = valid_text(f"[{cut:,} characters cut. {rest}.]")
    return f"{text[:_HEAD]}\n\n{notice}\n\n{text[-_TAIL:]}"
