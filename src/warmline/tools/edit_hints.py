"""Explains an edit whose text did not match once, with the lines that the next try needs."""

from pathlib import Path

from warmline.diffs import lines_of
from warmline.patterns import lazy_pattern
from warmline.tools.base import ToolContext
from warmline.tools.matching import MOST_LISTED
from warmline.tools.pages import page_of, redacted_lines
from warmline.tools.seen import unseen_lines

_MOST_QUOTED = 30
# For a model that no longer sees the file: a whole small one, or this many lines on each side.
_SMALL_FILE = 150
_AROUND = 20
_AROUND_EACH_MATCH = 2
_COMPARED_CHARACTERS = 300
_LEAST_SIMILARITY = 60
_NUMBER = lazy_pattern(r"\d+0\|")


def no_match(path: Path, content: bytes, old: str, context: ToolContext) -> str:
    lines, wanted = redacted_lines(content, context), lines_of(old.encode()) or [""]
    if any(_NUMBER.match(line) for line in set(wanted).difference(lines)):
        return "Leave out the line numbers that read adds, such as `20|`."
    if "\ufffd" in old:
        return "\ufffd stands for a byte that is not UTF-8. Match the text beside it, or use shell."
    if "\n".join(wanted) in "\n".join(lines) and lines != lines_of(content):
        return "Part of it stands for a secret or a NUL. Match the text beside it, or use shell."
    start, is_close = _most_alike(lines, wanted)
    end = start + min(len(wanted), _MOST_QUOTED)
    unseen = unseen_lines(content, context.seen.visible_views(str(path)))
    was_read = context.seen.last_digest(str(path)) is not None
    if was_read and (unseen.intersection(range(start, end)) if is_close else unseen):
        if len(lines) <= _SMALL_FILE:
            return _current(lines, 0, len(lines))
        return _current(lines, max(start - _AROUND, 0), end + _AROUND)
    if not is_close:
        return "Nothing is like it. Read the file, and copy the text exactly."
    same_words = "".join("".join(lines[start : start + len(wanted)]).split()) == "".join(
        old.split()
    )
    difference = "only in white space" if same_words else "slightly"
    quote = "\n".join(page_of(lines, start + 1, end - start))
    return f"These lines, from line {start + 1}, differ {difference}; copy them exactly:\n{quote}"


def several_matches(
    path: Path, content: bytes, old: bytes, starts: list[int], context: ToolContext
) -> str:
    positions = [content.count(b"\n", 0, start) for start in starts]
    count = len(starts) if len(starts) < MOST_LISTED else max(content.count(old), MOST_LISTED)
    numbers = ", ".join(str(position + 1) for position in positions)
    text = (
        f"occurs {count} times (lines {numbers}). "
        "Add surrounding lines to make it unique, or pass all=true."
    )
    unseen = unseen_lines(content, context.seen.visible_views(str(path)))
    lines = redacted_lines(content, context)
    length = min(old.count(b"\n"), _MOST_QUOTED) + 1 + _AROUND_EACH_MATCH
    quotes = [
        _current(lines, max(position - _AROUND_EACH_MATCH, 0), position + length)
        for position in dict.fromkeys(positions)
        if position in unseen
    ]
    return "\n".join([text, *quotes])


def _current(lines: list[str], start: int, end: int) -> str:
    page = page_of(lines, start + 1, end - start)
    return "\n".join([f"Lines {start + 1}-{start + len(page)} of {len(lines)} are now:", *page])


def _most_alike(lines: list[str], wanted: list[str]) -> tuple[int, bool]:
    """Where `wanted` would begin, going by its longest line, and whether that is a close match."""
    from rapidfuzz import fuzz, process

    anchor = max(wanted, key=lambda line: len(line.strip()))
    bare = [line.strip()[:_COMPARED_CHARACTERS] for line in lines]
    best = process.extractOne(anchor.strip()[:_COMPARED_CHARACTERS], bare, scorer=fuzz.ratio)
    if best is None:
        return 0, False
    _, similarity, index = best
    return max(index - wanted.index(anchor), 0), similarity >= _LEAST_SIMILARITY
