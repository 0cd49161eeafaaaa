"""Keeps the whole of an output that was too long for the model."""

import os
from pathlib import Path

from warmline.admission.bounding import LONGEST_LINE
from warmline.storage import write_private


def save_output(folder: Path, text: str) -> str:
    path = folder / f"{os.urandom(5).hex()}.txt"
    write_private(path, _wrapped(text).encode())
    return str(path)


def _wrapped(text: str) -> str:
    """So that `read`, which cuts long lines, can show all of it."""
    return "\n".join(
        line[start : start + LONGEST_LINE]
        for line in text.split("\n")
        for start in range(0, len(line) or 1, LONGEST_LINE)
    )
