"""A supervised command, seen through its folder. Any process can find it there again."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec

from warmline.storage import check_format, make_private_folder

FORMAT = 1
_SUPERVISOR = Path(__file__).with_name("supervisor.py")
# macOS does not always signal that a FIFO's last writer has gone.
_RECHECK_SECONDS = 0.25
_WATCH_SECONDS = 0.2
# Several screens of output.
_TAIL_BYTES = 16_000

Confinement = Literal["none", "online", "offline", "read_only", "looking", "outside"]
"""The sandbox with the network, without it, in plan mode, or around a command that only looks;
or that the command was let out of it."""


class ProcessDetails(msgspec.Struct, frozen=True):
    format: int
    command: str = ""
    started: float = 0.0
    confinement: Confinement = "none"


class Process:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def details(self) -> ProcessDetails:
        """Empty where a crash or a full disk has lost them."""
        try:
            details = msgspec.json.decode(
                (self.folder / "job.json").read_bytes(), type=ProcessDetails
            )
        except (FileNotFoundError, msgspec.DecodeError):
            return ProcessDetails(FORMAT)
        check_format(f"The job in {self.folder}", details.format, FORMAT)
        return details

    @property
    def is_running(self) -> bool:
        try:
            with self._opened("alive", os.O_RDONLY) as descriptor:
                return _has_writer(descriptor)
        except FileNotFoundError:
            return False

    @property
    def ending(self) -> str | None:
        """An exit code, "killed", or "lost" where the supervisor died. None while it runs."""
        if self.is_running:
            return None
        path = self.folder / "ending"
        return (path.read_text() if path.exists() else "") or "lost"

    async def wait(self, seconds: float | None = None) -> bool:
        """True once it has ended. Cancelling this leaves the command running."""
        loop = asyncio.get_running_loop()
        changed = asyncio.Event()
        with suppress(FileNotFoundError, TimeoutError), self._opened("alive", os.O_RDONLY) as alive:
            loop.add_reader(alive, changed.set)
            try:
                async with asyncio.timeout(seconds):
                    while _has_writer(alive):
                        changed.clear()
                        recheck = loop.call_later(_RECHECK_SECONDS, changed.set)
                        await changed.wait()
                        recheck.cancel()
            finally:
                loop.remove_reader(alive)
        return not self.is_running

    async def watch(self, seconds: float, show: Callable[[str], None]) -> bool:
        """Wait as `wait` does, and show the end of the output whenever it changes."""
        shown = ""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not await self.wait(_WATCH_SECONDS):
                    if (tail := self._tail()) != shown:
                        show(shown := tail)
        return not self.is_running

    def _tail(self) -> str:
        segments = sorted(self.folder.glob("output.*"), key=lambda path: int(path.suffix[1:]))
        with suppress(IndexError, FileNotFoundError), segments[-1].open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            return file.read(_TAIL_BYTES).decode(errors="replace")
        return ""

    async def kill(self) -> None:
        """Through the supervisor, which alone knows that the process id is still the command's."""
        while self.is_running:
            # Nobody reads the FIFO in the supervisor's first and last moments.
            with suppress(OSError), self._opened("control", os.O_WRONLY) as control:
                os.write(control, b"k")
            await self.wait(_RECHECK_SECONDS)

    def send_input(self, text: bytes) -> int:
        """Returns how many bytes were taken. Raises `OSError` if the command takes no input."""
        with self._opened("input", os.O_WRONLY) as descriptor:
            return os.write(descriptor, text)

    def output_from(self, offset: int) -> tuple[str, int]:
        """What was printed from an offset on, and the offset to ask for next."""
        pieces = []
        for start in sorted(int(path.suffix[1:]) for path in self.folder.glob("output.*")):
            with suppress(FileNotFoundError):
                content = (self.folder / f"output.{start}").read_bytes()
                if start > offset:
                    pieces.append(f"\n[{start - offset:,} bytes were not kept.]\n".encode())
                pieces.append(content[max(offset - start, 0) :])
                offset = max(offset, start + len(content))
        return b"".join(pieces).decode(errors="replace"), offset

    @contextmanager
    def _opened(self, name: str, mode: int) -> Iterator[int]:
        descriptor = os.open(self.folder / name, mode | os.O_NONBLOCK)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


class Launched(Process):
    """A command that ends with this process, unless it is detached first."""

    def __init__(
        self,
        folder: Path,
        details: ProcessDetails,
        command: list[str],
        *,
        workspace: Path,
        environ: Mapping[str, str],
        takes_input: bool,
    ) -> None:
        super().__init__(folder)
        make_private_folder(folder)
        (folder / "job.json").write_bytes(msgspec.json.encode(details))
        for name in ("alive", "control", "input") if takes_input else ("alive", "control"):
            os.mkfifo(folder / name, 0o600)
        # Both are opened here, so that the job is alive and takes input from its first moment.
        source = folder / "input" if takes_input else Path(os.devnull)
        with self._opened("alive", os.O_RDWR) as alive, source.open("r+b", buffering=0) as stdin:
            descriptors = [alive, stdin.fileno()]
            arguments = [*map(str, descriptors), str(workspace), *command]
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", _SUPERVISOR, *arguments],
                cwd=folder,
                env=environ,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=descriptors,
                start_new_session=True,
            )

    def detach(self) -> None:
        """Let the command outlive this process."""
        self._supervisor.communicate(b"j")

    def terminate(self) -> None:
        """Tell the supervisor to end the command. Follow it with `wait`."""
        self._supervisor.communicate()


def _has_writer(fifo: int) -> bool:
    try:
        return os.read(fifo, 1) != b""
    except BlockingIOError:
        return True
