"""The slash commands. Each is a method, and the first line of its docstring is its help."""

from collections.abc import Awaitable, Callable

from warmline.agent.agent import Agent
from warmline.agent.model.routes import check_effort, key_for
from warmline.agent.model.switching import break_warning, effort_breaks
from warmline.agent.rewind.points import rewind_points
from warmline.agent.session_manager import SessionManager
from warmline.errors import InputError
from warmline.terminal import painting, reports
from warmline.terminal.ledger import format_ledger
from warmline.terminal.models import pick_model
from warmline.terminal.screen import Screen
from warmline.terminal.setup import pick_session
from warmline.terminal.view import View
from warmline.text import plural

TAKE_TEXT = ("btw", "effort", "model", "resume")
SAFE_WHILE_WORKING = ("btw", "cache", "context", "cost", "exit", "help", "jobs")
_EDITED = ("Cancel", "Rewind the conversation, and leave all files", "Overwrite my edits")


class Commands:
    def __init__(self, sitting: SessionManager, screen: Screen, view: View) -> None:
        self._sitting = sitting
        self._screen = screen
        self._view = view
        self.by_name: dict[str, Callable[[str], Awaitable[None]]] = {
            name.removeprefix("do_"): getattr(self, name) for name in dir(self) if name[:3] == "do_"
        }

    def summaries(self) -> dict[str, str]:
        """Skills are commands too, where no built-in one has the name."""
        built_in = {name: method.__doc__ or "" for name, method in self.by_name.items()}
        skills = self._agent.skills()
        return built_in | {name: skills[name] for name in sorted(skills.keys() - built_in)}

    @property
    def _agent(self) -> Agent:
        return self._sitting.agent

    async def do_help(self, _: str) -> None:
        """List the commands and keys"""
        self._screen.print(reports.help_page(self.summaries()))

    async def do_plan(self, _: str) -> None:
        """Turn plan mode on or off; with a task, plan that"""
        self.toggle_mode()
        self._view.say(f"Now in {self._agent.notes.mode} mode.")

    def toggle_mode(self) -> None:
        self._agent.set_mode("build" if self._agent.notes.mode == "plan" else "plan")

    async def do_model(self, model: str) -> None:
        """Pick a model, or switch to PROVIDER/NAME"""
        agent, current = self._agent, self._agent.conversation.route.model
        model = model or await pick_model(self._screen, agent.runtime, current)
        if model != current:
            key_for(agent.runtime, model)
            if await self._worth_breaking("Switching model", model):
                agent.set_model(model)
        self._view.say(f"The model is {agent.conversation.route.model}.")

    async def do_effort(self, effort: str) -> None:
        """Pick how hard the model thinks, or name the level"""
        agent = self._agent
        if effort := effort or await self._pick_effort():
            check_effort(agent.client.rules, agent.conversation.route.model, effort)
            breaks = effort_breaks(agent.conversation, agent.client, effort)
            if not breaks or await self._worth_breaking("Switching effort"):
                agent.set_effort(effort)
        self._view.say(f"Effort is {self._effort}.")

    async def do_compact(self, _: str) -> None:
        """Replace the history with a summary now"""
        self._view.say(await self._sitting.compact(self._agreed))

    async def do_checkpoint(self, _: str) -> None:
        """Write a checkpoint now, for a cheap return after a break"""
        if await self._sitting.checkpoint():
            self._view.say("Wrote a checkpoint, to offer if you come back to a cold cache.")

    async def do_cost(self, _: str) -> None:
        """Show the ledger"""
        self._view.say(format_ledger(self._agent.ledger.statement()), "")

    async def do_cache(self, _: str) -> None:
        """Show the cache's state, and explain each miss"""
        self._view.say(reports.cache_report(self._agent), "")

    async def do_context(self, _: str) -> None:
        """Show what fills the window"""
        self._view.say(reports.context_report(self._agent), "")

    async def do_jobs(self, _: str) -> None:
        """List the running jobs and subagents"""
        self._view.say(
            "\n".join(self._agent.background.describe(running=True)) or "None is running.", ""
        )

    async def do_fork(self, _: str) -> None:
        """Go on in a copy of this session"""
        original = self._agent.recorder.id
        await self._sitting.fork()
        self._view.say(f"Now in session {self._agent.recorder.id}. The original is {original}.")

    async def do_rewind(self, _: str) -> None:
        """Go back to an earlier turn, files and all"""
        points = rewind_points(self._agent.recorder.log.events)[::-1]
        if not points:
            raise InputError("There is no turn to go back to.")
        choice = await self._screen.choose(
            "Go back to before which message?", [p.prompt for p in points]
        )
        if choice is None:
            return
        point = points[choice]
        files = await self._sitting.files_to_rewind(point)
        if files and files.also_edited:
            warning = painting.plain(f"You also edited: {', '.join(files.also_edited)}", "yellow")
            match await self._screen.choose(
                "Rewinding would undo your own edits.", _EDITED, warning
            ):
                case None | 0:
                    return
                case 1:
                    files = None
        original = self._agent.recorder.id
        await self._sitting.rewind(point, files)
        restored = f"restored {plural(len(files.paths), 'file')}" if files else "left the files"
        self._view.say(f"Rewound, and {restored}. The later turns are kept in session {original}.")
        if files and files.beyond_reach:
            ignored = ", ".join(files.beyond_reach)
            self._view.say(f"Not restored, as git ignores them: {ignored}", "yellow")
        self._screen.set_input(point.prompt)

    async def do_diff(self, _: str) -> None:
        """Show what has changed in this session"""
        if changes := await self._sitting.diff():
            self._view.print(painting.patch(changes))
        else:
            self._view.say("Nothing has changed in the files that git sees.")

    async def do_clear(self, _: str) -> None:
        """Start a new session"""
        await self._sitting.clear()
        self._view.say("Started a new session.")

    async def do_resume(self, session: str) -> None:
        """Go on with an earlier session"""
        runtime = self._agent.runtime
        if chosen := session or await pick_session(self._screen, runtime.home, runtime.workspace):
            await self._sitting.resume(chosen)
            self.recap()

    def recap(self) -> None:
        self._view.recap(self._agent.recorder.log.events)
        self._view.say(reports.resumed(self._agent))

    async def do_btw(self, question: str) -> None:
        """Ask a side question, which stays out of the history"""
        if not question:
            raise InputError("Put the question after /btw.")
        answer = await self._agent.subagents.ask_aside(question)
        self._view.prose(f"**Aside:** {answer.text}")

    async def do_exit(self, _: str) -> None:
        """Leave"""
        self._screen.on_leave()

    @property
    def _effort(self) -> str:
        agent = self._agent
        return agent.conversation.effort or agent.client.rules.default_effort or "the default"

    async def _pick_effort(self) -> str:
        if not (efforts := self._agent.client.rules.efforts):
            raise InputError(f"{self._agent.conversation.route.model} has no effort to set.")
        options = [f"{each} (in use)" if each == self._effort else each for each in efforts]
        choice = await self._screen.choose("Which effort?", options)
        return "" if choice is None else efforts[choice]

    async def _worth_breaking(self, action: str, model: str | None = None) -> bool:
        client = self._agent.client
        warning = break_warning(client, action, client.prepare().tokens, model)
        return warning is None or await self._agreed(warning)

    async def _agreed(self, warning: str) -> bool:
        return await self._screen.choose(warning, ["Go ahead", "Cancel"]) == 0
