"""The text of a checkpoint: the model's summary, checked, and the facts that code can carry."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from warmline.agent.notes.mentions import without_attachment
from warmline.patterns import lazy_pattern
from warmline.session.events import (
    LoggedEvent,
    Note,
    Replied,
    Started,
    ToolFinished,
    ToolStarted,
    UserMessage,
    Withdrawn,
)
from warmline.session.transcript import user_text
from warmline.text import one_line

# In characters. Together they hold a checkpoint to about 10,000 tokens.
_MOST_USER_TEXT = 16_000
_MOST_SUMMARY = 12_000
_MOST_CALLS = 30
_MOST_FILES = 60
_QUOTE = lazy_pattern(r"^[ \t]*(?:[-*] )?> ?(.*\S)[ \t]*$", re.MULTILINE)
_OPENING = (
    "This checkpoint stands in for the earlier conversation. "
    "Read files again before relying on them."
)
_RECALL = ' The full log is kept: search it with use(name="recall", arguments={"query": ...}).'


class Draft(Struct, frozen=True):
    text: str
    problem: str | None
    """Why the recall check failed, if it did."""


def compose(summary: str, logged: Sequence[LoggedEvent], jobs: Sequence[str]) -> Draft:
    """`logged` is the whole log, so that nothing fades from one checkpoint to the next."""
    messages = _user_messages(logged)
    carried, complete = _within_bound(messages)
    quotes = _QUOTE.findall(summary)
    sources = [_spaced(text) for text in _quotable(logged)]
    false = [quote for quote in quotes if not any(_spaced(quote) in text for text in sources)]
    problem = None
    if not summary.strip():
        problem = "the model wrote no summary"
    elif false:
        problem = f"it quotes a constraint that is not in the log: {one_line(false[0])}"
    elif len(summary) > _MOST_SUMMARY:
        problem = f"the summary is over {_MOST_SUMMARY:,} characters"
    elif not complete and not any(_is_from(quote, messages) for quote in quotes):
        problem = "the user's messages are too long to carry whole, and none of them was quoted"
    checked = _QUOTE.sub(lambda line: _marked_if_false(line, false), summary.strip())
    sections = {
        "The user's messages, verbatim": "\n".join(f"<user>\n{m}\n</user>" for m in carried),
        "Summary": checked[:_MOST_SUMMARY],
        "Latest completed calls": "\n".join(list(_calls(logged))[-_MOST_CALLS:]),
        "Files changed with edit or write": "\n".join(_changed_files(logged)[-_MOST_FILES:]),
        "Running in the background": "\n".join(jobs),
    }
    body = "\n\n".join(f"# {title}\n{text}" for title, text in sections.items() if text)
    only_terminal = isinstance(logged[0], Started) and logged[0].context == "shell"
    opening = _OPENING if only_terminal else _OPENING + _RECALL
    return Draft(f'<note topic="checkpoint">{opening}\n\n{body}\n</note>', problem)


def _is_from(quote: str, messages: list[str]) -> bool:
    """A word or two would be found in any long text, and so proves nothing."""
    return len(quote.split()) > 1 and any(_spaced(quote) in _spaced(text) for text in messages)


def _marked_if_false(line: re.Match[str], false: list[str]) -> str:
    return f"(Not in the log, so perhaps wrong: {line[1]})" if line[1] in false else line[0]


def _spaced(text: str) -> str:
    """A quote may be wrapped differently from its source, and may differ in nothing else."""
    return " ".join(text.split())


def _user_messages(logged: Sequence[LoggedEvent]) -> list[str]:
    """Those that were answered. Later ones are still in the history, after the checkpoint."""
    answered: list[str] = []
    waiting: list[str] = []
    for event in logged:
        if isinstance(event, UserMessage):
            # An attached file can be read again, and would crowd out what the user wrote.
            waiting.append(user_text(UserMessage(tuple(map(without_attachment, event.content)))))
        elif isinstance(event, Replied) and event.purpose == "step":
            answered, waiting = answered + waiting, []
        elif isinstance(event, Withdrawn):
            waiting = []
    return answered


def _within_bound(messages: list[str]) -> tuple[list[str], bool]:
    """The long messages are cut first: they are pasted material, and rules are typed short."""
    if sum(map(len, messages)) <= _MOST_USER_TEXT:
        return messages, True
    most = _MOST_USER_TEXT // 200
    if len(messages) > most:
        messages = [messages[0], "[Some messages are left out here.]", *messages[2 - most :]]
    share = _MOST_USER_TEXT
    while sum(min(len(message), share) for message in messages) > _MOST_USER_TEXT:
        share = share * 9 // 10
    half = share // 2
    return [m if len(m) <= share else f"{m[:half]}\n[cut]\n{m[-half:]}" for m in messages], False


def _quotable(logged: Sequence[LoggedEvent]) -> Iterator[str]:
    """All that the model was told. Its own words are no evidence."""
    for event in logged:
        match event:
            case UserMessage():
                yield user_text(event)
            case Started():
                yield from event.head.tiers
            case Note():
                yield event.text
            case ToolFinished():
                yield event.result.text


def _calls(logged: Sequence[LoggedEvent]) -> Iterator[str]:
    started: dict[str, ToolStarted] = {}
    for event in logged:
        if isinstance(event, ToolStarted):
            started[event.call_id] = event
        elif isinstance(event, ToolFinished) and (call := started.pop(event.result.call_id, None)):
            failed = " (failed)" if event.result.is_error else ""
            yield f"- {call.name} {one_line(call.subject, 100)}{failed}"


def _changed_files(logged: Sequence[LoggedEvent]) -> list[str]:
    finished = (event for event in logged if isinstance(event, ToolFinished))
    return list(
        dict.fromkeys(f"- {view.path}" for each in finished if each.diff for view in each.views)
    )
