"""The few lines that are redrawn: activity, input and status. All else is printed once, above."""

import asyncio
import io
import os
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, DynamicCompleter
from prompt_toolkit.filters import Condition, Filter, has_completions, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    CompletionsMenu,
    ConditionalContainer,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.output import ColorDepth, create_output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar
from rich.console import Console, RenderableType
from rich.theme import Theme

from warmline.terminal.dialog import Dialog

_STYLE = Style.from_dict({"accent": "ansicyan bold", "quiet": "dim", "alert": "ansiyellow"})
# Rich sets code on black, which is a blot on a light terminal.
_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none"})

# Rich pads lines to the full width, and those would wrap when the window narrows.
_PADDING = re.compile(r" +(?=(?:\x1b\[0m)?\n)")
# Short for the same reason: the piece that wrapped would be left behind in the scrollback.
_RULE = "─" * 40
_DIALOG_KEYS = {"up": "up", "down": "down", "c-m": "enter", "escape": "escape", "c-c": "escape"}


class Screen:
    def __init__(self, history: History) -> None:
        self.activity: Callable[[], StyleAndTextTuples] = list
        self.status: Callable[[], StyleAndTextTuples] = list
        self.completer: Completer | None = None
        self.on_line: Callable[[str], None] = lambda _: None
        self.on_interrupt: Callable[[], bool] = lambda: False
        """False if there was nothing to interrupt."""
        self.on_leave: Callable[[], object] = lambda: None
        self.on_toggle_mode: Callable[[], None] = lambda: None
        self._colour = not os.environ.get("NO_COLOR")
        self._unprinted: list[str] = []
        self._dialog: Dialog | None = None
        self._reply: asyncio.Future[str] | None = None
        self._reply_to = ""
        self._one_question = asyncio.Lock()
        self._about_to_leave = False
        self.input = Buffer(
            history=history,
            completer=DynamicCompleter(lambda: self.completer),
            complete_while_typing=True,
            tempfile_suffix=".md",
            on_text_changed=lambda _: self._stay(),
        )
        # While a message is being typed the keys are its own, so they cannot approve anything.
        self._answering = Condition(lambda: self._dialog is not None and not self.input.text)
        output = create_output()
        # Asking where the cursor is would hold up every print, and nothing here needs to know.
        output.enable_cpr = False  # type: ignore[attr-defined]
        self._application: Application[None] = Application(
            layout=self._layout(),
            key_bindings=self._keys(),
            style=_STYLE,
            color_depth=None if self._colour else ColorDepth.MONOCHROME,
            output=output,
            erase_when_done=True,
            refresh_interval=0.5,
            min_redraw_interval=0.03,
            before_render=lambda _: self._print_above(),
        )
        self._application.ttimeoutlen = 0.05
        self._application.timeoutlen = 0.2

    @property
    def width(self) -> int:
        return self._application.output.get_size().columns

    @property
    def is_asking(self) -> bool:
        return self._one_question.locked()

    @asynccontextmanager
    async def shown(self) -> AsyncIterator[None]:
        """The terminal is restored however the block is left."""
        ready = asyncio.Event()
        running = asyncio.create_task(
            self._application.run_async(pre_run=ready.set, set_exception_handler=False)
        )
        running.add_done_callback(lambda _: self.on_leave())
        await ready.wait()
        try:
            yield
        finally:
            self.on_leave = lambda: None
            if not running.done():
                self._application.exit()
            await asyncio.gather(running, return_exceptions=True)
            self._print_above()

    def print(self, renderable: RenderableType = "") -> None:
        self._unprinted.append(self._rendered(renderable))
        self.redraw()

    def redraw(self) -> None:
        self._application.invalidate()

    def fits_in_question(self, body: RenderableType) -> bool:
        return self._rendered(body).count("\n") <= self._application.output.get_size().rows // 3

    async def choose(
        self, title: str, options: Sequence[str], body: RenderableType = ""
    ) -> int | None:
        """The index of the answer, or None if the user declined.

        A long body is printed above the question, where it can be scrolled and none is cut off.
        """
        async with self._one_question:
            if body and not self.fits_in_question(body):
                self.print()
                self.print(body)
                body = ""
            self._dialog = Dialog(title, options, self._rendered(body) if body else "", self.redraw)
            self.redraw()
            try:
                return await self._dialog.answer
            finally:
                self._dialog = None
                self.redraw()

    async def ask(self, question: str, suggestion: str = "") -> str:
        """A line of text. Whatever was being typed comes back afterwards."""
        async with self._one_question:
            self._reply_to = question
            draft = self.input.text
            self.set_input(suggestion)
            self._reply = asyncio.get_running_loop().create_future()
            self.redraw()
            try:
                return await self._reply
            finally:
                self._reply = None
                self.set_input(draft)
                self.redraw()

    def set_input(self, text: str) -> None:
        self.input.reset()
        self.input.insert_text(text, fire_event=False)

    def _rendered(self, renderable: RenderableType) -> str:
        console = Console(
            file=(rendered := io.StringIO()),
            width=self.width,
            force_terminal=True,
            no_color=not self._colour,
            markup=False,
            emoji=False,
            highlight=False,
            theme=_THEME,
        )
        console.print(renderable)
        return _PADDING.sub("", rendered.getvalue())

    def _question(self) -> StyleAndTextTuples:
        if self._dialog:
            return self._dialog.lines(self.width, has_draft=bool(self.input.text))
        return [("bold", self._reply_to)] if self._reply else []

    def _footer(self) -> StyleAndTextTuples:
        if self._about_to_leave:
            return [("class:alert", "Press Ctrl-C again, or Ctrl-D, to leave")]
        return self.status()

    def _print_above(self) -> None:
        if self._unprinted:
            output = self._application.output
            self._application.renderer.erase()
            output.write_raw("".join(self._unprinted))
            output.flush()
            self._unprinted.clear()

    def _layout(self) -> Layout:
        def lines(source: Callable[[], StyleAndTextTuples]) -> ConditionalContainer:
            window = Window(FormattedTextControl(source), dont_extend_height=True, wrap_lines=True)
            return ConditionalContainer(window, Condition(lambda: bool(source())))

        search = SearchToolbar()
        entry = Window(
            BufferControl(self.input, search_buffer_control=search.control, preview_search=True),
            get_line_prefix=lambda line, wrap: [("class:accent", "  " if line or wrap else "> ")],
            dont_extend_height=True,
            wrap_lines=True,
        )
        rows: list[AnyContainer] = [
            lines(lambda: self.activity()),
            Window(FormattedTextControl([("class:quiet", _RULE)]), height=1),
            lines(self._question),
            ConditionalContainer(entry, ~self._answering),
            search,
            CompletionsMenu(max_height=8),
            lines(self._footer),
        ]
        return Layout(HSplit(rows), focused_element=entry)

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        asking = self._answering
        typing = ~asking & ~is_searching

        def bind(*names: str, action: Callable[[], object], when: Filter = typing) -> None:
            def handle(_: KeyPressEvent) -> None:
                action()

            keys.add(*names, filter=when)(handle)

        bind("enter", action=self._submit)
        bind("c-j", action=self.input.newline)
        bind("escape", "enter", action=self.input.newline)
        bind("escape", action=self._escape)
        bind("escape", action=self.input.cancel_completion, when=typing & has_completions)
        bind("c-c", action=self._control_c)
        bind("c-d", action=lambda: self.input.delete() if self.input.text else self.on_leave())
        bind("c-g", action=self.input.open_in_editor)
        bind("c-x", "c-e", action=self.input.open_in_editor)
        bind("s-tab", action=lambda: self.on_toggle_mode(), when=typing & ~has_completions)
        bind("c-z", action=lambda: self._application.suspend_to_background())

        @keys.add("<any>", filter=asking, eager=True)
        def answer(event: KeyPressEvent) -> None:
            assert self._dialog
            key = event.key_sequence[0].key
            name = _DIALOG_KEYS.get(key, event.data if len(key) == 1 else "other")
            if name in ("up", "down"):
                self._dialog.move(1 if name == "down" else -1)
            elif key == "c-d":
                self.on_leave()
            elif not self._dialog.press(name) and (len(key) == 1 or key == "<bracketed-paste>"):
                self.input.insert_text(event.data.replace("\r\n", "\n").replace("\r", "\n"))

        return keys

    def _submit(self) -> None:
        text = self.input.text
        if self._dialog:
            self._dialog.stay_deaf()
        if text.endswith("\\"):
            self.set_input(f"{text[:-1]}\n")
        elif self._reply and not self._reply.done():
            self._reply.set_result(text.strip())
        elif text.strip():
            self.input.reset(append_to_history=True)
            self.on_line(text.strip())

    def _escape(self) -> bool:
        """False if there was nothing to stop."""
        self._stay()
        if self._reply and not self._reply.done():
            self._reply.set_result("")
            return True
        return self.on_interrupt()

    def _control_c(self) -> None:
        if self.input.text:
            self.input.reset()
        elif self._about_to_leave:
            self.on_leave()
        else:
            self._about_to_leave = not self._escape()

    def _stay(self) -> None:
        self._about_to_leave = False
