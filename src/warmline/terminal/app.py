"""The interactive loop: takes a line, and hands it to the agent or to a command."""

import asyncio
import os
import signal
import time
from collections.abc import Coroutine
from difflib import get_close_matches
from typing import Any

from msgspec.structs import replace
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory

from warmline.agent.notes import plans
from warmline.agent.options import Options, Services
from warmline.agent.questions import Answer, Question
from warmline.agent.session_manager import SessionManager
from warmline.config.load import load_settings
from warmline.config.places import Home, repository_root
from warmline.errors import InputError, WarmlineError
from warmline.session.store import project_folder
from warmline.storage import write_private
from warmline.terminal import reports, setup
from warmline.terminal.approvals import answer_to
from warmline.terminal.commands.base import CommandContext, all_commands
from warmline.terminal.commands.general import toggle_mode
from warmline.terminal.commands.sessions import recap
from warmline.terminal.completion import InputCompleter
from warmline.terminal.models import choose_first_model
from warmline.terminal.screen import Screen
from warmline.terminal.status import StatusLine, pending
from warmline.terminal.view import View
from warmline.text import one_line, plural
from warmline.wire.messages import Image, Text

_MOST_OUTPUT_LINES = 200
_ENDINGS = {"refused": "The model declined.", "cut_off": "The reply hit the output limit."}


async def run_terminal(options: Options, prompt: str | None, *, pick: bool) -> None:
    home = Home.find(os.environ)
    history = project_folder(home, options.workspace) / "history"
    if not history.exists():
        write_private(history, b"")
    screen = Screen(FileHistory(history))
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with screen.shown():
        screen.on_leave = task.cancel
        root = repository_root(options.workspace)
        await setup.ask_about_trust(screen, home, root)
        if pick:
            if not (picked := await setup.pick_session(screen, home, options.workspace)):
                return
            options = replace(options, resume=picked)
        has_model = options.model or load_settings(home, root, os.environ, lambda _: None).model
        if not (has_model or options.resumes):
            await choose_first_model(screen, home)
        await Terminal(screen, options).run(prompt)


class Terminal:
    def __init__(self, screen: Screen, options: Options) -> None:
        self._screen = screen
        self._view = View(screen)
        self._sessions = SessionManager(
            replace(options, kind="interactive"), self._view.show, Services(ask=self._ask)
        )
        self._context = CommandContext(self._sessions, screen, self._view, self._converse)
        self._completer = InputCompleter(options.workspace, self._context.summaries)
        self._status = StatusLine()
        self._waiting: list[str] = []
        """Lines that must wait until the work under way has ended."""
        self._wake = asyncio.Event()
        self._leaving = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._in_turn = False
        self._busy_since = 0.0
        self._own_command = ""
        """The `!command` that is running."""

    async def run(self, prompt: str | None) -> None:
        # Opening can take a while, as when a large repository is first mapped.
        typed_early = [prompt] if prompt else []
        self._screen.on_line = typed_early.append
        async with self._sessions:
            self._connect()
            self._screen.print(reports.welcome(self._sessions.agent))
            if self._sessions.agent.status().has_history:
                recap(self._context)
            watching = asyncio.create_task(self._watch_in_background())
            for line in typed_early:
                self._on_line(line)
            try:
                while not self._leaving:
                    await self._wake.wait()
                    self._wake.clear()
                    while self._waiting:
                        await asyncio.wait([self._start(self._handle(self._waiting.pop(0)))])
            finally:
                watching.cancel()
                self._interrupt()
                await asyncio.gather(watching, *self._tasks, return_exceptions=True)
                if farewell := "\n".join(reports.farewell(self._sessions.agent)):
                    self._view.say(farewell)

    def _connect(self) -> None:
        screen = self._screen
        screen.on_line = self._on_line
        screen.on_interrupt = self._interrupt
        screen.on_leave = self._leave
        screen.on_toggle_mode = lambda: toggle_mode(self._sessions.agent)
        screen.completer = self._completer
        screen.activity = self._activity
        screen.status = lambda: self._status.render(self._sessions.agent, screen.width)

    async def _watch_in_background(self) -> None:
        await self._sessions.agent.load_prices()
        self._status.prices_loaded = True
        while True:
            await asyncio.sleep(1)
            for ending in self._sessions.agent.ended_jobs():
                self._view.say_once(ending)

    def _on_line(self, line: str) -> None:
        command = all_commands().get(line[1:].partition(" ")[0]) if line[0] == "/" else None
        if self._tasks and command and command.while_working:
            self._start(self._handle(line))
        elif self._in_turn and line[0] not in "/!":
            self._sessions.agent.queue(tuple(self._content(line)))
        else:
            self._waiting.append(line)
            self._wake.set()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        if not self._tasks:
            self._busy_since = time.monotonic()
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_done)
        return task

    def _on_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._completer.forget_files()
        self._screen.redraw()
        if task.cancelled():
            self._view.say("Interrupted.", "yellow")
        elif error := task.exception():
            known = isinstance(error, WarmlineError | OSError)
            self._view.say(str(error) if known else f"Warmline has a bug: {error!r}", "red")

    def _interrupt(self) -> bool:
        self._give_back(self._waiting)
        self._waiting = []
        for task in self._tasks:
            # A second cancel would cut short the tidying up after the first.
            if not task.cancelling():
                task.cancel()
        return bool(self._tasks)

    def _leave(self) -> None:
        self._interrupt()
        self._leaving = True
        self._wake.set()

    def _give_back(self, unsent: list[str]) -> None:
        """To the input line, for the user to send again or not."""
        if unsent:
            self._screen.set_input("\n".join([*unsent, self._screen.input.text]).strip())

    async def _handle(self, line: str) -> None:
        word, _, rest = line[1:].partition(" ")
        if line[0] == "!":
            await self._run_own_command(line[1:])
        elif line[0] == "/" and "/" not in word:
            await self._command(word, rest.strip())
        else:
            await self._converse(self._content(line))

    async def _run_own_command(self, command: str) -> None:
        self._view.echo(f"!{command}")
        self._own_command = command
        try:
            lines = (await self._sessions.run_command(command, lambda _: None)).split("\n")
        finally:
            self._own_command = ""
        if (hidden := len(lines) - _MOST_OUTPUT_LINES) > 0:
            self._view.say(f"… {plural(hidden, 'earlier line')}")
        self._view.say("\n".join(lines[-_MOST_OUTPUT_LINES:]) or "(no output)", "")

    async def _command(self, word: str, text: str) -> None:
        names = self._context.summaries()
        word = "exit" if word == "quit" else word
        matches = [word] if word in names else [name for name in names if name.startswith(word)]
        if len(matches) != 1:
            close = get_close_matches(word, names, n=1)
            hint = f"Did you mean /{close[0]}?" if close else "See /help."
            raise InputError(f"There is no command /{one_line(word)}. {hint}")
        [name] = matches
        line = f"/{name} {text}".strip()
        if not (command := all_commands().get(name)):
            await self._converse([*self._content(line), self._sessions.skill_prompt(name)])
        elif text and not command.takes_text:
            raise InputError(f"/{name} takes nothing after it.")
        else:
            if command.echoed:
                self._view.echo(line)
            await command.run(self._context, text)

    async def _converse(self, content: list[Text | Image]) -> None:
        agent = self._sessions.agent
        self._in_turn = True
        try:
            ending = await self._sessions.turn(*content)
            # Typed in the turn's last moments, after the agent had looked.
            while agent.queued:
                ending = await self._sessions.turn(*agent.queued.pop(0))
        finally:
            self._in_turn = False
            self._give_back([part[0].text for part in agent.queued if isinstance(part[0], Text)])
            agent.queued.clear()
        if ending in _ENDINGS:
            self._view.say(_ENDINGS[ending], "yellow")
        elif self._sessions.has_plan:
            options = ["Yes, switch to build mode", "No, keep planning"]
            if await self._screen.choose(plans.QUESTION.title, options) == 0:
                agent.set_mode("build")
                await self._converse([Text(plans.GO_AHEAD)])

    def _content(self, line: str) -> list[Text | Image]:
        return [Text(line), *(m.part for m in self._sessions.agent.mentions(line) if m.part)]

    async def _ask(self, question: Question) -> Answer:
        if answer := await answer_to(question, self._screen, self._view):
            return answer
        self._interrupt()
        # The interruption ends this wait too.
        return await asyncio.Future[Answer]()

    def _activity(self) -> StyleAndTextTuples:
        width = self._screen.width
        lines = self._view.activity()
        if self._tasks and not self._screen.is_asking:
            running = self._own_command and f"Running {one_line(self._own_command, width // 2)}"
            doing = running or self._view.doing or "Working"
            seconds = time.monotonic() - self._busy_since
            lines.append(("class:quiet", f"{doing}… {seconds:.0f}s (Esc to interrupt)"))
        elif self._view.doing == "Summarising":
            lines.append(("class:quiet", "Writing a checkpoint while the cache is warm…"))
        lines += pending(self._sessions.agent, self._waiting, width)
        return [(style, f"\n{text}") for style, text, *_ in lines] or [("", " ")]
