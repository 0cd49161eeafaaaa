"""Files as lines, and the differences between them in near-linear time."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from warmline.text import decode_text

_CONTEXT = 2
# The exact comparison takes time and memory in proportion to the pairs of lines: 2 MB for these.
_MOST_PAIRS = 4_000 * 4_000


class Difference(NamedTuple):
    """The positions of some removed lines, and of those that were added in their place."""

    removed: range
    added: range


def lines_of(content: bytes) -> list[str]:
    """Split as editors and grep do: `splitlines` would also split at a form feed."""
    text = decode_text(content).replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def differences(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[Difference]:
    """In order. All lines between two differences are the same on both sides."""
    # The library compares by hash, and no two small integers share one.
    codes = dict(zip({*before, *after}, count()))
    found = []
    old = new = 0
    runs = _common_runs([codes[line] for line in before], [codes[line] for line in after], 0, 0)
    for old_start, new_start, length in (*runs, (len(before), len(after), 0)):
        if (old_start, new_start) != (old, new):
            found.append(Difference(range(old, old_start), range(new, new_start)))
        old, new = old_start + length, new_start + length
    return found


def unified_diff(name: str, before: list[str], after: list[str]) -> str:
    lines = []
    for hunk in _hunks(differences(before, after)):
        lead = min(_CONTEXT, hunk[0].removed.start)
        trail = min(_CONTEXT, len(before) - hunk[-1].removed.stop)
        old = range(hunk[0].removed.start - lead, hunk[-1].removed.stop + trail)
        new = range(hunk[0].added.start - lead, hunk[-1].added.stop + trail)
        lines.append(f"@@ -{_span(old)} +{_span(new)} @@")
        done = old.start
        for removed, added in hunk:
            lines += [f" {line}" for line in before[done : removed.start]]
            lines += [f"-{before[index]}" for index in removed]
            lines += [f"+{after[index]}" for index in added]
            done = removed.stop
        lines += [f" {line}" for line in before[done : old.stop]]
    return "\n".join([f"--- {name}", f"+++ {name}", *lines]) if lines else ""


def file_diffs(diff: str) -> list[tuple[str, str]]:
    """Split a unified diff of one or more files into each file's name and hunks."""
    _, *pieces = re.split(r"^--- .*\n\+\+\+ (.*)\n(?=@@ )", diff, flags=re.MULTILINE)
    hunks = (piece.rstrip("\n") for piece in pieces[1::2])
    return list(zip(pieces[::2], hunks, strict=True))


def _common_runs(
    before: list[int], after: list[int], old: int, new: int
) -> Iterator[tuple[int, int, int]]:
    """Each run's two starts and its length. `old` and `new` are where the two lists start."""
    from rapidfuzz.distance import LCSseq, Postfix, Prefix

    head = Prefix.similarity(before, after)
    tail = Postfix.similarity(before[head:], after[head:])
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    if head:
        yield old, new, head
    old, new = old + head, new + head
    if len(before) * len(after) <= _MOST_PAIRS:
        for block in LCSseq.editops(before, after).as_matching_blocks():
            if block.size:
                yield old + block.a, new + block.b, block.size
    elif not set(before).isdisjoint(after):
        left, right = _split_point(before, after)
        yield from _common_runs(before[:left], after[:right], old, new)
        yield from _common_runs(before[left:], after[right:], old + left, new + right)
    if tail:
        yield old + len(before), new + len(after), tail


def _split_point(before: list[int], after: list[int]) -> tuple[int, int]:
    """A line that each side has once, as in patience diff, or else the middle of both."""
    in_before, in_after = Counter(before), Counter(after)
    places = {line: index for index, line in enumerate(after) if in_after[line] == 1}
    pairs = [
        (index, places[line])
        for index, line in enumerate(before)
        if line in places and in_before[line] == 1
    ]
    if not pairs:
        return len(before) // 2, len(after) // 2
    # The median of a few, since any one of them may be a line that moved far.
    middle = pairs[max(len(pairs) // 2 - 7, 0) :][:15]
    return sorted(middle, key=lambda pair: pair[1])[len(middle) // 2]


def _hunks(found: list[Difference]) -> list[list[Difference]]:
    hunks: list[list[Difference]] = []
    for each in found:
        if hunks and each.removed.start - hunks[-1][-1].removed.stop <= 2 * _CONTEXT:
            hunks[-1].append(each)
        else:
            hunks.append([each])
    return hunks


def _span(lines: range) -> str:
    return str(lines.stop) if len(lines) == 1 else f"{lines.start + bool(lines)},{len(lines)}"
