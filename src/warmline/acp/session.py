"""One of the editor's sessions."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from acp import Client, schema
from msgspec.structs import replace

from warmline.acp import updates
from warmline.agent.opening import Options
from warmline.agent.questions import Answer, Question
from warmline.agent.rewind import rewind_points
from warmline.agent.sitting import Sitting
from warmline.config.places import Home, write_private
from warmline.errors import InputError
from warmline.session.live import AnyEvent
from warmline.text import plural
from warmline.wire.messages import Image, Text

Stop = Literal["end_turn", "max_tokens", "refusal", "cancelled"]

_STOPS: dict[str, Stop] = {"refused": "refusal", "cut_off": "max_tokens"}
_YES = schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once")
_ALWAYS = schema.PermissionOption(option_id="always", name="Always", kind="allow_always")
_NO = schema.PermissionOption(option_id="no", name="No", kind="reject_once")
_REWIND = schema.AvailableCommand(
    name="rewind", description="Undo the last turn, or the last N, files and all"
)


class _Moved(msgspec.Struct):
    """A rewind goes on in a fork, and the editor still knows the session by its first id."""

    format: int
    session: str


class EditorSession:
    def __init__(self, client: Client, options: Options) -> None:
        self.id = options.resume or ""
        self._client = client
        self._home = Home.find(options.environ)
        self._outbox: asyncio.Queue[Any] = asyncio.Queue()
        self._sender: asyncio.Task[None] | None = None
        self._turn: asyncio.Task[Stop] | None = None
        if self.id.isalnum() and self._pointer.exists():
            moved = msgspec.json.decode(self._pointer.read_bytes(), type=_Moved)
            options = replace(options, resume=moved.session)
        self.sitting = Sitting(replace(options, kind="interactive", ask=self._ask), self._show)

    async def open(self) -> None:
        await self.sitting.__aenter__()
        if self.id:
            for event in self.sitting.agent.recorder.log.events:
                self._show(event, replaying=True)
            await self._flush()
        self.id = self.id or self.sitting.agent.recorder.id
        self._outbox.put_nowait(schema.AvailableCommandsUpdate(available_commands=[_REWIND]))

    def start_sending(self) -> None:
        self._sender = self._sender or asyncio.create_task(self._send_in_order())

    async def close(self) -> None:
        self.cancel()
        if self._sender:
            self._sender.cancel()
        await asyncio.gather(*filter(None, (self._turn, self._sender)), return_exceptions=True)
        await self.sitting.__aexit__()

    async def prompt(self, content: list[Text | Image]) -> Stop:
        """One that arrives during a turn is queued, and ends when that turn does."""
        message = tuple(content)
        queued = self.sitting.agent.queued
        if (turn := self._turn) and not turn.done():
            queued.append(message)
            await asyncio.wait([turn])
            was_heard = message not in queued
            if not was_heard:
                queued.remove(message)
            if not (was_heard or turn.cancelled()):
                return await self.prompt(content)
        else:
            turn = self._turn = asyncio.create_task(self._work(content))
            await asyncio.wait([turn])
        await self._flush()
        return "cancelled" if turn.cancelled() else turn.result()

    def cancel(self) -> None:
        if self._turn and not self._turn.cancelling():
            self._turn.cancel()

    @property
    def _pointer(self) -> Path:
        return self._home.state / "editor" / f"{self.id}.json"

    async def _work(self, content: list[Text | Image]) -> Stop:
        words = content[0].text.split() if isinstance(content[0], Text) else []
        if words[:1] == ["/rewind"]:
            self._outbox.put_nowait(
                updates.said(await self._rewind(words[1] if words[1:] else "1"))
            )
            return "end_turn"
        return _STOPS.get(await self.sitting.turn(*content), "end_turn")

    async def _rewind(self, count: str) -> str:
        points = rewind_points(self.sitting.agent.recorder.log.events)
        if not (count.isdecimal() and 0 < int(count) <= len(points)):
            raise InputError(f"This session has {plural(len(points), 'turn')} to undo.")
        point = points[-int(count)]
        files = await self.sitting.files_to_rewind(point)
        if files and files.also_edited:
            title = f"Overwrite your own edits to {', '.join(files.also_edited)}?"
            if (
                await self._choice(
                    schema.ToolCallUpdate(tool_call_id="rewind", title=title), _YES, _NO
                )
                != "yes"
            ):
                return "Nothing was rewound."
        await self.sitting.rewind(point, files)
        write_private(self._pointer, msgspec.json.encode(_Moved(1, self.sitting.agent.recorder.id)))
        self._outbox.put_nowait(
            schema.CurrentModeUpdate(current_mode_id=self.sitting.agent.notes.mode)
        )
        restored = plural(len(files.paths) if files else 0, "file")
        return f"Rewound {plural(int(count), 'turn')} and {restored}."

    async def _ask(self, question: Question) -> Answer:
        if question.detail.startswith("--- "):
            name = question.detail.partition("\n")[0].removeprefix("--- ")
            content = updates.changes(self.sitting.agent.runtime.workspace / name, question.detail)
        else:
            content = [updates.plain(question.detail)] if question.detail else []
        call = schema.ToolCallUpdate(
            tool_call_id=question.call_id or question.kind, title=question.title, content=content
        )
        offered = (_YES, _ALWAYS, _NO) if question.kind == "approval" else (_YES, _NO)
        choice = await self._choice(call, *offered)
        return Answer("yes" if choice == "yes" else "always" if choice == "always" else "no")

    async def _choice(self, call: schema.ToolCallUpdate, *options: schema.PermissionOption) -> str:
        await self._flush()
        response = await self._client.request_permission(
            session_id=self.id, tool_call=call, options=list(options)
        )
        return (
            response.outcome.option_id
            if isinstance(response.outcome, schema.AllowedOutcome)
            else "no"
        )

    def _show(self, event: AnyEvent, *, replaying: bool = False) -> None:
        for update in updates.updates_for(event, replaying=replaying):
            self._outbox.put_nowait(update)

    async def _flush(self) -> None:
        self.start_sending()
        await self._outbox.join()

    async def _send_in_order(self) -> None:
        while True:
            update = await self._outbox.get()
            # An editor that has gone is noticed by the connection, which closes the session.
            with suppress(ConnectionError):
                await self._client.session_update(session_id=self.id, update=update)
            self._outbox.task_done()
