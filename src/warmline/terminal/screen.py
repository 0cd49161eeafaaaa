"""Draws the live lines (activity, input, status) and binds keys. All else is printed above."""

import asyncio
import io
import os
import re
import shlex
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from prompt_toolkit import Application
from prompt_toolkit.application.current import set_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, DynamicCompleter
from prompt_toolkit.filters import Condition, Filter, has_completions, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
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
from prompt_toolkit.layout.processors import ConditionalProcessor, PasswordProcessor
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar
from rich.console import Console, RenderableType
from rich.theme import Theme

from warmline.patterns import lazy_pattern
from warmline.terminal.dialog import Dialog
from warmline.terminal.keyboard import Keyboard, KeyboardOutput
from warmline.terminal.pastes import Pastes, as_mentions, placeholder_ending
from warmline.terminal.stalls import watching_for_stalls
from warmline.untrusted import find_program

_STYLE = Style.from_dict({"accent": "ansicyan bold", "quiet": "dim", "alert": "ansiyellow"})
# Rich sets code on black, which is a blot on a light terminal.
_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none"})

# Rich pads lines to the full width, and those would wrap when the window narrows.
_PADDING = lazy_pattern(r" +(?=(?:\x1b\[0m)?\n)")
# Short for the same reason: the piece that wrapped would be left behind in the scrollback.
_RULE = "─" * 40
_DIALOG_KEYS = {"up": "up", "down": "down", "c-m": "enter", "escape": "escape", "c-c": "escape"}


class Screen:
    def __init__(self, history: History) -> None:
        self.activity: Callable[[], StyleAndTextTuples] = list
        self.status: Callable[[], StyleAndTextTuples] = list
        self.completer: Completer | None = None
        self.on_line: Callable[[str], None] = lambda _: None
        """Given the line as it stands, with placeholders for what `pastes` holds."""
        self.on_interrupt: Callable[[], bool] = lambda: False
        """False if there was nothing to interrupt."""
        self.on_leave: Callable[[], object] = lambda: None
        self.on_toggle_mode: Callable[[], None] = lambda: None
        self.on_expand: Callable[[], None] = lambda: None
        self.on_paste_picture: Callable[[], object] = lambda: None
        self.pastes = Pastes()
        self._is_secret = False
        self._colour = not os.environ.get("NO_COLOR")
        self._unprinted: list[str] = []
        self._dialog: Dialog | None = None
        self._reply: asyncio.Future[str] | None = None
        self._reply_to = ""
        self._one_question = asyncio.Lock()
        self._about_to_leave = False
        self.input = Buffer(
            history=history,
            completer=DynamicCompleter(lambda: None if self._is_secret else self.completer),
            complete_while_typing=True,
            tempfile_suffix=".md",
            on_text_changed=lambda _: self._stay(),
        )
        # While a message is being typed the keys are its own, so they cannot approve anything.
        self._answering = Condition(lambda: self._dialog is not None and not self.input.text)
        # Always buffered: under PYTHONUNBUFFERED, a signal would cut a long write short.
        stdout = os.fdopen(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False)
        output = KeyboardOutput.from_pty(stdout, term=os.environ.get("TERM"))
        assert isinstance(output, KeyboardOutput)
        # Asking where the cursor is would hold up every print, and nothing here needs to know.
        output.enable_cpr = False
        self._keyboard = Keyboard(output)
        self._application: Application[None] = Application(
            layout=self._layout(),
            key_bindings=self._keys(),
            style=_STYLE,
            color_depth=None if self._colour else ColorDepth.MONOCHROME,
            input=self._keyboard,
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
    def height(self) -> int:
        return self._application.output.get_size().rows

    @property
    def is_asking(self) -> bool:
        return self._one_question.locked()

    @asynccontextmanager
    async def shown(self) -> AsyncIterator[None]:
        """Take over the terminal for a block, and restore it however the block is left."""
        ready = asyncio.Event()
        running = asyncio.create_task(
            self._application.run_async(pre_run=ready.set, set_exception_handler=False)
        )
        running.add_done_callback(lambda _: self.on_leave())
        await ready.wait()
        try:
            with watching_for_stalls(self._keyboard.has_ctrl_c, self._deliver_keys):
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

    def write_raw(self, sequence: str) -> None:
        """Send the terminal an escape sequence that prints nothing."""
        self._application.output.write_raw(sequence)
        self._application.output.flush()

    def redraw(self) -> None:
        self._application.invalidate()

    def fits_in_question(self, body: RenderableType) -> bool:
        return self._rendered(body).count("\n") <= self.height // 3

    async def choose(
        self, title: str, options: Sequence[str], body: RenderableType = ""
    ) -> int | None:
        """Ask for one of some options. Returns its index, or None if the user declined.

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

    async def ask(self, question: str, suggestion: str = "", *, secret: bool = False) -> str:
        """Ask for a line of text, masked if secret. Any draft comes back afterwards."""
        async with self._one_question:
            self._reply_to, self._is_secret = question, secret
            draft = self.input.text
            self.set_input(suggestion)
            self._reply = asyncio.get_running_loop().create_future()
            self.redraw()
            try:
                return await self._reply
            finally:
                self._reply = None
                self.set_input(draft)
                self._is_secret = False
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
        mask = ConditionalProcessor(PasswordProcessor(), Condition(lambda: self._is_secret))
        entry = Window(
            BufferControl(
                self.input,
                search_buffer_control=search.control,
                preview_search=True,
                input_processors=[mask],
            ),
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
        after_placeholder = Condition(lambda: bool(self._placeholder_before_cursor))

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
        bind(Keys.SIGINT, action=self._control_c)
        bind("c-d", action=lambda: self.input.delete() if self.input.text else self.on_leave())
        bind("c-g", action=self._open_editor)
        bind("c-x", "c-e", action=self._open_editor)
        bind("s-tab", action=lambda: self.on_toggle_mode(), when=typing & ~has_completions)
        bind("c-o", action=self._expand)
        bind("c-v", action=lambda: self.on_paste_picture())
        bind("backspace", action=self._delete_placeholder, when=typing & after_placeholder)
        keys.add(Keys.BracketedPaste, filter=typing)(lambda event: self._paste(event.data))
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
            elif key == "c-o":
                self.on_expand()
            elif key == Keys.BracketedPaste:
                self._paste(event.data)
            elif not self._dialog.press(name) and len(key) == 1:
                self.input.insert_text(event.data)

        return keys

    def _deliver_keys(self) -> None:
        with set_app(self._application):
            self._application.key_processor.feed_multiple(self._keyboard.read_keys())
            self._application.key_processor.process_keys()

    def _paste(self, pasted: str) -> None:
        text = pasted.replace("\r\n", "\n").replace("\r", "\n")
        before = self.input.document.text_before_cursor
        # An answer, a command's argument or the rest of a word is wanted as it stands.
        starts_word = not (self._reply or before.startswith(("/", "!")) or before[-1:].strip())
        self.input.insert_text((starts_word and as_mentions(text)) or self.pastes.add_text(text))

    @property
    def _placeholder_before_cursor(self) -> str:
        return placeholder_ending(self.input.document.text_before_cursor)

    def _delete_placeholder(self) -> None:
        self.input.delete_before_cursor(len(self._placeholder_before_cursor))

    def _expand(self) -> None:
        if (whole := self.pastes.expanded(self.input.text)) != self.input.text:
            self.set_input(whole)
        else:
            self.on_expand()

    def _open_editor(self) -> None:
        # The editor would be given a secret in a file.
        if not self._is_secret:
            self.set_input(self.pastes.expanded(self.input.text))
            _pin_editor()
            self.input.open_in_editor()

    def _submit(self) -> None:
        text = self.input.text
        if self._dialog:
            self._dialog.ignore_keys_briefly()
        if text.endswith("\\"):
            self.set_input(f"{text[:-1]}\n")
        elif self._reply and not self._reply.done():
            self._reply.set_result(self.pastes.expanded(text).strip())
        elif text.strip():
            self.set_input(self.pastes.expanded(text))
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
            # Stopping the work comes first, and leaves the draft. A question waits for it to go.
            if self.is_asking or not self.on_interrupt():
                self.input.reset()
        elif self._about_to_leave:
            self.on_leave()
        else:
            self._about_to_leave = not self._escape()

    def _stay(self) -> None:
        self._about_to_leave = False


def _pin_editor() -> None:
    """Give the editor by its path. By its name, one that a command put in .venv/bin would run."""
    for variable in ("VISUAL", "EDITOR"):
        name, space, options = os.environ.get(variable, "").strip().partition(" ")
        if re.fullmatch(r"[\w.+-]+", name):
            # One that is not found is passed over for the next choice.
            program = find_program(name, os.environ, Path.cwd()) or f"/usr/bin/{name}"
            os.environ[variable] = shlex.quote(program) + space + options
