"""A user who leaves the harness running between turns, so that its timers can work."""

import json
import subprocess
from contextlib import ExitStack

from msgspec.structs import replace

from warmline.errors import WarmlineError
from warmline.lab.peers.scenarios import Turn
from warmline.lab.peers.user import User

_EXIT_SECONDS = 30


class ResidentUser(User):
    _process: subprocess.Popen[bytes] | None = None

    def take(self, turn: Turn, url: str, timeout: float) -> None:
        options = tuple(name for name in turn.options if name != "compact")
        if self._process and (options, turn.timezone) != self._started_with:
            self.quit()
        if not self._process:
            self._stack = ExitStack()
            self._started_with = (options, turn.timezone)
            started = self.started(replace(turn, options=options), url, None)
            self._process = self._stack.enter_context(started)
        if "compact" in turn.options:
            self._order({"type": "compact"}, until={"type": "response", "command": "compact"})
        self._order({"type": "prompt", "message": turn.prompt}, until={"type": "agent_settled"})

    def quit(self) -> None:
        if process := self._process:
            self._process = None
            with self._stack:
                process.communicate(timeout=_EXIT_SECONDS)

    def _order(self, order: dict[str, str], until: dict[str, str]) -> None:
        assert self._process and self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(order).encode() + b"\n")
        self._process.stdin.flush()
        for line in self._process.stdout:
            if until.items() <= json.loads(line).items():
                return
        raise WarmlineError(f"it ended in mid-turn: {self.last_words()}")
