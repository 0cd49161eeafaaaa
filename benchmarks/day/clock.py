"""The day's clock. It moves only by the workload's gaps, so the machine's speed changes nothing.

A harness with timers follows it through two files: the lab writes `now`, and the harness writes
`due`, the earliest time at which it wants waking.
"""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from warmline.lab.clock import ManualClock

# No harness sends a keep-alive this soon, so shorter waits need no care.
QUIET_SECONDS = 200
# Real seconds in which a woken harness must send its request and set its next timer, on
# a machine with no more work than cores.
_PATIENCE = 4
_WHEN_BUSY = 4
_COMMAND_START = 60


class DayClock(ManualClock):
    def __init__(self, folder: Path, workspace: Path, *, has_timers: bool) -> None:
        super().__init__(float(int(time.time())))
        self._folder = folder
        self._workspace = workspace
        self._has_timers = has_timers
        folder.mkdir(parents=True)
        (folder / "due").touch()
        self.advance(0)

    def advance_to(self, moment: float) -> None:
        super().advance_to(moment)
        (self._folder / "next").write_text(str(moment))
        (self._folder / "next").replace(self._folder / "now")

    def wait(self, seconds: float) -> None:
        """Stops at each of the harness's timers on the way."""
        end = self.now() + seconds
        if self._has_timers and seconds > QUIET_SECONDS:
            self.advance(QUIET_SECONDS)
            patience = _PATIENCE * (_WHEN_BUSY if os.getloadavg()[0] > (os.cpu_count() or 1) else 1)
            while _soon(lambda: self._due() > self.now(), patience) and self._due() < end:
                self.advance_to(self._due())
        self.advance_to(end)

    def wait_in_command(self, seconds: float) -> None:
        """Returns at once. A long wait passes while the step's command is held."""
        if not self._has_timers or seconds <= QUIET_SECONDS:
            self.advance(seconds)
            return
        hold = self._workspace / ".git/hold"
        (self._workspace / "held").unlink(missing_ok=True)
        hold.touch()

        def pass_time() -> None:
            _soon((self._workspace / "held").exists, _COMMAND_START)
            self.wait(seconds)
            hold.unlink()

        threading.Thread(target=pass_time, daemon=True).start()

    def _due(self) -> float:
        return float((self._folder / "due").read_text() or 0)


def _soon(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return met
