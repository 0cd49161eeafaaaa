"""Plays a command's output as a terminal would, and keeps the text that would be left."""

from warmline.patterns import lazy_pattern

_COLOUR = lazy_pattern(r"\x1b\[[0-9;:]*m")
_CONTROL = lazy_pattern(
    r"\x1b\[(?P<count>\d{0,6})[0-9;?]*[ -/]*(?P<command>[@-~])"
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()][0-9A-B]|\x1b[78=>]|[\r\b]"
)
_WIDEST_MOVE = 200


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def rendered(text: str) -> str:
    """A progress line that was redrawn leaves its last state. Clearing the screen loses nothing."""
    text = without_colours(text).replace("\r\n", "\n")
    if not any(control in text for control in "\x1b\r\b"):
        return text
    screen, position = _Screen(), 0
    for control in _CONTROL.finditer(text):
        screen.write(text[position : control.start()])
        screen.obey(control["command"] or control[0], int(control["count"] or 0))
        position = control.end()
    screen.write(text[position:])
    return "\n".join(line if isinstance(line, str) else "".join(line) for line in screen.lines)


class _Screen:
    def __init__(self) -> None:
        self.lines: list[str | list[str]] = [""]
        """A line that the cursor visits becomes a list, so that a write does not copy it."""
        self._row = self._column = 0

    def write(self, text: str) -> None:
        pieces = iter(text.split("\n"))
        self._write_in_line(next(pieces))
        for piece in pieces:
            self._row, self._column = self._row + 1, 0
            if self._row < len(self.lines):
                self._write_in_line(piece)
            else:
                # Nothing lies below, so the rest is added at once: it may be a million lines.
                self.lines += [piece, *pieces]
                self._row, self._column = len(self.lines) - 1, len(self.lines[-1])

    def _current_line(self) -> list[str]:
        if isinstance(line := self.lines[self._row], str):
            line = self.lines[self._row] = list(line)
        return line

    def _write_in_line(self, text: str) -> None:
        if text:
            line = self._current_line()
            line += " " * min(self._column - len(line), _WIDEST_MOVE)
            start = min(self._column, len(line))
            self._column = start + len(text)
            line[start : self._column] = text

    def obey(self, command: str, count: int) -> None:
        """`command` is a control character, or the last letter of an ANSI sequence."""
        line = self._current_line()
        match command:
            case "\r":
                self._column = 0
            case "\b" | "D":
                self._column = max(self._column - (count or 1), 0)
            case "C":
                self._column += count or 1
            case "G":
                self._column = max(count - 1, 0)
            case "A" | "F":
                self._row, self._column = max(self._row - (count or 1), 0), 0
            case "B" | "E":
                self._row = min(self._row + (count or 1), len(self.lines) - 1)
            case "K":
                del line[0 if count else self._column :]
            case "J" if not count:
                del line[self._column :], self.lines[self._row + 1 :]
