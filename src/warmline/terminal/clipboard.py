"""Reads a picture from the clipboard. A terminal pastes only text, so this asks the desktop."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from warmline.errors import InputError
from warmline.patterns import lazy_pattern
from warmline.tools.base import ToolError
from warmline.tools.images import as_image
from warmline.untrusted import find_program
from warmline.wire.messages import Image

_SECONDS = 5
# By the variable that shows the desktop to be there.
_LINUX_READERS = {
    "WAYLAND_DISPLAY": ("wl-paste", "--no-newline", "--type", "image/png"),
    "DISPLAY": ("xclip", "-selection", "clipboard", "-target", "image/png", "-out"),
}
_MAC_READER = ("osascript", "-e", "the clipboard as «class PNGf»")
_MAC_DATA = lazy_pattern(rb"data PNGf((?:[0-9A-F]{2})+)")


def clipboard_picture(environ: Mapping[str, str], workspace: Path) -> Image:
    """Blocks. Raises `InputError` with the reason if there is none."""
    try:
        content = subprocess.run(
            _reader(environ, workspace),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        ).stdout
        if sys.platform == "darwin" and (data := _MAC_DATA.search(content)):
            content = bytes.fromhex(data[1].decode())
        picture = as_image(content)
    except (subprocess.TimeoutExpired, ToolError) as error:
        raise InputError(f"The clipboard's picture is not attached: {error}") from error
    if picture is None:
        raise InputError("The clipboard holds no picture. Paste text with your terminal's own key.")
    return picture


def _reader(environ: Mapping[str, str], workspace: Path) -> list[str]:
    on_linux = [reader for variable, reader in _LINUX_READERS.items() if environ.get(variable)]
    readers = [_MAC_READER] if sys.platform == "darwin" else on_linux
    if not readers:
        raise InputError("There is no desktop clipboard here. Attach the picture as @path.")
    for name, *arguments in readers:
        if program := find_program(name, environ, workspace):
            return [program, *arguments]
    raise InputError(f"Install {readers[0][0]} to paste pictures, or attach this one as @path.")
