"""A user who leaves the harness running between turns, so that its timers can work."""

import json
import subprocess
from contextlib import ExitStack

from warmline.errors import WarmlineError
from warmline.lab.peers.scenarios import Turn
from warmline.lab.peers.user import User

_EXIT_SECONDS = 30


class ResidentUser(User):
    _process: subprocess.Popen[bytes] | None = None

    def take(self, turn: Turn, url: str, timeout: float) -> None:
        if not self._process:
            self._stack = ExitStack()
            self._process = self._stack.enter_context(self.started(turn, url, None))
        assert self._process.stdin and self._process.stdout
        order = {"type": "prompt", "message": turn.prompt}
        self._process.stdin.write(json.dumps(order).encode() + b"\n")
        self._process.stdin.flush()
        if not any(json.loads(line)["type"] == "agent_settled" for line in self._process.stdout):
            raise WarmlineError(f"it ended in mid-turn: {self.last_words()}")

    def quit(self) -> None:
        if process := self._process:
            self._process = None
            with self._stack:
                process.communicate(timeout=_EXIT_SECONDS)
