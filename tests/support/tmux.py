"""A real terminal, on a tmux server of its own."""

import os
import shlex
import subprocess
import time
from contextlib import contextmanager

from tests.support.agents import WARMLINE


class Pane:
    def __init__(self, socket):
        self._tmux = ["tmux", "-u", "-L", socket, "-f", os.devnull]

    def tmux(self, *arguments, given=None):
        return subprocess.run(
            [*self._tmux, *arguments], input=given, capture_output=True, text=True, check=True
        ).stdout

    def text(self, *options):
        captured = self.tmux("capture-pane", "-p", "-J", "-S", "-500", *options)
        # A line that was redrawn ends in the spaces that wiped the longer one before it.
        return "\n".join(line.rstrip(" ") for line in captured.split("\n"))

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, line):
        self.tmux("send-keys", "-l", line)
        self.press("Enter")

    def paste(self, text):
        self.tmux("load-buffer", "-", given=text)
        self.tmux("paste-buffer", "-p")

    def start(self, *arguments):
        self.at_the_shell()
        self.type(shlex.join([WARMLINE, *arguments]))

    def at_the_shell(self):
        """Keys sent sooner could go to a program that is still leaving."""
        return self.until(lambda text: text.rstrip().endswith("$"))

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition(text := self.text()):
            assert time.monotonic() < deadline, text
            time.sleep(0.05)
        return text

    def see(self, words):
        return self.until(lambda text: words in text)

    def idle(self):
        """Call it once the work has shown itself. It waits for that work to end."""
        # The rule too, since all live lines vanish for an instant when something is printed.
        return self.until(lambda text: "Esc to interrupt" not in text and "─" * 40 in text)

    def answer(self, question, number):
        """A question ignores keys for a moment, and says how to answer once it listens."""
        self.until(lambda text: question in text and "Esc to cancel" in text)
        self.press(str(number))
        self.until(lambda text: question not in text)


@contextmanager
def terminal(folder, columns=80):
    pane = Pane(f"warmline-{os.urandom(4).hex()}")
    size = ["-x", str(columns), "-y", "40"]
    # A history file would be written as the shell dies, while its folder is being removed.
    shell = "HISTFILE= PS1='$ ' bash --norc --noprofile"
    pane.tmux("new-session", "-d", *size, "-c", str(folder), shell)
    try:
        yield pane
    finally:
        pane.tmux("kill-server")
