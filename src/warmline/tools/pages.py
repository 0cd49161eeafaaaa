"""Cuts a file down to what one result can show."""

from warmline.admission.bounding import LONGEST_LINE, MOST_CHARACTERS
from warmline.admission.numbering import numbered
from warmline.diffs import lines_of
from warmline.text import decode_text
from warmline.tools.base import ToolContext

DEFAULT_LINES = 2_000
# Room for the closing line, so that a page is never cut a second time.
_PAGE_CHARACTERS = MOST_CHARACTERS - 500


def is_binary(content: bytes) -> bool:
    """True for UTF-16 as well, but not for text with a stray NUL."""
    if b"\0" not in content:
        return False
    text = decode_text(content)
    return 10 * (text.count("\0") + text.count("\ufffd")) > len(text)


def redacted_lines(content: bytes, context: ToolContext) -> list[str]:
    """Keys are masked before anything is cut, since part of a key would not be recognised."""
    return lines_of(context.redact(decode_text(content)).replace("\0", "\\0").encode())


def cut_line(line: str) -> str:
    over = len(line) - LONGEST_LINE
    return f"{line[:LONGEST_LINE]}[{over:,} more characters]" if over > 0 else line


def page_of(lines: list[str], first: int, limit: int) -> list[str]:
    """As many lines as fit, from the one numbered `first`."""
    page = []
    room = _PAGE_CHARACTERS
    for number, line in enumerate(map(cut_line, lines[first - 1 : first - 1 + limit]), first):
        room -= len(numbered(number, line)) + 1
        if room < 0:
            break
        page.append(line)
    return page
