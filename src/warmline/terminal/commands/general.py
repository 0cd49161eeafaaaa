"""/help, /init, /plan, /btw, /jobs and /exit."""

from warmline.agent.agent import Agent
from warmline.agent.prompts import prompt
from warmline.errors import InputError
from warmline.terminal import reports
from warmline.terminal.commands.base import CommandContext, command
from warmline.wire.messages import Text


@command("help", "List the commands and keys", while_working=True)
async def show_help(context: CommandContext, _: str) -> None:
    context.screen.print(reports.help_page(context.summaries()))


@command("init", "Write or improve this repository's AGENTS.md", takes_text=True, echoed=False)
async def init(context: CommandContext, wishes: str) -> None:
    await context.converse([*context.compose(f"/init {wishes}".strip()), Text(prompt("init"))])


@command("plan", "Turn plan mode on or off; with a task, plan that", takes_text=True, echoed=False)
async def plan(context: CommandContext, task: str) -> None:
    agent = context.agent
    if task:
        agent.set_mode("plan")
        await context.converse(context.compose(task))
    else:
        context.view.echo("/plan")
        toggle_mode(agent)
        context.view.say(f"Now in {agent.status().mode} mode.")


def toggle_mode(agent: Agent) -> None:
    agent.set_mode("build" if agent.status().mode == "plan" else "plan")


@command(
    "btw",
    "Ask a side question, which stays out of the history",
    takes_text=True,
    while_working=True,
)
async def ask_aside(context: CommandContext, question: str) -> None:
    if not question:
        raise InputError("Put the question after /btw.")
    context.view.prose(f"**Aside:** {await context.agent.ask_aside(question)}")


@command("jobs", "List the running jobs and subagents", while_working=True)
async def list_jobs(context: CommandContext, _: str) -> None:
    context.view.say("\n".join(context.agent.status().jobs.values()) or "None is running.", "")


@command("exit", "Leave", while_working=True)
async def leave(context: CommandContext, _: str) -> None:
    context.screen.on_leave()
