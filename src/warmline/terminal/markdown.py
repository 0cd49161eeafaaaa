"""Cuts streamed Markdown into finished blocks, so that each is rendered once and never again."""

from warmline.patterns import lazy_pattern

_FENCE = lazy_pattern(r"\s*(`{3,}|~{3,})")


class BlockStream:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._partial = ""
        self._fence = ""
        self._given: list[str] = []
        self._repeated = 0

    def feed(self, text: str) -> list[str]:
        *ended, self._partial = (self._partial + text).split("\n")
        blocks = []
        for line in ended:
            # An indented line after a blank one may continue a list item.
            after_blank = self._lines and not self._lines[-1].strip()
            if after_blank and not self._fence and line[:1].strip():
                blocks.append(self._take())
            self._lines.append(line)
            if fence := _FENCE.match(line):
                closes = fence[1].startswith(self._fence) and line.strip() == fence[1]
                self._fence = ("" if closes else self._fence) if self._fence else fence[1]
        return [block for block in blocks if block]

    def finish(self) -> str:
        self._lines.append(self._partial)
        self._partial = self._fence = ""
        last = self._take()
        self._given, self._repeated = [], 0
        return last

    def start_again(self) -> None:
        """Restart after a failed reply. Blocks that the retry repeats are not returned twice."""
        self._lines, self._partial, self._fence, self._repeated = [], "", "", 0

    def tail(self, count: int) -> list[str]:
        """The last few lines that are not yet part of a finished block."""
        lines = [*self._lines[-count:], self._partial[-2000:]]
        return lines if any(lines) else []

    def _take(self) -> str:
        block, self._lines = "\n".join(self._lines).strip("\n"), []
        is_repeat = self._given[self._repeated : self._repeated + 1] == [block]
        if not is_repeat:
            self._given[self._repeated :] = [block]
        self._repeated += 1
        return "" if is_repeat else block
