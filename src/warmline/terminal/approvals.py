"""Puts the agent's questions to the user."""

import textwrap

from warmline.agent.questions import Answer, Choice, Question
from warmline.terminal import painting
from warmline.terminal.screen import Screen
from warmline.terminal.view import View
from warmline.text import one_line


async def answer_to(question: Question, screen: Screen, view: View) -> Answer | None:
    """None if the user wants the work to stop."""
    if question.kind == "checkpoint":
        ways = ["Keep the full history", "Use the checkpoint"]
        choice = await screen.choose(question.title, ways, painting.plain(question.detail))
        return None if choice is None else Answer("yes" if choice else "no")
    tool, _, subject = question.title.partition(" ")
    if question.detail.startswith("--- "):
        what = f"this edit of {subject}" if tool == "edit" else f"writing {subject}"
        exact = painting.edit(question.detail)
        if not screen.fits_in_question(exact):
            view.previewed.add(question.call_id)
    else:
        what = "this command" if tool == "shell" else tool
        what += " OUTSIDE the sandbox" if question.leaves_sandbox else ""
        exact = painting.plain(textwrap.indent(f"{subject}\n{question.detail}".rstrip(), "  "))
    asker = f"The {one_line(question.subagent)} subagent asks. " if question.subagent else ""
    options = _options(question)
    choice = await screen.choose(f"{asker}Allow {what}?", list(options.values()), exact)
    if choice is None:
        return None
    if (chosen := list(options)[choice]) == "no" and question.call_id is not None:
        return Answer("no", await screen.ask("What should it do instead? (Enter alone: just no)"))
    return Answer(chosen)


def _options(question: Question) -> dict[Choice, str]:
    options: dict[Choice, str] = {"yes": "Yes"}
    if not question.once:
        options["always"] = f"Yes, and {question.always} until I leave"
    # A reason goes to the model, as the result of its call.
    options["no"] = "No" if question.call_id is None else "No, and say why"
    if question.rules:
        options["save"] = "Yes, and save that as a rule for this repository"
    return options
