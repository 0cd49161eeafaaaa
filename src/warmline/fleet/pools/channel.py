"""Calls in both directions over one socket, between the coordinator and a local worker."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from itertools import count

import msgspec

_LENGTH_BYTES = 8


class _Frame(msgspec.Struct, array_like=True):
    number: int
    is_answer: bool
    content: bytes


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._numbers = count()
        self._unanswered: dict[int, asyncio.Future[bytes]] = {}

    @classmethod
    async def over(cls, end: socket.socket) -> "Channel":
        return cls(*await asyncio.open_unix_connection(sock=end))

    async def call(self, content: bytes) -> bytes:
        """Needs `serve` to be running. Raises `ConnectionError` once the other side has gone."""
        if self._writer.is_closing():
            raise ConnectionError("the other side has gone")
        number = next(self._numbers)
        answer = self._unanswered[number] = asyncio.Future[bytes]()
        self._send(_Frame(number, False, content))
        try:
            return await answer
        finally:
            del self._unanswered[number]

    async def serve(self, answer: Callable[[bytes], Awaitable[bytes]]) -> None:
        """Until the other side has gone, which cancels the answers under way."""

        async def reply(call: _Frame) -> None:
            self._send(_Frame(call.number, True, await answer(call.content)))

        replies: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:
            try:
                while frame := await self._receive():
                    if not frame.is_answer:
                        replies.add(task := group.create_task(reply(frame)))
                        task.add_done_callback(replies.discard)
                    elif (waiting := self._unanswered.get(frame.number)) and not waiting.done():
                        waiting.set_result(frame.content)
            finally:
                self.close()
            for task in replies:
                task.cancel()

    def close(self) -> None:
        self._writer.close()
        for waiting in self._unanswered.values():
            if not waiting.done():
                waiting.set_exception(ConnectionError("the other side has gone"))

    def _send(self, frame: _Frame) -> None:
        if not self._writer.is_closing():
            encoded = msgspec.msgpack.encode(frame)
            self._writer.write(len(encoded).to_bytes(_LENGTH_BYTES) + encoded)

    async def _receive(self) -> _Frame | None:
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return msgspec.msgpack.decode(await self._reader.readexactly(length), type=_Frame)
        except (asyncio.IncompleteReadError, ConnectionError):
            return None
