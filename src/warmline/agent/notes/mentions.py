"""Finds what a typed message attaches: @files, @folders, ranges of lines, and dragged pictures."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct

from warmline.admission.bounding import LONGEST_LINE, MOST_CHARACTERS
from warmline.diffs import lines_of
from warmline.patterns import lazy_pattern
from warmline.session.events import FileView
from warmline.text import plural, valid_text
from warmline.tools.base import ToolError
from warmline.tools.images import as_image
from warmline.tools.seen import remembered_digest
from warmline.untrusted import RefusedFileError, read_untrusted
from warmline.wire.messages import Image, Text

_MOST_BYTES = 50_000_000
_MOST_ENTRIES = 300
_PICTURE = r"(?:/|~/|file:///){}+?\.(?:png|jpe?g|gif|webp)"
# A terminal types a dragged file's path in quotes, or with its spaces escaped.
_BARE = r"(?:\\.|[^\s\\])"
_MENTION = lazy_pattern(
    rf"""(?<![^\s(])(?:
        @"(?P<quoted>[^"\n]+)"(?P<lines>[:\#]L?\d+(?:-L?\d+)?)?
      | @(?P<bare>(?:\\.|\S)*[^\s.,;:!?)]|\.(?!\S))
      | (?P<quote>['"])(?P<quoted_picture>{_PICTURE.format(".")})(?P=quote)
      | (?P<picture>{_PICTURE.format(_BARE)})(?![^\s.,;:!?)])
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_RANGE = lazy_pattern(r"(.+)[:#]L?(\d{1,9})(?:-L?(\d{1,9}))?")
_LOOKS_LIKE_PATH = lazy_pattern(r"/|\.[A-Za-z]\w{0,4}$")
_ATTACHMENT = lazy_pattern(r'<file path="([^\n]*)">\n(.*)\n</file>', re.DOTALL)


class Mention(Struct, frozen=True):
    part: Text | Image | None
    """What the model is sent. None where the name matched no file."""
    report: str
    """What the user is told."""
    is_whole: bool = True
    """False if less was attached than was asked for."""


def find_mentions(
    typed: str, workspace: Path, may_read: Callable[[Path], bool], elsewhere: Sequence[Path] = ()
) -> Iterator[Mention]:
    """A word after @ that neither names a file nor looks like a path is just a word.

    A name that the workspace lacks is looked for in the folders `elsewhere`.
    """
    folders = (workspace, *elsewhere)
    for written in dict.fromkeys(map(_name_in, _MENTION.finditer(typed))):
        name, lines = written, None
        if not _find(folders, name) and (ranged := _RANGE.fullmatch(name)):
            name, lines = ranged[1], (int(ranged[2]), int(ranged[3] or ranged[2]))
        if not (path := _find(folders, name)):
            if _LOOKS_LIKE_PATH.search(name):
                yield Mention(None, f"{name} is not attached: there is no such file.", False)
            continue
        if not _find([workspace], name):
            # So that the model can open it by the name that it is given.
            name = str(path)
        try:
            if path.is_dir():
                yield _folder(name, path, may_read)
            else:
                yield _file(name, path, lines, may_read)
        except (RefusedFileError, ToolError, OSError) as error:
            cause = f"it {error.reason}." if isinstance(error, RefusedFileError) else str(error)
            said = f"{written} is not attached: {cause}"
            yield Mention(Text(f"({said})"), said, is_whole=False)


def attachment(name: str, text: str) -> Text:
    return Text(f'<file path="{name}">\n{text}\n</file>')


def without_attachment(part: Text | Image) -> Text | Image:
    """Leaves only the file's name."""
    attached = _ATTACHMENT.fullmatch(part.text) if isinstance(part, Text) else None
    return Text(f"[attached: {attached[1]}]") if attached else part


def attached_views(
    parts: Sequence[Text | Image],
    workspace: Path,
    may_read: Callable[[Path], bool],
    redact: Callable[[str], str],
) -> tuple[FileView, ...]:
    """What a message shows of files as they are now, which the model then need not read."""
    views = []
    for attached in (_ATTACHMENT.fullmatch(part.text) for part in parts if isinstance(part, Text)):
        if not attached:
            continue
        name, text, window = attached[1], attached[2], None
        if not _find([workspace], name) and (ranged := _RANGE.fullmatch(name)):
            name, window = ranged[1], (int(ranged[2]), int(ranged[3] or ranged[2]))
        if not (path := _find([workspace], name)):
            continue
        with suppress(RefusedFileError):
            content = read_untrusted(path, may_read=may_read, limit=_MOST_BYTES) or b""
            lines = lines_of(content)
            first, last = window or (1, len(lines))
            page = redact("\n".join(lines[first - 1 : last]))
            # An editor may attach text that is not saved, and a queued message may be out of date.
            if f"{text}\n".replace("\r\n", "\n").startswith(f"{page}\n"):
                real = valid_text(os.path.realpath(path))
                views.append(FileView(real, remembered_digest(content), (first, last), page))
    return tuple(views)


def _name_in(match: re.Match[str]) -> str:
    if match["quoted"]:
        return match["quoted"] + (match["lines"] or "")
    name = match["quoted_picture"] or re.sub(r"\\(.)", r"\1", match["bare"] or match["picture"])
    return unquote(name.removeprefix("file://")) if name.startswith("file://") else name


def _find(folders: Sequence[Path], name: str) -> Path | None:
    # Not the methods of Path: they raise on @~nobody, and on a long word.
    paths = (folder / os.path.expanduser(name) for folder in folders)  # noqa: PTH111
    return next(filter(os.path.exists, paths), None)


def _folder(name: str, path: Path, may_read: Callable[[Path], bool]) -> Mention:
    real = path.resolve()
    if not may_read(real):
        raise ToolError("it is kept from being read by a permission rule.")
    entries = sorted(each for each in real.iterdir() if each.name != ".git")
    names = [each.name + "/" * each.is_dir() for each in entries[:_MOST_ENTRIES] if may_read(each)]
    report = f"Attached the list of {name} ({plural(len(names), 'name')})"
    if is_cut := len(entries) > _MOST_ENTRIES:
        names.append(f"[{len(entries) - _MOST_ENTRIES:,} more. List them with glob.]")
        report += f", of {len(entries):,} in all"
    listing = attachment(f"{name.rstrip('/')}/", "\n".join(names) or "(empty)")
    return Mention(listing, f"{report}.", not is_cut)


def _file(
    name: str, path: Path, wanted: tuple[int, int] | None, may_read: Callable[[Path], bool]
) -> Mention:
    content = read_untrusted(path, may_read=may_read, limit=_MOST_BYTES) or b""
    if image := as_image(content):
        return Mention(image, f"Attached the picture {path.name}.")
    if b"\0" in content:
        raise ToolError("it is neither UTF-8 text nor a PNG, JPEG, GIF or WebP picture.")
    lines = lines_of(content)
    first, last = wanted or (1, len(lines))
    if wanted and not 1 <= first <= min(last, len(lines)):
        raise ToolError(f"that is no range within its {plural(len(lines), 'line')}.")
    asked = lines[first - 1 : last]
    page = _first_page(asked)
    is_whole, end = page == asked, first + len(page) - 1
    if is_whole and not wanted:
        report = f"Attached {name} ({plural(len(lines), 'line')})."
        return Mention(attachment(name, "\n".join(page)), report)
    span = f"lines {first:,}-{end:,} of {len(lines):,}"
    report = f"Attached {name}, {span}."
    if not is_whole:
        page.append(f"[Cut short: {span}. Read the rest with your tools.]")
        report += " That is all that fits; the model can read on."
    return Mention(attachment(f"{name}:{first}-{end}", "\n".join(page)), report, is_whole)


def _first_page(lines: list[str]) -> list[str]:
    room = MOST_CHARACTERS
    for count, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            return lines[:count] or [line[:LONGEST_LINE]]
    return list(lines)
