"""Runs a harness so that it reaches one port on loopback and writes to one folder.

That takes bubblewrap. Without it a harness still gets only the environment that it is given.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from msgspec import Struct

_BASE = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-net", "--unshare-pid", "--die-with-parent"),
)
# Other programs' sockets, and the settings that an administrator may have given a harness.
_HIDDEN = ("/tmp", "/run", "/etc/claude-code", "/etc/codex", "/etc/opencode")
_PORT_FORWARD = Path(__file__).with_name("port_forward.py")


class Confinement(Struct, frozen=True):
    port: int
    writable: Path
    programs: Path


@cache
def is_available() -> bool:
    if not (program := shutil.which("bwrap")):
        return False
    return subprocess.run([program, *_BASE, "true"], capture_output=True).returncode == 0


@contextmanager
def confined(
    command: Sequence[str],
    confinement: Confinement,
    *,
    folder: Path,
    environment: Mapping[str, str],
    output: Path,
    piped: bool = False,
) -> Iterator[subprocess.Popen[bytes]]:
    """Ends the process and all that it started. If `piped`, `output` gets only its errors."""
    channel, far_end = socket.socketpair()
    if is_available():
        forward = [sys.executable, "-I", "-S", _PORT_FORWARD, far_end.fileno(), confinement.port]
        command = [*_wrapper(confinement), *map(str, forward), *command]
    with channel, far_end, output.open("wb") as file, _relaying(channel, confinement.port):
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            stdout=subprocess.PIPE if piped else file,
            stderr=file,
            pass_fds=[far_end.fileno()],
            start_new_session=True,
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _wrapper(confinement: Confinement) -> list[str]:
    wrapper = [str(shutil.which("bwrap")), *_BASE]
    for name in filter(os.path.isdir, _HIDDEN):
        wrapper += ["--tmpfs", name]
    # Any of these may lie in a hidden folder.
    for needed in (confinement.programs, sys.prefix, sys.base_prefix, _PORT_FORWARD.parents[3]):
        wrapper += ["--ro-bind-try", str(needed), str(needed)]
    return [*wrapper, "--bind", str(confinement.writable), str(confinement.writable), "--"]


@contextmanager
def _relaying(channel: socket.socket, port: int) -> Iterator[None]:
    """Forwards each connection made inside the sandbox to the same port outside."""
    listeners: list[socket.socket] = []

    def serve() -> None:
        with suppress(OSError):
            for number in socket.recv_fds(channel, 1, 1)[1]:
                listeners.append(listener := socket.socket(fileno=number))
                with listener:
                    while True:
                        inside = listener.accept()[0]
                        threading.Thread(target=_relay, args=(inside, port), daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    try:
        yield
    finally:
        for each in (channel, *listeners):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


def _relay(inside: socket.socket, port: int) -> None:
    with inside, socket.create_connection(("127.0.0.1", port)) as outside:
        replies = threading.Thread(target=_copy, args=(outside, inside), daemon=True)
        replies.start()
        _copy(inside, outside)
        replies.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
