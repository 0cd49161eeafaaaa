"""Works out which lines of a file the model can see, and what changed behind its back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from threading import Lock

from warmline.diffs import differences, lines_of, unified_diff
from warmline.session.events import FileView
from warmline.tools.base import ToolContext
from warmline.tools.pages import cut_line, redacted_lines
from warmline.wire.prompt import digest

_MOST_DIFF_LINES = 80
_NEAR_LINES = 3_000
_MOST_RECENT_BYTES = 30_000_000

# The latest versions that a tool showed or wrote, by digest. The log holds only parts of them.
_recent: dict[str, bytes] = {}
_recent_lock = Lock()


def remembered_digest(content: bytes) -> str:
    """The digest for a view. The content is kept for a while, to compare later versions with."""
    key = digest(content)
    with _recent_lock:
        _recent.pop(key, None)
        _recent[key] = content
        while sum(map(len, _recent.values())) > _MOST_RECENT_BYTES:
            del _recent[next(iter(_recent))]
    return key


def unseen_lines(content: bytes, views: Sequence[FileView]) -> set[int]:
    """The positions of lines that no view shows exactly, as they were cut, masked or not read."""
    lines, now = lines_of(content), digest(content)
    loose = {line for view in views for line in view.lines}
    seen: set[int] = set()
    counts = Counter(lines)
    unique = {line: index for index, line in enumerate(lines) if counts[line] == 1}
    for view in reversed(views):
        if view.text is None or view.window is None or len(seen) == len(lines):
            continue
        page, start = view.text.split("\n"), view.window[0] - 1
        if view.digest == now:
            pairs = enumerate(zip(page, lines[start:], strict=False), start)
            seen.update(index for index, (shown, line) in pairs if shown == line)
        else:
            starts = [unique[line] - index for index, line in enumerate(page) if line in unique]
            start = sorted(starts)[len(starts) // 2] if starts else start
            seen.update(_surviving(page, lines, max(start, 0)))
    return {
        index
        for index, line in enumerate(lines)
        if line.strip() and not (index in seen or line in loose)
    }


def is_stale(path: Path, content: bytes, context: ToolContext) -> bool:
    """Whether something else changed the file after the model last read or changed it."""
    return context.seen.last_digest(str(path)) not in (None, digest(content))


def other_changes(path: Path, name: str, content: bytes, context: ToolContext) -> list[str]:
    """The lines of a diff from the version that the model knows. Empty if that is gone."""
    now = redacted_lines(content, context)
    if (known := _recent.get(context.seen.last_digest(str(path)) or "")) is not None:
        before = redacted_lines(known, context)
    else:
        views = reversed(context.seen.visible_views(str(path)))
        view = next((each for each in views if each.text and each.window), None)
        if not (view and view.text and view.window):
            return []
        before = _with_page(now, view.text.split("\n"), view.window[0] - 1)
    diff = unified_diff(name, before, now).split("\n")[2:]
    more = len(diff) - _MOST_DIFF_LINES
    notice = [f"[{more:,} more lines of changes. Read the file to see them.]"] if more > 0 else []
    return [*map(cut_line, diff[:_MOST_DIFF_LINES]), *notice]


def _surviving(page: list[str], lines: list[str], start: int) -> Iterable[int]:
    """Where the lines of an older page are now, given about where it starts.

    Only the lines near it are compared, or many pages of one file would take quadratic time.
    """
    end = start + len(page)
    if lines[start:end] == page:
        return range(start, end)
    first = max(start - _NEAR_LINES, 0)
    near = lines[first : end + _NEAR_LINES]
    others = (each.added for each in differences(page, near))
    return (first + index for index in set(range(len(near))).difference(*others))


def _with_page(lines: list[str], page: list[str], start: int) -> list[str]:
    """The file's lines, with a page that was read earlier put back in its place."""
    return [*lines[:start], *page, *lines[start + len(page) :]]
