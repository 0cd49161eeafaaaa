"""Workers as Ray tasks. Ray places them, and starts one again when its worker or its node dies."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, chdir, contextmanager
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from warmline.errors import InputError, WarmlineError, install_extra
from warmline.fleet.messages import ATTEMPTS, Ask, WorkerLostError
from warmline.text import one_line

# Read when Ray is imported. Under `uv run`, it would upload the user's checkout to the cluster.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

try:
    import ray
    from ray.exceptions import RayError, RayTaskError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError as error:
    raise InputError(f"--ray needs an extra. {install_extra('ray')}") from error

# An agent mostly waits for the model.
_CPUS_OF_A_TASK = 0.25
_CONNECT_SECONDS = 10


class Mailbox:
    """The actor through which workers reach the coordinator. It and they die with the latter."""

    def __init__(self) -> None:
        self._numbers = count()
        self._questions: asyncio.Queue[tuple[int, int, bytes]] = asyncio.Queue()
        self._answers: dict[int, asyncio.Future[bytes]] = {}

    async def ask(self, order: int, question: bytes) -> bytes:
        number = next(self._numbers)
        answer = self._answers[number] = asyncio.Future[bytes]()
        self._questions.put_nowait((number, order, question))
        return await answer

    async def take(self) -> list[tuple[int, int, bytes]]:
        first = await self._questions.get()
        return [first, *(self._questions.get_nowait() for _ in range(self._questions.qsize()))]

    async def answer(self, number: int, answer: bytes) -> None:
        self._answers.pop(number).set_result(answer)


def _work(order: bytes, number: int, mailbox: Any) -> bytes:
    from warmline.fleet.worker.worker import work

    async def ask(question: bytes) -> bytes:
        try:
            answer: bytes = await mailbox.ask.remote(number, question)
        except RayError as error:
            raise ConnectionError("the coordinator has gone") from error
        return answer

    return asyncio.run(work(order, ask))


class RayPool:
    def __init__(self, group: asyncio.TaskGroup) -> None:
        # Beside the coordinator, so that any other node may die. Ray often ignores a soft wish.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor: Any = ray.remote(Mailbox)
        self._mailbox = actor.options(
            num_cpus=0, max_concurrency=100_000, scheduling_strategy=here
        ).remote()
        self._work = ray.remote(_work).options(
            num_cpus=_CPUS_OF_A_TASK, max_retries=ATTEMPTS - 1, scheduling_strategy="SPREAD"
        )
        self._group = group
        self._numbers = count()
        self._asks: dict[int, Ask] = {}

    async def run(self, order: bytes, ask: Ask) -> bytes:
        number = next(self._numbers)
        self._asks[number] = ask
        task: Any = self._work.remote(order, number, self._mailbox)
        try:
            outcome: bytes = await task
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            raise WorkerLostError(f"Ray could not run it: {one_line(str(cause), 300)}") from error
        finally:
            del self._asks[number]
        return outcome

    async def serve(self) -> None:
        try:
            while questions := await self._mailbox.take.remote():
                for question in questions:
                    self._group.create_task(self._answer(*question))
        except RayError as error:
            raise WarmlineError(
                f"Lost the Ray cluster ({one_line(str(error), 300)}). Every worker needs this "
                "version of Warmline, with its `ray` extra. Run the same command again to go on."
            ) from error

    async def _answer(self, number: int, order: int, question: bytes) -> None:
        answer = await self._asks[order](question) if order in self._asks else b""
        self._mailbox.answer.remote(number, answer)


@asynccontextmanager
async def ray_pool() -> AsyncIterator[RayPool]:
    """On the cluster that was `joined`."""
    async with asyncio.TaskGroup() as group:
        pool = RayPool(group)
        serving = group.create_task(pool.serve())
        yield pool
        serving.cancel()


@contextmanager
def joined(address: str) -> Iterator[None]:
    """Joining blocks, so it is done outside the event loop, where Ctrl-C can end it."""
    try:
        if address != "auto":
            parts = urlsplit(address if "://" in address else f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("write HOST:PORT, or auto")
            # Ray itself would keep trying for many minutes.
            socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
        # Ray puts the current folder on each worker's import path, where a repository has no place.
        with chdir(os.sep):
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        reason = one_line(str(error), 600).rstrip(".")
        raise InputError(f"Cannot join a Ray cluster at {address}: {reason}.") from error
    try:
        yield
    finally:
        ray.shutdown()
