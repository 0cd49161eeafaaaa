"""The interactive loop: takes a line, and hands it to the agent or to a command."""

import asyncio
import math
import os
import signal
import time
from collections.abc import Coroutine
from contextvars import copy_context
from difflib import get_close_matches
from typing import Any

from msgspec.structs import replace
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory

from warmline.agent.notes import plans
from warmline.agent.notes.mentions import Mention
from warmline.agent.options import Options, Services
from warmline.agent.questions import Answer, Question
from warmline.agent.result import Ending
from warmline.agent.session_manager import JOB_CHECK_SECONDS, SessionManager
from warmline.catalog.entries import SKILL_PREFIX
from warmline.config.places import Home
from warmline.errors import InputError, WarmlineError
from warmline.session.store import project_folder
from warmline.storage import write_private
from warmline.terminal import reports
from warmline.terminal.approvals import answer_to
from warmline.terminal.clipboard import clipboard_picture
from warmline.terminal.commands.base import CommandContext, all_commands
from warmline.terminal.commands.general import toggle_mode
from warmline.terminal.commands.names import ADVICE, command_meant
from warmline.terminal.commands.sessions import pick_session, recap
from warmline.terminal.completion import InputCompleter
from warmline.terminal.models import set_up_model
from warmline.terminal.notifications import notification
from warmline.terminal.painting import plain
from warmline.terminal.screen import Screen
from warmline.terminal.stalls import interruptible
from warmline.terminal.status import StatusLine, pending
from warmline.terminal.trust import ask_about_trust
from warmline.terminal.view import View
from warmline.text import one_line
from warmline.wire.messages import Image, Text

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
        await ask_about_trust(screen, home, options.workspace.resolve())
        if pick:
            if not (picked := await pick_session(screen, home, options.workspace)):
                return
            options = replace(options, resume=picked)
        if not options.resumes:
            await set_up_model(screen, options)
        await Terminal(screen, options).run(prompt)


class Terminal:
    def __init__(self, screen: Screen, options: Options) -> None:
        self._screen = screen
        self._view = View(screen)
        self._sessions = SessionManager(
            replace(options, kind="interactive"), self._view.show, Services(ask=self._ask)
        )
        self._context = CommandContext(
            self._sessions, screen, self._view, self._compose, self._converse
        )
        self._completer = InputCompleter(options.workspace, self._context.summaries)
        self._status = StatusLine()
        self._waiting: list[str] = []
        """Lines that must wait until the work under way has ended."""
        self._queued: list[str] = []
        """The lines behind the messages that were queued in this turn."""
        self._has_work = asyncio.Event()
        self._leaving = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._pasting: asyncio.Task[None] | None = None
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
                    await self._has_work.wait()
                    self._has_work.clear()
                    while self._waiting:
                        await asyncio.wait([self._start(self._handle(self._waiting.pop(0)))])
                    if self._should_wake:
                        await asyncio.wait([self._start(self._converse([]))])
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
        screen.on_expand = self._view.expand
        screen.on_paste_picture = self._start_pasting
        screen.completer = self._completer
        screen.activity = self._activity
        screen.status = lambda: self._status.render(self._sessions.agent, screen.width)

    async def _watch_in_background(self) -> None:
        await self._sessions.agent.load_prices()
        self._status.prices_loaded = True
        while True:
            await asyncio.sleep(JOB_CHECK_SECONDS)
            for ending in self._sessions.agent.ended_jobs():
                self._view.say_once(ending)
            if self._should_wake:
                self._has_work.set()

    @property
    def _should_wake(self) -> bool:
        is_idle = not (self._tasks or self._waiting or self._leaving)
        return (
            is_idle and self._sessions.agent.settings.terminal.wake and self._sessions.should_wake
        )

    @property
    def _is_stopping(self) -> bool:
        return all(task.cancelling() for task in self._tasks)

    def _on_line(self, line: str) -> None:
        name = _command_name(line)
        command = all_commands().get(name or "")
        if self._tasks and command and command.while_working:
            self._start(self._handle(line))
        elif self._in_turn and not self._is_stopping and name is None and line[0] != "!":
            self._queued.append(line)
            self._sessions.agent.queue(tuple(self._compose(line)))
        else:
            self._waiting.append(line)
            self._has_work.set()

    def _start_pasting(self) -> None:
        self._pasting = asyncio.create_task(self._paste_picture())

    async def _paste_picture(self) -> None:
        workspace = self._sessions.agent.status().workspace
        try:
            picture = await asyncio.to_thread(clipboard_picture, os.environ, workspace)
        except (InputError, OSError) as error:
            self._view.say(str(error), "yellow")
        else:
            self._screen.input.insert_text(self._screen.pastes.add_picture(picture))

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        if not self._tasks:
            self._busy_since = time.monotonic()
        context = copy_context()
        context.run(interruptible.set, True)
        task = asyncio.create_task(work, context=context)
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
        """False if there was nothing to stop, or it is stopping already."""
        self._give_back(self._waiting)
        self._waiting = []
        # A second cancel would cut short the tidying up after the first.
        working = [task for task in self._tasks if not task.cancelling()]
        for task in working:
            task.cancel()
        return bool(working)

    def _leave(self) -> None:
        # Work that has not stopped when asked must not keep the user from leaving.
        for task in self._tasks - {asyncio.current_task()}:
            task.cancel()
        self._waiting = []
        self._leaving = True
        self._has_work.set()

    def _give_back(self, unsent: list[str]) -> None:
        """Put unsent lines back in the input, for the user to send again or not."""
        if unsent:
            self._screen.set_input("\n".join([*unsent, self._screen.input.text]).strip())

    async def _handle(self, line: str) -> None:
        # Decided before pastes are expanded, so that a hidden one can never be a command.
        expanded = self._screen.pastes.expanded
        if line[0] == "!":
            await self._run_own_command(expanded(line[1:]))
        elif (name := _command_name(line)) is not None:
            await self._command(name, expanded(line[1 + len(name) :]).strip())
        else:
            await self._converse(self._compose(line))

    async def _run_own_command(self, command: str) -> None:
        self._view.echo(f"!{command}")
        self._own_command = command
        try:
            await self._sessions.run_command(command, self._view.show_own_output)
        finally:
            self._own_command = ""
            self._view.end_own_command(command)

    async def _command(self, word: str, text: str) -> None:
        names = self._context.summaries()
        name = command_meant(word, names)
        line = f"/{name} {text}".strip()
        if not (command := all_commands().get(name)):
            if (expansion := await self._sessions.agent.expand_command(name, text)) is None:
                close = get_close_matches(word, names, n=1)
                hint = f"Did you mean /{close[0]}?" if close else "See /help."
                hint = ADVICE.get(word, hint)
                raise InputError(f"There is no command /{one_line(word)}. {hint}")
            await self._converse([*self._compose(line), *expansion])
        elif text and not command.takes_text:
            raise InputError(f"/{name} takes nothing after it.")
        else:
            if command.echoed:
                self._view.echo(line)
            if SKILL_PREFIX + name in names:
                self._view.say_once(f"This is Warmline's /{name}. Yours is /{SKILL_PREFIX}{name}.")
            await command.run(self._context, text)

    async def _converse(self, content: list[Text | Image]) -> None:
        """Run a turn. With no content, the model is told of the jobs that have ended."""
        agent, began = self._sessions.agent, time.monotonic()
        try:
            ending = await self._run_turns(content)
        except WarmlineError as error:
            self._notify(str(error), since=began)
            raise
        if ending not in _ENDINGS and self._sessions.has_plan:
            self._notify(plans.QUESTION.title)
            options = ["Yes, switch to build mode", "No, keep planning"]
            if await self._screen.choose(plans.QUESTION.title, options) == 0:
                agent.set_mode("build")
                await self._converse([Text(plans.GO_AHEAD)])
            return
        if ending in _ENDINGS:
            self._view.say(_ENDINGS[ending], "yellow")
        # Nobody is waiting at the screen for a turn that a job began.
        self._notify(agent.last_words or "Done.", since=began if content else None)

    async def _run_turns(self, content: list[Text | Image]) -> Ending:
        queued = self._sessions.agent.queued
        self._in_turn = True
        try:
            ending = await self._sessions.turn(*content)
            # Typed in the turn's last moments, after the agent had looked.
            while queued:
                ending = await self._sessions.turn(*queued.pop(0))
            return ending
        finally:
            self._in_turn = False
            self._give_back(self._unsent())
            self._view.retry = None
            for each in (queued, self._queued, self._view.after_message):
                each.clear()

    def _unsent(self) -> list[str]:
        """The lines behind the messages that are still queued."""
        return self._queued[len(self._queued) - len(self._sessions.agent.queued) :]

    def _compose(self, line: str) -> list[Text | Image]:
        """Only what the user can see is searched for mentions: a long paste stays text."""
        pastes = self._screen.pastes
        mentions = list(self._sessions.agent.mentions(line))
        for name, picture in pastes.pictures_in(line).items():
            report = f"Attached {name}." if picture else f"{name} is gone. Paste it again."
            mentions.append(Mention(picture, report, is_whole=bool(picture)))
        self._view.after_message += [
            plain(f"  {each.report}", "dim" if each.is_whole else "yellow") for each in mentions
        ]
        return [Text(pastes.expanded(line)), *(each.part for each in mentions if each.part)]

    def _notify(self, text: str, since: float | None = None) -> None:
        """Call the user back, unless the work that began at `since` was short."""
        settings = self._sessions.agent.settings.terminal
        if since is None or time.monotonic() - since >= settings.long_turn:
            self._screen.write_raw(notification(text, settings.notify, os.environ))

    async def _ask(self, question: Question) -> Answer:
        self._notify(question.title)
        if answer := await answer_to(question, self._screen, self._view):
            return answer
        self._interrupt()
        # The interruption ends this wait too.
        return await asyncio.Future[Answer]()

    def _activity(self) -> StyleAndTextTuples:
        width = self._screen.width
        lines = self._view.activity()
        if self._tasks and not self._screen.is_asking:
            lines.append(("class:quiet", self._progress(width)))
        elif self._view.doing == "Summarising":
            lines.append(("class:quiet", "Writing a checkpoint while the cache is warm…"))
        lines += pending(self._sessions.agent.status(), self._unsent() + self._waiting, width)
        return [(style, f"\n{text}") for style, text, *_ in lines] or [("", " ")]

    def _progress(self, width: int) -> str:
        if self._is_stopping:
            return "Stopping… (Ctrl-C twice to leave)"
        if retry := self._view.retry:
            left = max(math.ceil(retry.until - time.time()), 0)
            reason = one_line(retry.reason, max(width - 50, 12))
            return f"{reason}; trying again in {left}s (Esc to interrupt)"
        running = self._own_command and f"Running {one_line(self._own_command, width // 2)}"
        seconds = time.monotonic() - self._busy_since
        return f"{running or self._view.doing or 'Working'}… {seconds:.0f}s (Esc to interrupt)"


def _command_name(line: str) -> str | None:
    """None for a message, even one that starts with an absolute path."""
    word = line.split(maxsplit=1)[0]
    return word[1:] if word[0] == "/" and "/" not in word[1:] else None
