"""Reads the keyboard, with the protocols that let a terminal tell Shift-Enter from Enter.

prompt_toolkit knows neither kitty's keyboard protocol nor xterm's modifyOtherKeys. Both are turned
on here, and what they send is translated to the usual codes before it is parsed.
"""

import re
import sys

from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.output.vt100 import Vt100_Output

from warmline.patterns import lazy_pattern

_KITTY_QUERY = "\x1b[?u"
_KITTY_ANSWER = lazy_pattern(r"\x1b\[\?\d*u")
# Flag 1 reports ambiguous keys. Flag 4 adds the Latin key, so that Ctrl-C works in any layout.
_KITTY_ON, _KITTY_OFF = "\x1b[>5u", "\x1b[<u"
_XTERM_ON, _XTERM_OFF = "\x1b[>4;1m", "\x1b[>4m"

_KITTY_KEY = lazy_pattern(r"\x1b\[(\d{1,7})(?::\d*(?::(\d{1,7}))?)?(?:;(\d{1,3})[\d:;]*)?u")
_XTERM_KEY = lazy_pattern(r"\x1b\[27;(\d{1,3});(\d{1,7})~")
_CURSOR_KEY = lazy_pattern(r"\x1b\[(\d+);(\d{1,3})([A-DFH~])")
_UNFINISHED = lazy_pattern(r"\x1b\[[\d:;?]{1,24}\Z")

_SHIFT, _ALT, _CONTROL, _LOCKS = 1, 2, 4, 64 | 128
# Kitty numbers its other keys in Unicode's private use area, from the keypad's 0 on.
_FUNCTION_KEYS = range(57344, 63744)
_KEYPAD_MOVES = ("D", "C", "A", "B", "5~", "6~", "H", "F", "2~", "3~")
_KEYPAD_KEYS = [*"0123456789./*-+\r=,", *(f"\x1b[{move}" for move in _KEYPAD_MOVES)]
_KEYPAD = dict(enumerate(_KEYPAD_KEYS, 57399))


def usual_codes(text: str) -> str:
    """Translate each extended key. Shift-Enter and Ctrl-Enter become Ctrl-J, a new line."""
    text = _KITTY_KEY.sub(lambda key: _key(int(key[2] or key[1]), key[3]), text)
    text = _XTERM_KEY.sub(lambda key: _key(int(key[2]), key[1]), text)
    return _CURSOR_KEY.sub(_without_locks, text)


def _modifiers(field: str | None) -> int:
    return max(int(field or 1) - 1, 0) & ~_LOCKS


def _key(code: int, field: str | None) -> str:
    modifiers = _modifiers(field)
    is_other = code in _FUNCTION_KEYS and code not in _KEYPAD
    if is_other or code > sys.maxunicode or modifiers > _SHIFT | _ALT | _CONTROL:
        return ""
    key = _KEYPAD.get(code) or chr(code)
    if key == "\r" and modifiers:
        return "\n"
    if key == "\t" and modifiers == _SHIFT:
        return "\x1b[Z"
    if modifiers & _CONTROL and len(key) == 1 and "@" <= key <= "z":
        key = chr(ord(key) & 0x1F)
    elif modifiers & _CONTROL and key.isprintable():
        return ""
    elif modifiers & _SHIFT and len(key) == 1:
        key = key.upper()
    return f"\x1b{key}" if modifiers & _ALT else key


def _without_locks(key: re.Match[str]) -> str:
    """Kitty counts Caps Lock and Num Lock as modifiers of the arrows."""
    number, modifiers, final = key[1], _modifiers(key[2]), key[3]
    if modifiers:
        return f"\x1b[{number};{modifiers + 1}{final}"
    return f"\x1b[{number}~" if final == "~" else f"\x1b[{final}"


class KeyboardOutput(Vt100_Output):
    """Turns the protocols on and off with bracketed paste.

    That is off whenever another program has the terminal: an editor, or the shell after Ctrl-Z.
    """

    speaks_kitty = False
    _is_on = _is_asked = False

    def enable_bracketed_paste(self) -> None:
        super().enable_bracketed_paste()
        self.write_raw(
            _XTERM_ON + _KITTY_ON * self.speaks_kitty + _KITTY_QUERY * (not self._is_asked)
        )
        self._is_on = self._is_asked = True

    def disable_bracketed_paste(self) -> None:
        super().disable_bracketed_paste()
        self.write_raw(_XTERM_OFF + _KITTY_OFF * self.speaks_kitty)
        self._is_on = False

    def use_kitty(self) -> None:
        if self._is_on and not self.speaks_kitty:
            self.write_raw(_KITTY_ON)
            self.flush()
        self.speaks_kitty = True


class Keyboard(Vt100Input):
    def __init__(self, output: KeyboardOutput) -> None:
        super().__init__(sys.stdin)
        self._output = output
        self._unparsed = ""

    def has_ctrl_c(self) -> bool:
        """Look ahead in what was typed. Nothing is lost: `read_keys` still returns it."""
        self._unparsed += self.stdin_reader.read()
        return "\x03" in usual_codes(self._unparsed)

    def read_keys(self) -> list[KeyPress]:
        text, answers = _KITTY_ANSWER.subn("", self._unparsed + self.stdin_reader.read())
        if answers:
            self._output.use_kitty()
        end = unfinished.start() if (unfinished := _UNFINISHED.search(text)) else len(text)
        self._unparsed = text[end:]
        self.vt100_parser.feed(usual_codes(text[:end]))
        keys, self._buffer = self._buffer, []
        return keys
