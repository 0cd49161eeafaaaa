"""Keeps the whole of an output that was too long for the model."""

import os
from collections.abc import Iterator
from pathlib import Path

from warmline.admission.bounding import LONGEST_LINE
from warmline.storage import write_private


def save_output(folder: Path, text: str) -> str:
    path = folder / f"{os.urandom(5).hex()}.txt"
    write_private(path, "\n".join(_pieces(text)).encode())
    return str(path)


def _pieces(text: str) -> Iterator[str]:
    """Split the lines that `read` would cut. Short ones are passed over many at a time."""
    start = 0
    while len(text) - start > LONGEST_LINE:
        newline = text.rfind("\n", start, start + LONGEST_LINE + 1)
        end = start + LONGEST_LINE if newline < 0 else newline
        yield text[start:end]
        start = end if newline < 0 else end + 1
    yield text[start:]
