"""Files as lines, and the differences between them."""

import re

from warmline.text import decode_text


def lines_of(content: bytes) -> list[str]:
    """Split as editors and grep do: `splitlines` would also split at a form feed."""
    text = decode_text(content).replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def unified_diff(name: str, before: list[str], after: list[str]) -> str:
    import difflib

    return "\n".join(difflib.unified_diff(before, after, name, name, n=2, lineterm=""))


def file_diffs(diff: str) -> list[tuple[str, str]]:
    """Split a unified diff of one or more files into each file's name and hunks."""
    _, *pieces = re.split(r"^--- .*\n\+\+\+ (.*)\n(?=@@ )", diff, flags=re.MULTILINE)
    hunks = (piece.rstrip("\n") for piece in pieces[1::2])
    return list(zip(pieces[::2], hunks, strict=True))
