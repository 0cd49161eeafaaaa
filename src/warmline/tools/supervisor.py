"""Owns one command, so that the command can outlive the agent. Run as a script, in its job folder.

It imports nothing of Warmline's, which keeps its start to a few milliseconds. Its arguments are
the descriptor that it holds open as a sign of life, that of the command's input, the workspace
and the command.

Standard input is a pipe from the agent. If that closes before a byte arrives, the agent has gone
or given up, and the command is ended. After a byte the command is a job, and carries on.
"""

# Paths are plain strings here, because importing pathlib would double the start-up time.

import os
import select
import signal
import sys
import time

# The first segment and the last two are kept, so a job holds at most three times this on disk.
SEGMENT_BYTES = 4_000_000
_GRACE_SECONDS = 1.0


class _Output:
    """Files named by the offset at which they begin."""

    def __init__(self) -> None:
        self._starts = [0]
        self._length = 0

    def write(self, chunk: bytes) -> None:
        if self._length - self._starts[-1] >= SEGMENT_BYTES:
            self._starts.append(self._length)
        try:
            if len(self._starts) > 3:
                os.unlink(f"output.{self._starts.pop(1)}")
            with open(f"output.{self._starts[-1]}", "ab") as file:
                self._length += file.write(chunk)
        except OSError:
            # A full disk loses output, but must not stall the command.
            return


def _start(workspace: str, source: int, command: list[str]) -> tuple[int, int]:
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        os.close(source)
        return pid, reading
    try:
        os.setsid()
        for descriptor, target in ((source, 0), (writing, 1), (writing, 2)):
            os.dup2(descriptor, target)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.chdir(workspace)
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, f"{error}\n".encode())
    os._exit(127)


def _signal_group(pid: int, number: int) -> None:
    try:
        os.killpg(pid, number)
    except (ProcessLookupError, PermissionError):
        return


def _sandboxed_group(pid: int) -> int | None:
    """Bubblewrap answers SIGTERM by killing all inside it, so the signal has to go past it."""
    try:
        with (
            open(f"/proc/{pid}/comm", "rb") as name,
            open(f"/proc/{pid}/task/{pid}/children") as children,
        ):
            return int(children.read()) if name.read() == b"bwrap\n" else None
    except (OSError, ValueError):
        return None


def _watch(pid: int, pipe: int, control: int, child_ended: int) -> str:
    """Copy output until the command ends, and say how it ended."""
    output = _Output()
    sources = [pipe, control, child_ended, sys.stdin.fileno()]
    kill_at = None
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if kill_at and time.monotonic() > kill_at:
            _signal_group(pid, signal.SIGKILL)
        for source in select.select(sources, [], [], 0.1 if kill_at else None)[0]:
            data = os.read(source, 65536)
            from_agent = source == sys.stdin.fileno()
            if from_agent or not data:
                sources.remove(source)
            if source == pipe:
                output.write(data)
            elif not kill_at and (source == control or (from_agent and not data)):
                kill_at = time.monotonic() + _GRACE_SECONDS
                _signal_group(_sandboxed_group(pid) or pid, signal.SIGTERM)
    _signal_group(pid, signal.SIGKILL)
    # Bounded, since a process that left the group may still hold the pipe and write for ever.
    for _ in range(32):
        if not select.select([pipe], [], [], 0)[0] or not (data := os.read(pipe, 65536)):
            break
        output.write(data)
    return "killed" if kill_at else str(os.waitstatus_to_exitcode(ended[1]))


def main(alive: str, source: str, workspace: str, *command: str) -> None:
    if os.fork():
        # The agent reaps this process at once, and the system adopts the other.
        os._exit(0)
    for descriptor in (alive, source):
        os.set_inheritable(int(descriptor), False)
    control = os.open("control", os.O_RDWR)
    child_ended, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: os.write(control, b"k"))
    pid, pipe = _start(workspace, int(source), list(command))
    ending = _watch(pid, pipe, control, child_ended)
    with open("ending", "w") as file:
        file.write(ending)


if __name__ == "__main__":
    main(*sys.argv[1:])
