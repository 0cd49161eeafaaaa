"""Long pastes and pictures, which stand in the input line as short placeholders."""

import os
import shlex
from urllib.parse import unquote

from warmline.patterns import lazy_pattern
from warmline.text import plural
from warmline.wire.messages import Image

_MOST_LINES = 8
_MOST_CHARACTERS = 1000
_PLACEHOLDER = lazy_pattern(r"\[(?:Pasted text #\d+, [\d,]+ \w+|Picture #\d+)\]")


class Pastes:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._pictures: dict[str, Image] = {}

    def add_text(self, text: str) -> str:
        """What to insert for a paste: the text itself if it is short."""
        lines = text.rstrip("\n").count("\n") + 1
        if lines <= _MOST_LINES and len(text) <= _MOST_CHARACTERS:
            return text
        size = plural(lines, "line") if lines > 1 else plural(len(text), "character")
        placeholder = f"[Pasted text #{len(self._texts) + 1}, {size}]"
        self._texts[placeholder] = text
        return placeholder

    def add_picture(self, picture: Image) -> str:
        placeholder = f"[Picture #{len(self._pictures) + 1}]"
        self._pictures[placeholder] = picture
        return placeholder

    def expanded(self, line: str) -> str:
        return _PLACEHOLDER.sub(lambda match: self._texts.get(match[0], match[0]), line)

    def pictures_in(self, line: str) -> dict[str, Image | None]:
        """By placeholder. None for one that was recalled from an earlier run."""
        found = _PLACEHOLDER.findall(line)
        return {each: self._pictures.get(each) for each in found if each.startswith("[Picture")}


def placeholder_ending(text: str) -> str:
    """The placeholder that the text ends with, or ""."""
    last = text[text.rfind("[") :]
    return last if _PLACEHOLDER.fullmatch(last) else ""


def as_mentions(pasted: str) -> str | None:
    """Dragged files as @mentions. None unless the paste is nothing but paths that exist."""
    if len(pasted) > 4 * _MOST_CHARACTERS:
        return None
    try:
        words = shlex.split(pasted)
    except ValueError:
        words = []
    # Some terminals neither quote nor escape a name's spaces.
    for names in (words, [pasted.strip()]):
        paths = [unquote(name[7:]) if name.startswith("file://") else name for name in names]
        if paths and all(map(_is_draggable, paths)):
            return "".join(f'@"{path}" ' for path in paths)
    return None


def _is_draggable(path: str) -> bool:
    is_quotable = path.isprintable() and '"' not in path
    # Not Path.exists, which raises on a long word.
    return path.startswith("/") and path != "/" and is_quotable and os.path.exists(path)  # noqa: PTH110
