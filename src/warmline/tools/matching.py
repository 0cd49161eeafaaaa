"""Replaces text in a file's bytes, leaving all else as it is, or explains why it cannot."""

import re

from warmline.tools.base import ToolError
from warmline.tools.diffs import lines_of

_MOST_HINT_LINES = 30


def replaced(content: bytes, old: str, new: str, *, everywhere: bool) -> tuple[bytes, int]:
    """The model sees and writes LF, so any line end matches, and new lines get the local one."""
    pattern = rb"\r?\n".join(map(re.escape, _with_lf(old).split(b"\n")))
    matches = list(re.finditer(pattern, content))
    if not matches:
        raise ToolError(_hint(lines_of(content), lines_of(old.encode())))
    if len(matches) > 1 and not everywhere:
        lines = ", ".join(str(content.count(b"\n", 0, match.start()) + 1) for match in matches[:10])
        raise ToolError(
            f"`old` occurs {len(matches)} times (lines {lines}). "
            "Add surrounding lines to make it unique, or pass all=true."
        )

    def replacement(match: re.Match[bytes]) -> bytes:
        return with_line_end(new, line_end_near(content, match.start()))

    return re.sub(pattern, replacement, content), len(matches)


def line_end_near(content: bytes, position: int) -> bytes:
    end = content.find(b"\n", position)
    if end < 0:
        end = content.rfind(b"\n")
    return b"\r\n" if end > 0 and content[end - 1 : end] == b"\r" else b"\n"


def with_line_end(text: str, line_end: bytes) -> bytes:
    return _with_lf(text).replace(b"\n", line_end)


def _with_lf(text: str) -> bytes:
    return text.replace("\r\n", "\n").encode()


def _hint(lines: list[str], wanted: list[str]) -> str:
    from difflib import get_close_matches

    if all(re.match(r"\s*\d+\t", line) for line in wanted):
        return "`old` was not found. Leave out the line numbers that read adds."
    anchor = max(wanted, key=lambda line: len(line.strip()))
    bare = [line.strip() for line in lines]
    close = get_close_matches(anchor.strip()[:300], [line[:300] for line in bare], n=1)
    if not close:
        return (
            "`old` was not found, nor anything like it. Read the file, and copy the text exactly."
        )
    start = max([line[:300] for line in bare].index(close[0]) - wanted.index(anchor), 0)
    found = lines[start : start + min(len(wanted), _MOST_HINT_LINES)]
    same_words = "".join("".join(found).split()) == "".join("".join(wanted).split())
    difference = "only in white space" if same_words else "slightly"
    numbered = "\n".join(f"{number}\t{line}" for number, line in enumerate(found, start + 1))
    return f"`old` was not found. These lines differ {difference}; copy them exactly:\n{numbered}"
