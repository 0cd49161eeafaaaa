"""Workers as processes on this machine. Run as a module, it is one of them."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from warmline.fleet.messages import ATTEMPTS, Ask, WorkerLostError
from warmline.fleet.pools.channel import Channel

# For a worker to end its commands and remove its worktree.
_EXIT_SECONDS = 10


class LocalPool:
    """A worker takes one order at a time, and stays for the next: its start takes a second."""

    def __init__(self) -> None:
        self._idle: list[_Worker] = []
        self._all: list[_Worker] = []

    async def run(self, order: bytes, ask: Ask) -> bytes:
        for _ in range(ATTEMPTS):
            self._idle = [each for each in self._idle if each.is_alive]
            worker = self._idle.pop() if self._idle else await self._start()
            with suppress(ConnectionError):
                outcome = await worker.run(order, ask)
                self._idle.append(worker)
                return outcome
        raise WorkerLostError(f"Its worker died {ATTEMPTS} times.")

    async def close(self) -> None:
        await asyncio.gather(*(worker.close() for worker in self._all))

    async def _start(self) -> "_Worker":
        ours, theirs = socket.socketpair()
        with theirs:
            # -P keeps the user's repository off the import path. In a session of its own, a worker
            # hears of Ctrl-C and of a crash in one way: its socket closes.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__, str(theirs.fileno())),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._all.append(worker := _Worker(process, await Channel.over(ours)))
        return worker


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process, channel: Channel) -> None:
        self._process = process
        self._channel = channel
        self._ask: Ask
        self._serving = asyncio.create_task(channel.serve(lambda question: self._ask(question)))

    @property
    def is_alive(self) -> bool:
        return not self._serving.done()

    async def run(self, order: bytes, ask: Ask) -> bytes:
        self._ask = ask
        try:
            return await self._channel.call(order)
        except ConnectionError:
            # Raises where the fault was the coordinator's, such as a full disk.
            await self._serving
            raise

    async def close(self) -> None:
        self._channel.close()
        await asyncio.gather(self._serving, return_exceptions=True)
        try:
            await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
        except TimeoutError:
            self._process.kill()
            await self._process.wait()


@asynccontextmanager
async def local_pool() -> AsyncIterator[LocalPool]:
    pool = LocalPool()
    try:
        yield pool
    finally:
        await pool.close()


async def _serve(descriptor: int) -> None:
    from warmline.fleet.worker.worker import work

    channel = await Channel.over(socket.socket(fileno=descriptor))
    await channel.serve(lambda order: work(order, channel.call))


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
