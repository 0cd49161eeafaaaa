"""Recognises a reply that presents a plan, so that the user can be asked to approve it."""

import re

from warmline.agent.questions import Question
from warmline.patterns import lazy_pattern

HOW_TO_PRESENT = 'When a plan is ready for approval, put it under the heading "Plan".'
QUESTION = Question("plan", "Carry out this plan?")
GO_AHEAD = "Carry out the plan."

# The heading that was asked for, or what a model writes unasked: "**Plan**", "Here is my plan:".
_INTRODUCED = lazy_pattern(
    r"^(#|\*\*).*\bplan\b|\bplan\b.{0,60}:\W*$|^\W*plan\W*(:|$)", re.I | re.M
)


def is_plan(reply: str) -> bool:
    return bool(_INTRODUCED.search(reply))
