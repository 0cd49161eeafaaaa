"""A question with a few answers, drawn above the input line."""

import asyncio
import textwrap
import time
from collections.abc import Sequence

from prompt_toolkit.formatted_text import StyleAndTextTuples

from warmline.text import one_line

# A question can appear while someone is typing, and their next key must not answer it.
_DEAF_SECONDS = 0.4
_MOST_SHOWN = 9


class Dialog:
    def __init__(self, title: str, options: Sequence[str]) -> None:
        self.answer: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._title = title
        self._options = options
        self._selected = 0
        self._deaf_until = time.monotonic() + _DEAF_SECONDS

    def move(self, step: int) -> None:
        self._selected = (self._selected + step) % len(self._options)

    def stay_deaf(self) -> None:
        self._deaf_until = time.monotonic() + _DEAF_SECONDS

    def press(self, key: str) -> bool:
        """False if the key was not meant for the question."""
        if key == "escape":
            self._settle(None)
        elif time.monotonic() < self._deaf_until:
            return False
        elif key == "enter":
            self._settle(self._selected)
        elif key in tuple("123456789"[: len(self._options)]):
            self._settle(int(key) - 1)
        return self.answer.done()

    def lines(self, width: int, *, has_draft: bool) -> StyleAndTextTuples:
        first = max(self._selected - _MOST_SHOWN + 1, 0)
        lines: StyleAndTextTuples = [
            ("bold", textwrap.fill(one_line(self._title, 400), width - 1) + "\n")
        ]
        for index, option in list(enumerate(self._options))[first : first + _MOST_SHOWN]:
            style, mark = ("class:accent", ">") if index == self._selected else ("", " ")
            lines.append((style, f"{mark} {index + 1}. {one_line(option, width - 7)}\n"))
        hint = (
            "Send or clear your message to answer"
            if has_draft
            else "A number, or arrows and Enter; Esc to cancel"
        )
        lines.append(("class:quiet", hint))
        return lines

    def _settle(self, answer: int | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)
