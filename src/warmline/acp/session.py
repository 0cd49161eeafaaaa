"""Runs the prompts and commands of one of the editor's sessions."""

import asyncio
from typing import Literal

from acp import Client, schema
from msgspec.structs import replace

from warmline.acp import updates
from warmline.acp.aliases import session_behind, set_alias
from warmline.acp.editor import Editor
from warmline.acp.options import config_options, current_mode
from warmline.agent import fold_commands
from warmline.agent.notes import plans
from warmline.agent.options import Options, Services
from warmline.agent.prompts import prompt
from warmline.agent.questions import Answer, Question
from warmline.agent.rewind.plan import by_reason
from warmline.agent.session_manager import JOB_CHECK_SECONDS, SessionManager
from warmline.config.places import Home
from warmline.errors import InputError
from warmline.session.live import AnyEvent
from warmline.text import one_line, plural
from warmline.wire.messages import Image, Text

Stop = Literal["end_turn", "max_tokens", "refusal", "cancelled"]

_STOPS: dict[str, Stop] = {"refused": "refusal", "cut_off": "max_tokens"}
_COMMANDS = {
    "compact": "Replace the history with a summary now",
    "fold": fold_commands.FOLD_SUMMARY,
    "init": "Write or improve this repository's AGENTS.md",
    "recover": "Go on without whatever the provider refuses",
    "rewind": "Undo the last turn, or the last N; add `conversation` to keep the files",
    "unfold": fold_commands.UNFOLD_SUMMARY,
}


class EditorSession:
    def __init__(self, client: Client, options: Options) -> None:
        services = Services(ask=self._ask)
        self._home = Home.find(services.environ)
        self._workspace = options.workspace
        self._turn: asyncio.Task[Stop] | None = None
        self._watching: asyncio.Task[None] | None = None
        self.editor = Editor(client, options.resume or "", options.workspace)
        resume = options.resume and session_behind(self._home, options.resume)
        self.sessions = SessionManager(
            replace(options, kind="interactive", resume=resume), self._show, services
        )

    @property
    def id(self) -> str:
        return self.editor.session_id

    async def open(self) -> None:
        await self.sessions.__aenter__()
        agent = self.sessions.agent
        if self.id:
            set_alias(self._home, self.id, agent.id)
            for event in agent.events:
                self._show(event, replaying=True)
            await self.editor.flush()
        else:
            self.editor.session_id = agent.id
        commands = [
            schema.AvailableCommand(name=name, description=one_line(summary, 200))
            for name, summary in (agent.commands() | _COMMANDS).items()
        ]
        self.editor.send(schema.AvailableCommandsUpdate(available_commands=commands))
        self._watching = asyncio.create_task(self._announce_ended_jobs())

    async def close(self) -> None:
        self.cancel()
        if self._watching:
            self._watching.cancel()
        if self._turn:
            await asyncio.gather(self._turn, return_exceptions=True)
        await self.sessions.__aexit__()
        if not self.sessions.agent.status().has_history:
            set_alias(self._home, self.id, None)
        await self.editor.close()

    async def prompt(self, content: list[Text | Image]) -> Stop:
        """Work on a prompt. One sent during a turn is queued, and ends when that turn does."""
        while (turn := self._turn) and not turn.done():
            if await self._join(turn, content) or turn.cancelled():
                break
        else:
            turn = self._turn = asyncio.create_task(self._work(content))
            await asyncio.wait([turn])
        await self.editor.flush()
        return "cancelled" if turn.cancelled() else turn.result()

    def report_options(self) -> None:
        """After a change that the editor did not make with a picker."""
        agent = self.sessions.agent
        self.editor.send(schema.CurrentModeUpdate(current_mode_id=current_mode(agent)))
        self.editor.send(schema.ConfigOptionUpdate(config_options=config_options(agent)))

    def cancel(self) -> None:
        if self._turn and not self._turn.cancelling():
            self._turn.cancel()

    async def _announce_ended_jobs(self) -> None:
        """Tell the user at once. The model must wait, since only the editor can start a turn."""
        announced: set[str] = set()
        while True:
            await asyncio.sleep(JOB_CHECK_SECONDS)
            if self._turn and not self._turn.done():
                continue
            for ending in self.sessions.agent.ended_jobs():
                if ending not in announced:
                    announced.add(ending)
                    self.editor.send(
                        updates.remark(f"{ending} Send a message to go on from there.")
                    )

    async def _join(self, turn: asyncio.Task[Stop], content: list[Text | Image]) -> bool:
        """False if the turn ended without the message. A command always waits for its own."""
        message, queued = tuple(content), self.sessions.agent.queued
        is_command = self._command_in(content)[0] is not None
        if not is_command:
            self.sessions.agent.queue(message)
        await asyncio.wait([turn])
        if message in queued:
            queued.remove(message)
            return False
        return not is_command

    def _command_in(self, content: list[Text | Image]) -> tuple[str | None, str]:
        typed = content[0].text if isinstance(content[0], Text) else ""
        word, *rest = typed.split(maxsplit=1) or [""]
        is_known = word[:1] == "/" and word[1:] in self.sessions.agent.commands() | _COMMANDS
        return word[1:] if is_known else None, "".join(rest).strip()

    async def _work(self, content: list[Text | Image]) -> Stop:
        match self._command_in(content):
            case "rewind", arguments:
                self.editor.send(updates.said(await self._rewind(arguments.split())))
            case "init", _:
                return await self._converse(*content, Text(prompt("init")))
            case "compact", _:
                self.editor.send(updates.said(await self.sessions.compact(self._agreed)))
            case "fold", typed:
                if said := await fold_commands.fold(self.sessions.agent, typed, self._agreed):
                    self.editor.send(updates.said(said))
            case "unfold", _:
                said = await fold_commands.unfold(self.sessions.agent, self._agreed)
                self.editor.send(updates.said(said))
            case "recover", typed:
                self.sessions.agent.allow_recovery()
                return await self._converse(*([Text(typed)] if typed else []), *content[1:])
            case str(name), arguments:
                expansion = await self.sessions.agent.expand_command(name, arguments)
                return await self._converse(*content, *expansion or ())
            case _:
                return await self._converse(*content)
        return "end_turn"

    async def _converse(self, *content: Text | Image) -> Stop:
        ending = await self.sessions.turn(*content)
        await self._report_usage()
        if ending in _STOPS:
            return _STOPS[ending]
        if self.sessions.has_plan and (await self._ask(plans.QUESTION)).choice == "yes":
            self.sessions.agent.set_mode("build")
            self.report_options()
            return await self._converse(Text(plans.GO_AHEAD))
        return "end_turn"

    async def _report_usage(self) -> None:
        agent = self.sessions.agent
        status = agent.status()
        if status.used_tokens is None:
            return
        await agent.load_prices()
        spent = agent.statement().total.dollars
        self.editor.send(
            schema.UsageUpdate(
                used=status.used_tokens,
                size=status.context_window,
                cost=None if spent is None else schema.Cost(amount=spent, currency="USD"),
            )
        )

    async def _rewind(self, words: list[str]) -> str:
        count = " ".join(word for word in words if word != "conversation") or "1"
        points = self.sessions.rewind_points()
        if not (count.isdecimal() and 0 < int(count) <= len(points)):
            raise InputError(
                f"/rewind takes a number of turns, and this session has {len(points)} to undo."
            )
        point = points[-int(count)]
        files = None if "conversation" in words else await self.sessions.files_to_rewind(point)
        risks = ". ".join(by_reason(files.at_risk)) if files else ""
        if risks and not await self._agreed(f"Rewinding could lose work. {risks}. Go on?"):
            return "Nothing was rewound."
        restored = await self.sessions.rewind(point, files)
        set_alias(self._home, self.id, self.sessions.agent.id)
        self.report_options()
        turns = plural(int(count), "turn")
        if restored is None:
            return f"Rewound {turns} and left the files."
        kept = [f"The files that it replaced are in {restored.kept_in}"] * bool(restored.kept_in)
        return "\n\n".join([f"Rewound {turns} and {restored.summary}.", *kept, *restored.warnings])

    async def _agreed(self, title: str) -> bool:
        return (await self._ask(Question("approval", title))).choice == "yes"

    async def _ask(self, question: Question) -> Answer:
        if answer := await self.editor.ask(question):
            return answer
        self.cancel()
        # The cancellation ends this wait too.
        return await asyncio.Future[Answer]()

    def _show(self, event: AnyEvent, *, replaying: bool = False) -> None:
        for update in updates.updates_for(event, self._workspace, replaying=replaying):
            self.editor.send(update)
