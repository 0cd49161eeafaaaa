"""Puts the agent's questions to the user."""

import textwrap

from warmline.agent.questions import Answer, Question
from warmline.terminal import painting
from warmline.terminal.screen import Screen
from warmline.terminal.view import View
from warmline.text import one_line


async def answer_to(question: Question, screen: Screen, view: View) -> Answer | None:
    """None if the user wants the work to stop."""
    if question.kind == "checkpoint":
        options = ["Keep the full history", "Use the checkpoint"]
        choice = await screen.choose(question.title, options, painting.plain(question.detail))
        return None if choice is None else Answer("yes" if choice else "no")
    tool, _, subject = question.title.partition(" ")
    if question.detail.startswith("--- "):
        what = f"this edit of {subject}" if tool == "edit" else f"writing {subject}"
        always = "allow all edits"
        exact = painting.edit(question.detail)
        if not screen.fits_in_question(exact):
            view.previewed.add(question.call_id)
    else:
        what, always = "this command" if tool == "shell" else tool, "do not ask this again"
        exact = painting.plain(textwrap.indent(f"{subject}\n{question.detail}".rstrip(), "  "))
    asker = f"The {one_line(question.subagent)} subagent asks. " if question.subagent else ""
    options = ["Yes", f"Yes, and {always} until I leave", "No, and say why"]
    choice = await screen.choose(f"{asker}Allow {what}?", options, exact)
    if choice == 2:
        return Answer("no", await screen.ask("What should it do instead? (Enter alone: just no)"))
    return None if choice is None else Answer("always" if choice else "yes")
