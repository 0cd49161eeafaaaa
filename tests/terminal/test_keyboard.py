import os
import select
import sys

import pytest
from prompt_toolkit.data_structures import Size

from warmline.terminal.keyboard import Keyboard, KeyboardOutput, usual_codes
from warmline.terminal.notifications import notification
from warmline.terminal.pastes import as_mentions


@pytest.mark.parametrize(
    ("sent", "usual"),
    [
        ("\x1b[13;2u", "\n"),
        ("\x1b[27;2;13~", "\n"),
        ("\x1b[13;5u", "\n"),
        ("\x1b[13;130u", "\n"),  # with Num Lock
        ("\x1b[13;129u", "\r"),
        ("\x1b[57414u", "\r"),  # on the keypad
        ("\x1b[27u", "\x1b"),
        ("\x1b[9;2u", "\x1b[Z"),
        ("\x1b[99;5u", "\x03"),
        ("\x1b[1089::99;5u", "\x03"),  # in a Russian layout
        ("\x1b[98;3u", "\x1bb"),
        ("\x1b[127;3u", "\x1b\x7f"),
        ("\x1b[32;2u", " "),
        ("\x1b[1;129A", "\x1b[A"),
        ("\x1b[1;133D", "\x1b[1;5D"),
        ("\x1b[3;65~", "\x1b[3~"),
        ("\x1b[99;9u", ""),  # Command-C
        ("\x1b[57376u", ""),  # F13
        ("\x1b[9999999u", ""),
        ("é\x1b[A\x1b[200~", "é\x1b[A\x1b[200~"),
    ],
)
def test_extended_keys_become_the_usual_codes(sent, usual):
    assert usual_codes(sent) == usual


def test_kittys_protocol_is_used_only_where_answered_and_always_turned_off(tmp_path, monkeypatch):
    keys, terminal = os.openpty()
    with open(terminal) as stdin, (tmp_path / "sent").open("w") as stdout:  # noqa: PTH123
        monkeypatch.setattr(sys, "stdin", stdin)
        output = KeyboardOutput(stdout, lambda: Size(24, 80))
        keyboard = Keyboard(output)

        def typed(text):
            os.write(keys, text)
            select.select([stdin], [], [], 60)
            return [press.key for press in keyboard.read_keys()]

        with keyboard.raw_mode():
            output.enable_bracketed_paste()
            output.flush()
            assert "[>5u" not in (tmp_path / "sent").read_text()
            assert typed(b"\x1b[?0ua\x1b[13") == ["a"]
            assert typed(b";2u") == ["c-j"]
            output.disable_bracketed_paste()
            output.flush()
    os.close(keys)
    sent = (tmp_path / "sent").read_text()
    assert sent.count("\x1b[>5u") == sent.count("\x1b[<u") == 1


def test_only_a_paste_of_paths_that_exist_becomes_mentions(tmp_path):
    path = tmp_path / "it's here.txt"
    path.touch()
    for dragged in (str(path), f'"{path}" ', path.as_uri()):
        assert as_mentions(dragged) == f'@"{path}" '
    for text in (f"look at {tmp_path}", f"{tmp_path}/absent", "/", "", "/\0"):
        assert as_mentions(text) is None


def test_a_notification_follows_the_setting_and_cannot_carry_escapes():
    kitty = {"TERM": "xterm-kitty"}
    assert notification("a\x1b\\\ab", "auto", kitty) == "\x1b]9;Warmline: a\\x1b\\\\x07b\x1b\\\a"
    assert notification("a", "auto", {"TERM": "xterm"}) == notification("a", "bell", kitty) == "\a"
    assert notification("a", "off", kitty) == ""
