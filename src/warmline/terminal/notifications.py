"""The escape sequences that call the user back to the terminal."""

from collections.abc import Mapping

from warmline.text import one_line

_BELL = "\a"
# These turn OSC 9 into a desktop notification. Others give it other meanings.
_WITH_OSC_9 = frozenset(
    {"ghostty", "iTerm.app", "iTerm2", "WezTerm", "xterm-ghostty", "xterm-kitty"}
)


def notification(text: str, setting: str, environ: Mapping[str, str]) -> str:
    """A bell, which tmux marks on its window, and a desktop notification where there are any."""
    names = {environ.get(variable) for variable in ("TERM_PROGRAM", "LC_TERMINAL", "TERM")}
    if setting == "auto" and names & _WITH_OSC_9:
        return f"\x1b]9;Warmline: {one_line(text, 100)}\x1b\\{_BELL}"
    return "" if setting == "off" else _BELL
