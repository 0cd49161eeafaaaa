"""A question with a few answers, drawn above the input line."""

import asyncio
import textwrap
from collections.abc import Callable, Sequence

from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text

from warmline.text import one_line

# A question can appear while someone is typing, and their next key must not answer it.
_IGNORE_SECONDS = 0.4
_MOST_SHOWN = 9


class Dialog:
    def __init__(
        self, title: str, options: Sequence[str], body: str, redraw: Callable[[], None]
    ) -> None:
        """`body` is already rendered, with its colours."""
        self.answer: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._title = title
        self._options = options
        self._body = to_formatted_text(ANSI(body))
        self._redraw = redraw
        self._selected = 0
        self._listening = False
        self._timer: asyncio.TimerHandle | None = None

    def move(self, step: int) -> None:
        self._selected = (self._selected + step) % len(self._options)

    def ignore_keys_briefly(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._listening = False
        self._timer = self.answer.get_loop().call_later(_IGNORE_SECONDS, self._listen)

    def press(self, key: str) -> bool:
        """False if the key was not meant for the question."""
        if key == "escape":
            self._settle(None)
        elif not self._listening:
            return False
        elif key == "enter":
            self._settle(self._selected)
        elif key in tuple("123456789"[: len(self._options)]):
            self._settle(int(key) - 1)
        return self.answer.done()

    def lines(self, width: int, *, has_draft: bool) -> StyleAndTextTuples:
        # The moment counts from when it can be seen, however busy the machine is.
        if self._timer is None:
            self.ignore_keys_briefly()
        title = textwrap.fill(one_line(self._title, 400), width - 1)
        lines: StyleAndTextTuples = [("bold", f"{title}\n"), *self._body]
        first = max(self._selected - _MOST_SHOWN + 1, 0)
        for index, option in list(enumerate(self._options))[first : first + _MOST_SHOWN]:
            style, mark = ("class:accent", ">") if index == self._selected else ("", " ")
            lines.append((style, f"{mark} {index + 1}. {one_line(option, width - 7)}\n"))
        if (more := len(self._options) - first - _MOST_SHOWN) > 0:
            lines.append(("class:quiet", f"  … {more} more\n"))
        return [*lines, ("class:quiet", self._hint(has_draft))]

    def _hint(self, has_draft: bool) -> str:
        if has_draft:
            return "Send or clear your message to answer"
        return "A number, or arrows and Enter; Esc to cancel" if self._listening else ""

    def _listen(self) -> None:
        self._listening = True
        self._redraw()

    def _settle(self, answer: int | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)
