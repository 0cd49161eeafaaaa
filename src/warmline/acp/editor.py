"""Sends one session's updates to the editor in order, and asks it questions."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from acp import Client, RequestError, schema

from warmline.acp import updates
from warmline.agent.questions import Answer, Choice, Question

_YES = schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once")
_NO = schema.PermissionOption(option_id="no", name="No", kind="reject_once")


class Editor:
    def __init__(self, client: Client, session_id: str, workspace: Path) -> None:
        self.session_id = session_id
        self._client = client
        self._workspace = workspace
        self._outbox: asyncio.Queue[Any] = asyncio.Queue()
        self._sender: asyncio.Task[None] | None = None

    def send(self, update: Any) -> None:
        self._outbox.put_nowait(update)

    def start_sending(self) -> None:
        self._sender = self._sender or asyncio.create_task(self._send_in_order())

    async def flush(self) -> None:
        self.start_sending()
        assert self._sender
        sent = asyncio.create_task(self._outbox.join())
        try:
            # Once the session is closed, nothing more will go.
            await asyncio.wait([sent, self._sender], return_when=asyncio.FIRST_COMPLETED)
        finally:
            sent.cancel()

    async def close(self) -> None:
        if self._sender:
            self._sender.cancel()
            await asyncio.wait([self._sender])

    async def ask(self, question: Question) -> Answer | None:
        """None if the user cancelled the turn."""
        if question.call_id is None:
            return await self._ask_as_call(question)
        outside = "Outside the sandbox: " if question.leaves_sandbox else ""
        call = schema.ToolCallUpdate(
            tool_call_id=question.call_id,
            title=updates.titled(question.subagent, outside + question.title),
            content=self._preview(question),
        )
        return await self._permission(call, [_YES, *_lasting_options(question), _NO])

    async def _ask_as_call(self, question: Question) -> Answer | None:
        """The protocol asks only about tool calls, so any other question is shown as one."""
        call_id = f"{question.kind}-{os.urandom(4).hex()}"
        content = [updates.verbatim(question.detail)] if question.detail else None
        self.send(
            schema.ToolCallStart(
                tool_call_id=call_id,
                title=question.title,
                kind="switch_mode" if question.kind == "plan" else "other",
                status="pending",
                content=content,
            )
        )
        call = schema.ToolCallUpdate(tool_call_id=call_id, title=question.title, content=content)
        try:
            return await self._permission(call, [_YES, _NO])
        finally:
            self.send(schema.ToolCallProgress(tool_call_id=call_id, status="completed"))

    def _preview(self, question: Question) -> list[Any]:
        subject = question.title.partition(" ")[2]
        if question.detail.startswith("--- "):
            return updates.changes(self._workspace, question.detail)
        return [updates.verbatim(f"{subject}\n{question.detail}")]

    async def _permission(
        self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]
    ) -> Answer | None:
        await self.flush()
        try:
            response = await self._client.request_permission(
                session_id=self.session_id, tool_call=call, options=options
            )
        except RequestError as error:
            self.send(updates.remark(f"The editor could not ask you ({error}), so that is a no."))
            return Answer("no")
        if not isinstance(response.outcome, schema.AllowedOutcome):
            return None
        offered = [option.option_id for option in options]
        chosen = response.outcome.option_id
        return Answer(cast(Choice, chosen) if chosen in offered else "no")

    async def _send_in_order(self) -> None:
        while True:
            update = await self._outbox.get()
            # An editor that has gone is noticed by the connection, which closes the session.
            with suppress(ConnectionError):
                await self._client.session_update(session_id=self.session_id, update=update)
            self._outbox.task_done()


def _lasting_options(question: Question) -> list[schema.PermissionOption]:
    names = {} if question.once else {"always": f"Always: {question.always}"}
    if question.rules:
        names["save"] = "Always, and save the rule for this repository"
    return [
        schema.PermissionOption(option_id=choice, name=name, kind="allow_always")
        for choice, name in names.items()
    ]
