"""Replaces text in a file's bytes, leaving all else as it is, or explains why it cannot."""

import re

from warmline.diffs import lines_of
from warmline.tools.base import ToolError

_MOST_HINT_LINES = 30
# Comparing lines takes quadratic time, so only their starts are compared.
_COMPARED_CHARACTERS = 300
_NUMBER = re.compile(r"\d+0\|")
_ANY_LINE_END = rb"(?:\r\n|(?<!\r)\n)"


def replaced(content: bytes, old: str, new: str, *, everywhere: bool) -> tuple[bytes, int]:
    """The model sees and writes LF, so any line end matches, and new lines get the local one."""
    pattern = _ANY_LINE_END.join(map(re.escape, _with_lf(old).split(b"\n")))
    # A look-ahead, so that matches which overlap count too.
    starts = [match.start() for match in re.finditer(b"(?=%b)" % pattern, content)]
    if not starts:
        raise ToolError(f"`old` was not found. {_hint(lines_of(content), old)}")
    if len(starts) > 1 and not everywhere:
        lines = ", ".join(str(content.count(b"\n", 0, start) + 1) for start in starts[:10])
        raise ToolError(
            f"`old` occurs {len(starts)} times (lines {lines}). "
            "Add surrounding lines to make it unique, or pass all=true."
        )

    def replacement(match: re.Match[bytes]) -> bytes:
        own_ends = dict(re.findall(rb"(?m)^(.*?)(\r?\n)", match[0]))
        local_end = line_end_near(content, match.start())
        *lines, rest = _with_lf(new).split(b"\n")
        return b"".join(line + own_ends.get(line, local_end) for line in lines) + rest

    return re.subn(pattern, replacement, content)


def line_end_near(content: bytes, position: int) -> bytes:
    end = content.find(b"\n", position)
    if end < 0:
        end = content.rfind(b"\n")
    return b"\r\n" if end > 0 and content[end - 1 : end] == b"\r" else b"\n"


def with_line_end(text: str, line_end: bytes) -> bytes:
    return _with_lf(text).replace(b"\n", line_end)


def _with_lf(text: str) -> bytes:
    return text.replace("\r\n", "\n").encode()


def _hint(lines: list[str], old: str) -> str:
    wanted = lines_of(old.encode())
    if any(_NUMBER.match(line) and line not in lines for line in wanted):
        return "Leave out the line numbers that read adds, such as `20|`."
    if "\ufffd" in old:
        return "\ufffd stands for a byte that is not UTF-8. Match the text beside it, or use shell."
    start = _most_alike(lines, wanted)
    if start is None:
        return "Nothing is like it. Read the file, and copy the text exactly."
    found = lines[start : start + len(wanted)]
    same_words = "".join("".join(found).split()) == "".join(old.split())
    difference = "only in white space" if same_words else "slightly"
    quote = "\n".join(found[:_MOST_HINT_LINES])
    return f"These lines, from line {start + 1}, differ {difference}; copy them exactly:\n{quote}"


def _most_alike(lines: list[str], wanted: list[str]) -> int | None:
    """Where `wanted` would begin, going by its longest line."""
    from difflib import get_close_matches

    anchor = max(wanted, key=lambda line: len(line.strip()))
    bare = [line.strip()[:_COMPARED_CHARACTERS] for line in lines]
    close = get_close_matches(anchor.strip()[:_COMPARED_CHARACTERS], bare, n=1)
    return max(bare.index(close[0]) - wanted.index(anchor), 0) if close else None
