"""Finds and replaces text in a file's bytes, and leaves all other bytes as they are."""

import codecs

from warmline.diffs import differences
from warmline.patterns import lazy_pattern
from warmline.tools.base import ToolError

MOST_LISTED = 10
KEEPS_FORM = "A file keeps its line ends and byte-order mark. Convert those with shell."
_LINE_END = lazy_pattern(rb"\r?\n")


def with_lf(content: bytes) -> bytes:
    """The model sees and writes LF, so texts are matched in that form."""
    return content.replace(b"\r\n", b"\n")


def first_starts(content: bytes, old: bytes) -> list[int]:
    """Where the first few matches begin. Matches that overlap count too."""
    starts: list[int] = []
    start = -1
    while len(starts) < MOST_LISTED and (start := content.find(old, start + 1)) >= 0:
        starts.append(start)
    return starts


def with_line_ends_of(before: bytes, after: bytes) -> bytes:
    """`after` has LF. Lines that stay get their own ends back, and new ones their neighbour's."""
    if b"\r\n" not in before:
        return after
    if before.count(b"\r\n") == before.count(b"\n"):
        return after.replace(b"\n", b"\r\n")
    old_ends = _LINE_END.findall(before)
    old_ends.append(old_ends[-1])
    lines = after.split(b"\n")
    ends: list[bytes] = []
    done = 0
    for removed, added in differences(with_lf(before).split(b"\n"), lines):
        ends += old_ends[done : removed.start]
        ends += [old_ends[min(removed.start, len(old_ends) - 1)]] * len(added)
        done = removed.stop
    ends += old_ends[done:]
    return b"".join(map(bytes.__add__, lines[:-1], ends)) + lines[-1]


def encoded_like(before: bytes, text: str) -> bytes:
    """Encode a whole file. `read` shows no byte-order mark and no CR, so those are put back."""
    content = text.encode()
    if before.startswith(codecs.BOM_UTF8):
        content = codecs.BOM_UTF8 + content.removeprefix(codecs.BOM_UTF8)
    return content if "\r\n" in text else with_line_ends_of(before, content)


def is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


def require_ascii_change(name: str, content: bytes, old: bytes, new: bytes) -> None:
    """Check a change to a file in some other encoding, of which only ASCII can be relied on."""
    cause = None
    if not (old + new).isascii():
        cause = "text that is not ASCII would mix two encodings"
    # In Shift-JIS, GBK and Big5, the later bytes of a character can be those of ASCII from "0" on.
    elif old >= b"0" and not all(part[-1:].isascii() for part in content.split(old)[:-1]):
        cause = "`old` may start in the middle of a character"
    if cause:
        raise ToolError(
            f"{name} is not UTF-8, and {cause}. Change it with shell, in its own encoding."
        )
