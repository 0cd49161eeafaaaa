"""The interactive loop: takes a line, and hands it to the agent or to a command."""

import asyncio
import signal
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory

from warmline.agent.mentions import with_mentions
from warmline.agent.opening import Options
from warmline.agent.questions import Answer, Question
from warmline.agent.sitting import Sitting
from warmline.config.load import load_settings
from warmline.config.places import Home, repository_root, write_private
from warmline.errors import InputError, WarmlineError
from warmline.session.store import project_folder
from warmline.terminal import painting, setup
from warmline.terminal.commands import SAFE_WHILE_WORKING, Commands
from warmline.terminal.completion import InputCompleter
from warmline.terminal.ledger import format_ledger
from warmline.terminal.screen import Screen
from warmline.terminal.status import StatusLine
from warmline.terminal.view import View
from warmline.text import one_line
from warmline.wire.messages import Image, Text

_MOST_TODOS = 10
_TODO_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}
_ENDINGS = {"refused": "The model declined.", "cut_off": "The reply hit the output limit."}


async def run_terminal(options: Options, prompt: str | None, *, pick: bool) -> None:
    home = Home.find(options.environ)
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
            options = replace(
                options, resume=await setup.pick_session(screen, home, options.workspace)
            )
        has_model = (
            options.model or load_settings(home, root, options.environ, lambda _: None).model
        )
        if not (has_model or options.resume or options.continue_latest):
            await setup.choose_model(screen, home)
        await Terminal(screen, options).run(prompt)


class Terminal:
    def __init__(self, screen: Screen, options: Options) -> None:
        self._screen = screen
        self._view = View(screen)
        self._sitting = Sitting(
            replace(options, kind="interactive", ask=self._ask), self._view.show
        )
        self._commands = Commands(self._sitting, screen, self._view)
        self._completer = InputCompleter(options.workspace, self._commands.summaries)
        self._status = StatusLine()
        self._inbox: asyncio.Queue[str | None] = asyncio.Queue()
        self._tasks: set[asyncio.Task[None]] = set()
        self._in_turn = False

    async def run(self, prompt: str | None) -> None:
        async with self._sitting:
            self._connect()
            self._view.recap(self._sitting.agent.recorder.log.events)
            loading = asyncio.create_task(self._load_in_background())
            if prompt:
                self._inbox.put_nowait(prompt)
            try:
                while line := await self._inbox.get():
                    await asyncio.wait([self._start(self._handle(line))])
            finally:
                loading.cancel()
                self._interrupt()
                await asyncio.gather(loading, *self._tasks, return_exceptions=True)
                self._say_goodbye()

    def _connect(self) -> None:
        screen = self._screen
        screen.on_line, screen.on_interrupt, screen.on_leave = (
            self._on_line,
            self._interrupt,
            self._leave,
        )
        screen.on_toggle_mode = self._commands.toggle_mode
        screen.completer = self._completer
        screen.activity = self._activity
        screen.status = lambda: self._status.render(self._sitting.agent, screen.width)

    async def _load_in_background(self) -> None:
        await self._completer.refresh_files()
        await asyncio.to_thread(self._sitting.agent.client.rates, 0)
        self._status.prices_loaded = True

    def _on_line(self, line: str) -> None:
        name = line[1:].partition(" ")[0] if line[0] == "/" else None
        if self._tasks and name in SAFE_WHILE_WORKING:
            self._start(self._handle(line))
        elif self._in_turn and line[0] not in "/!":
            self._sitting.agent.queued.append(tuple(self._content(line)))
        else:
            self._inbox.put_nowait(line)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_done)
        return task

    def _on_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if task.cancelled():
            self._view.say("Interrupted.", "yellow")
        elif error := task.exception():
            known = isinstance(error, WarmlineError | OSError)
            self._view.say(str(error) if known else f"Warmline has a bug: {error!r}", "red")

    def _interrupt(self) -> None:
        for task in self._tasks:
            # A second cancel would cut short the tidying up after the first.
            if not task.cancelling():
                task.cancel()

    def _leave(self) -> None:
        self._interrupt()
        self._inbox.put_nowait(None)

    async def _handle(self, line: str) -> None:
        name, _, rest = line[1:].partition(" ")
        if line[0] == "!":
            self._view.echo(line)
            self._view.say(await self._sitting.run_command(line[1:]), "")
        elif line[0] == "/" and name in self._commands.by_name:
            self._view.echo(line)
            await self._commands.by_name[name](rest.strip())
        elif line[0] == "/" and name in self._sitting.agent.skills():
            skill = f"Follow the skill {name}:\n\n{self._sitting.agent.skill_text(name)}"
            await self._converse([*self._content(line), Text(skill)])
        elif line[0] == "/" and "/" not in name:
            raise InputError(f"There is no command /{one_line(name)}. See /help.")
        else:
            await self._converse(self._content(line))
        await self._completer.refresh_files()

    async def _converse(self, content: list[Text | Image]) -> None:
        agent = self._sitting.agent
        self._in_turn = True
        try:
            ending = await self._sitting.turn(*content)
        finally:
            self._in_turn = False
            # What the model never got goes back to the user, to send again or not.
            unsent = [part[0].text for part in agent.queued if isinstance(part[0], Text)]
            agent.queued.clear()
            if unsent:
                self._screen.set_input("\n".join([*unsent, self._screen.input.text]).strip())
        if ending in _ENDINGS:
            self._view.say(_ENDINGS[ending], "yellow")
        elif agent.notes.mode == "plan":
            options = ["Yes, switch to build mode", "No, keep planning"]
            if await self._screen.choose("Carry out this plan?", options) == 0:
                agent.set_mode("build")
                await self._converse([Text("Carry out the plan.")])

    def _content(self, line: str) -> list[Text | Image]:
        runtime = self._sitting.agent.runtime
        return with_mentions(line, runtime.workspace, runtime.permissions.may_read)

    async def _ask(self, question: Question) -> Answer:
        screen = self._screen
        if question.kind == "checkpoint":
            options = ["Keep the full history", "Use the checkpoint"]
            choice = await screen.choose(
                question.title, options, painting.plain(f"\n{question.detail}")
            )
            return Answer("yes" if choice == 1 else "no")
        self._view.previewed.add(question.call_id)
        self._view.say(question.title, "bold")
        always = (
            "Yes, and all edits until I leave"
            if question.detail
            else "Yes, and this again until I leave"
        )
        options = ["Yes", always, "No, and say why"]
        hunks = (
            question.detail.split("\n", 2)[-1]
            if question.detail.startswith("--- ")
            else question.detail
        )
        choice = await screen.choose(
            "Allow this?", options, hunks and painting.diff(hunks, indent="  ")
        )
        if choice == 2:
            return Answer("no", await screen.ask("What should it do instead?"))
        return Answer("yes" if choice == 0 else "always" if choice == 1 else "no")

    def _activity(self) -> StyleAndTextTuples:
        agent, width = self._sitting.agent, self._screen.width - 12
        lines = self._view.activity()
        lines += [
            ("class:quiet", f"running: {one_line(job, width)}")
            for job in agent.background.describe(running=True)
        ]
        todos = agent.conversation.todos
        if any(item.status != "completed" for item in todos):
            lines += [
                ("", f"{_TODO_MARKS[i.status]} {one_line(i.text, width)}")
                for i in todos[:_MOST_TODOS]
            ]
        queued = (parts[0].text for parts in agent.queued if isinstance(parts[0], Text))
        lines += [("class:alert", f"queued: {one_line(text, width)}") for text in queued]
        return [(style, f"\n{text}") for style, text, *_ in lines] or [("", " ")]

    def _say_goodbye(self) -> None:
        agent = self._sitting.agent
        if (statement := agent.ledger.statement()).total.calls:
            self._view.say(format_ledger(statement))
        for job in agent.background.describe(running=True):
            self._view.say(f"{job} is still running; see `warmline jobs`.", "yellow")
        if agent.conversation.history.turns:
            self._view.say(f"Go on with `warmline --resume {agent.recorder.id}`.")
