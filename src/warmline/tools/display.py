"""Rewords calls and errors, which are written for the model, for the person who watches."""

import re

import msgspec

from warmline.patterns import lazy_pattern
from warmline.tools.traits import TRAITS, traits_of
from warmline.wire.messages import ToolCall

# An error gives its cause in the first sentence, and then tells the model what to do about it.
_ADVICE = lazy_pattern(r"(?<=\.) [A-Z].*|\n.*", re.DOTALL)
# These go on with a person's or a hook's own words.
_KEPT_WHOLE = ("The user refused", "Denied by a hook")
_REWORDINGS = {
    r"^The user refused this call\.$": "You said no.",
    r"^The user refused this call\.": "You said no:",
    r"^This call .* the user interrupted .*": "Interrupted.",
    r"^`old`": "The text to replace",
    r"^Your reply": "The reply",
    r"you have not read it": "the model has not read it",
    r"that you cannot see in full": "that the model has not seen in full",
    r": `old`": ": the text to replace",
    r"since you read it": "since the model read it",
}


def subject_of(call: ToolCall) -> str:
    """The path, command or query of a call that has not started, from its arguments."""
    arguments = msgspec.json.decode(call.arguments)
    if isinstance(edits := arguments.get("edits"), list) and not arguments.get("path"):
        paths = (str(edit.get("path", "")) for edit in edits if isinstance(edit, dict))
        return ", ".join(dict.fromkeys(paths))
    # A tool without traits may still use one of the usual names.
    names = (traits_of(call.name).subject, *(traits.subject for traits in TRAITS.values()))
    return next((str(arguments[name]) for name in names if name in arguments), "")


def warnings_in(report: str) -> list[str]:
    """What the report of a change warns of, such as a syntax error."""
    return [line for line in report.split("\n$ ")[0].split("\n") if line.startswith("Warning: ")]


def cause_of(error: str) -> str:
    cause = error.strip() if error.startswith(_KEPT_WHOLE) else _ADVICE.sub("", error.strip())
    for pattern, words in _REWORDINGS.items():
        cause = re.sub(pattern, words, cause)
    return cause
