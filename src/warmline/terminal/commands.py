"""The slash commands. Each is a method, and the first line of its docstring is its help."""

from collections.abc import Awaitable, Callable

from warmline.agent.agent import Agent
from warmline.agent.controls import effort_breaks
from warmline.agent.questions import WORTH_ASKING
from warmline.agent.rewind import rewind_points
from warmline.agent.routes import check_effort, key_for
from warmline.agent.sitting import Sitting
from warmline.errors import InputError
from warmline.terminal import painting, reports
from warmline.terminal.ledger import format_ledger
from warmline.terminal.screen import Screen
from warmline.terminal.setup import pick_session
from warmline.terminal.view import View
from warmline.text import dollars, plural

# For an unpriced model.
_WORTH_ASKING_TOKENS = 20_000
TAKE_TEXT = ("btw", "effort", "model", "resume")
SAFE_WHILE_WORKING = ("btw", "cache", "context", "cost", "exit", "help", "jobs")


class Commands:
    def __init__(self, sitting: Sitting, screen: Screen, view: View) -> None:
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
        """Show the model, or switch to PROVIDER/NAME"""
        agent = self._agent
        if model and model != agent.conversation.route.model:
            key_for(agent.runtime, model)
            if await self._worth_it("Switching model", agent.client.prepare().tokens, model):
                agent.set_model(model)
        self._view.say(f"The model is {agent.conversation.route.model}.")

    async def do_effort(self, effort: str) -> None:
        """Show the effort, or set it"""
        agent, rules = self._agent, self._agent.client.rules
        if effort:
            check_effort(rules, agent.conversation.route.model, effort)
            breaks = effort_breaks(agent.conversation, agent.client, effort)
            if not breaks or await self._worth_it(
                "Switching effort", agent.client.prepare().tokens
            ):
                agent.set_effort(effort)
        current = agent.conversation.effort or rules.default_effort or "the model's default"
        self._view.say(f"Effort is {current}. The choices are {', '.join(rules.efforts)}.")

    async def do_compact(self, _: str) -> None:
        """Replace the history with a summary now"""
        agent = await self._ready_to_summarise()
        rewritten = agent.checkpoints.tokens_after() - agent.client.head_tokens
        if await self._worth_it("Compacting", rewritten, also=agent.checkpoints.writing_price()):
            before = agent.client.prepare().tokens
            await agent.checkpoints.compact("/compact")
            self._view.say(f"From about {before:,} tokens to {agent.client.prepare().tokens:,}.")
        agent.keeper.pick_up()

    async def do_checkpoint(self, _: str) -> None:
        """Write a checkpoint now, for a cheap return after a break"""
        agent = await self._ready_to_summarise()
        if await agent.checkpoints.write():
            self._view.say(
                "Wrote a checkpoint. It will be offered if you come back to a cold cache."
            )
        agent.keeper.pick_up()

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
        files = await self._sitting.files_to_rewind(points[choice])
        if files and files.also_edited:
            warning = painting.plain(f"You also edited: {', '.join(files.also_edited)}", "yellow")
            options = [
                "Cancel",
                "Rewind the conversation, and leave all files",
                "Overwrite my edits",
            ]
            answer = await self._screen.choose(
                "Rewinding would undo your own edits.", options, warning
            )
            if not answer:
                return
            files = files if answer == 2 else None
        original = self._agent.recorder.id
        await self._sitting.rewind(points[choice], files)
        restored = (
            f"restored {plural(len(files.paths), 'file')}" if files else "left the files alone"
        )
        self._view.say(f"Rewound, and {restored}. The later turns are kept in session {original}.")
        if files and files.beyond_reach:
            self._view.say(
                f"Not restored, as git ignores them: {', '.join(files.beyond_reach)}", "yellow"
            )
        self._screen.set_input(points[choice].prompt)

    async def do_diff(self, _: str) -> None:
        """Show what has changed in this session"""
        if changes := await self._sitting.diff():
            self._screen.print(painting.diff(changes))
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
            self._view.recap(self._agent.recorder.log.events)

    async def do_btw(self, question: str) -> None:
        """Ask a side question, which stays out of the history"""
        if not question:
            raise InputError("Put the question after /btw.")
        answer = await self._agent.subagents.ask_aside(question)
        self._view.prose(f"**Aside:** {answer.text}")

    async def do_exit(self, _: str) -> None:
        """Leave"""
        self._screen.on_leave()

    async def _ready_to_summarise(self) -> Agent:
        if not self._agent.checkpoints.possible:
            raise InputError("There is nothing to summarise yet.")
        self._agent.executor.close_open_calls("Warmline was stopped")
        await self._agent.keeper.stop()
        return self._agent

    async def _worth_it(
        self, action: str, tokens: int, model: str | None = None, also: float = 0
    ) -> bool:
        """Asks before breaking a warm cache, if the price is worth a question."""
        client = self._agent.client
        price = client.break_price(tokens, model)
        price = None if price is None else price + also
        is_small = tokens < _WORTH_ASKING_TOKENS if price is None else price < WORTH_ASKING
        if is_small or not client.is_warm:
            return True
        title = f"{action} breaks the warm cache: about {tokens:,} tokens again, {dollars(price)}."
        return await self._screen.choose(title, ["Go ahead", "Cancel"]) == 0
