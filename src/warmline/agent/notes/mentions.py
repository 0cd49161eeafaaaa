"""A typed message, with the files that it mentions as @path attached."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from warmline.admission.bounding import MOST_CHARACTERS
from warmline.diffs import lines_of
from warmline.tools.base import ToolError
from warmline.tools.images import as_image
from warmline.tools.paths import read_file
from warmline.wire.messages import Image, Text

_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S*[^\s.,;:!?)]))')
_ATTACHMENT = re.compile(r'<file path="([^\n]*)">\n.*\n</file>', re.DOTALL)


def with_mentions(
    typed: str, workspace: Path, may_read: Callable[[Path], bool]
) -> list[Text | Image]:
    """A word after @ that names no file is just a word."""
    parts: list[Text | Image] = [Text(typed)]
    for name in dict.fromkeys(quoted or bare for quoted, bare in _MENTION.findall(typed)):
        path = workspace / os.path.expanduser(name)  # noqa: PTH111 (it raises on @~nobody)
        if os.path.isfile(path):  # noqa: PTH113 (it raises on a long word)
            parts.append(_attached(name, path.resolve(), may_read))
    return parts


def _attached(name: str, path: Path, may_read: Callable[[Path], bool]) -> Text | Image:
    try:
        if not may_read(path):
            raise ToolError("a permission rule keeps it from being read.")
        content = read_file(path, name)
        if image := as_image(content):
            return image
        if b"\0" in content or len(content) > MOST_CHARACTERS:
            raise ToolError("it is binary or long. Use your tools on it.")
    except (ToolError, OSError) as error:
        return Text(f"({name} is not attached: {error})")
    return attachment(name, "\n".join(lines_of(content)))


def attachment(name: str, text: str) -> Text:
    return Text(f'<file path="{name}">\n{text}\n</file>')


def without_attachment(part: Text | Image) -> Text | Image:
    """Leaves only the file's name."""
    attached = _ATTACHMENT.fullmatch(part.text) if isinstance(part, Text) else None
    return Text(f"[attached: {attached[1]}]") if attached else part
