"""Keeps what Warmline adds to results, such as masks and line numbers, out of files."""

import re
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

from warmline.admission.repeats import FOR_FULL_TEXT, POINTER
from warmline.admission.tidying import RELATIVE_PATHS
from warmline.diffs import lines_of
from warmline.patterns import lazy_pattern
from warmline.text import ENCODING, one_line
from warmline.tools.base import ToolContext, ToolError
from warmline.tools.matching import with_lf
from warmline.tools.paths import read_file

_CUT_MARKS = (
    r"\[[\d,]+ (?:more|earlier) characters\]",
    r"\[[\d,]+ (?:characters|bytes) (?:cut|dropped)\b[^\]\n]{0,400}\]",
    r"\[[\d,]+ more(?: lines of changes)?\. [^\]\n]{0,80}\]",
    r"\[Lines \d+-\d+ of \d+\.[^\]\n]{0,80}\]",
)
_NUMBERED = lazy_pattern(r"[1-9]\d*0\|(.*)")
# As in a shell's `10|20)`, or a match arm's `10|20 =>`.
_ALTERNATIVES = lazy_pattern(r"\d+(?:\|\d+)+ ?(?:\)|=>|->)")
_TABLE_ROW = lazy_pattern(r"[^|\s]+\|")
_FROM_GREP = lazy_pattern(r"(?:[^\s:]{1,300}?[:-])?(\d{1,9})[:-](.+)")
_IF_MEANT = "Nothing was changed. If the file should hold that very text, write it with shell."


def require_no_marks(name: str, before: bytes, after: bytes, context: ToolContext) -> None:
    """Refuse a change that adds a mark, unless the model cannot have it from Warmline."""
    old_lines, new_lines = lines_of(before), lines_of(after)
    changed = set(old_lines) ^ set(new_lines)
    old, new = ("\n".join(filter(changed.__contains__, each)) for each in (old_lines, new_lines))
    for pattern, meaning in _patterns(context.masks):
        added = _count(pattern, new) - _count(pattern, old)
        if added and _was_shown_as_mark(pattern, context):
            raise ToolError(
                f"The new text of {name} holds `{one_line(next(iter(added)))}`, which is "
                f"{meaning}. Use edit, on lines that leave it out. {_IF_MEANT}"
            )
    if line := _numbered_line(old_lines, new_lines):
        raise ToolError(
            f"The new text of {name} holds a line number from a result: `{one_line(line)}`. "
            f"Leave the number out. {_IF_MEANT}"
        )


@cache
def _patterns(masks: tuple[str, ...]) -> list[tuple[re.Pattern[str], str]]:
    # Unbounded, the search would take quadratic time on a long line.
    pointer = POINTER.pattern.replace(".*", ".{0,200}")
    notices = (pointer, re.escape(FOR_FULL_TEXT), re.escape(RELATIVE_PATHS))
    # After a name, as in `env[API_KEY]`, it is an index. `[secret]` is the repository map's mask.
    secrets = [rf"{re.escape(mask)}(?<![\w\])]{re.escape(mask)})" for mask in masks]
    secrets.append(r"""\[secret\](?<=["'=]\[secret\])""")
    kinds = {
        "Warmline's mask for a secret": secrets,
        "Warmline's mark for text that it cut": _CUT_MARKS,
        "Warmline's note in a shortened result": notices,
        "Warmline's stand-in for a byte that is not UTF-8": ("\ufffd",),
    }
    return [(re.compile(each), meaning) for meaning, forms in kinds.items() for each in forms]


def _was_shown_as_mark(pattern: re.Pattern[str], context: ToolContext) -> bool:
    """Whether the model was given such text, other than in a line that a file really holds."""
    for text, path in context.seen.texts_shown:
        if pattern.search(text):
            real = _lines_on_disk(path)
            for line in filter(pattern.search, text.split("\n")):
                numbered = _NUMBERED.match(line)
                if line not in real and not (numbered and numbered[1] in real):
                    return True
    return False


def _lines_on_disk(path: str | None) -> set[str]:
    """Those that are not UTF-8 equal no line of a result."""
    with suppress(ToolError, OSError):
        content = read_file(Path(path), path) if path else b""
        return set(with_lf(content).decode(ENCODING, errors="surrogateescape").split("\n"))
    return set()


def _count(pattern: re.Pattern[str], text: str) -> Counter[str]:
    return Counter(match[0] for match in pattern.finditer(text))


def _numbered_line(before: list[str], after: list[str]) -> str | None:
    """A new line such as `20|text` or `20:text`, unless it is a row of a table with bars."""
    known = set(before)
    is_table = any(map(_NUMBERED.match, before))
    for index, line in enumerate(after):
        if line in known:
            continue
        if (found := _FROM_GREP.match(line)) and _is_line(before, int(found[1]), found[2]):
            return line
        if not (match := _NUMBERED.match(line)) or _ALTERNATIVES.match(line):
            continue
        neighbours = after[max(index - 1, 0) : index] + after[index + 1 : index + 2]
        stands_out = neighbours and not is_table and not any(map(_TABLE_ROW.match, neighbours))
        if stands_out or (match[1] and match[1] in known) or line.startswith(2 * f"{index + 1}|"):
            return line
    return None


def _is_line(lines: list[str], number: int, text: str) -> bool:
    return lines[number - 1 : number] == [text]
