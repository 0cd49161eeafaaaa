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
        choice = await screen.choose(
            question.title, options, painting.plain(f"\n{question.detail}")
        )
        return None if choice is None else Answer("yes" if choice else "no")
    tool, _, subject = question.title.partition(" ")
    is_edit = question.detail.startswith("--- ")
    if is_edit:
        view.previewed.add(question.call_id)
        body = painting.diff(question.detail.split("\n", 2)[-1], indent="  ")
        shown = painting.plain(f"\n{question.title}\n", "bold") + body
    else:
        exact = textwrap.indent(f"{subject}\n{question.detail}".rstrip(), "  ")
        shown = painting.plain(f"\n{tool}\n", "bold") + painting.plain(exact)
    options = [
        "Yes",
        f"Yes, and {'all edits' if is_edit else 'this again'} until I leave",
        "No, and say why",
    ]
    choice = await screen.choose(f"Allow this? {one_line(question.title, 60)}", options, shown)
    if choice == 2:
        return Answer("no", await screen.ask("What should it do instead?"))
    return None if choice is None else Answer("always" if choice else "yes")
