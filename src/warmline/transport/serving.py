"""Runs an aiohttp application in a thread of its own, on loopback unless told otherwise."""

import asyncio
import socket
import threading
from typing import Any

from aiohttp import web

from warmline.errors import InputError


class LoopbackServer:
    """A thread, so that synchronous code, async code and child processes can all be its clients."""

    def __init__(
        self, application: web.Application, port: int = 0, host: str = "127.0.0.1", **options: Any
    ) -> None:
        family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        try:
            self._socket = socket.create_server((host, port), family=family, backlog=1024)
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}.") from error
        self.url = f"http://{name}:{self._socket.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=0.2, **options
        )

    def start(self) -> None:
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._serve(), self._loop).result()

    def stop(self) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket, backlog=1024).start()
