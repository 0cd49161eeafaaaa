"""The text that stands for folded turns."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from warmline.admission.calls import arguments_of, strings_in, title
from warmline.admission.names import names_in
from warmline.patterns import lazy_pattern
from warmline.session.events import Folded, Note, ToolFinished, UserMessage
from warmline.session.history import Addition, History
from warmline.text import one_line
from warmline.wire.messages import AssistantTurn, Image, Text
from warmline.wire.prompt import IMAGE_SIZE

OPENING = (
    "Earlier steps are folded. Each call is one line: its handle, what it was, and names that it "
    "showed. You can no longer see its text. For that, read the file again, or call "
    'use(name="recall", arguments={"handle": N}).'
)
STANDING = "standing "
"""Starts the key of a quoting note that holds for the whole session."""
USER_REFUSED = "The user refused this call."
"""What follows this in a result is the user's reason, which a fold keeps whole."""
# The forms of a catalog entry. Other keys stand for pages, maps and lists, which can be had again.
_LOADED = ("body ", "card ", "summary ")
_TITLE_WIDTH = 80
_MOST_NAMES = 30
_CHARACTERS_PER_NAME = 200
"""A call lists at most one name for this much of its text."""
_USUAL_LINE, _USUAL_NAME = 50, 16
_LONGEST_FAILURE = 400
_TAG = lazy_pattern(r"(?i)<(?=/?(?:user|you|loaded|note)[\s>])")


def fold_content(
    history: History, folded: Sequence[Addition], covers: int, workspace: str
) -> tuple[Text | Image, ...]:
    """`folded` are the additions to the first `covers` turns."""
    by_turn: defaultdict[int, list[Addition]] = defaultdict(list)
    for addition in folded:
        by_turn[addition.turn].append(addition)
    lines = _Lines(history, covers, workspace)
    is_first = not any(isinstance(each.event, Folded) for each in folded)
    pieces: list[str | Image] = [OPENING] if is_first else []
    for index, turn in enumerate(history.turns[:covers]):
        if isinstance(turn, AssistantTurn) and turn.text.strip():
            pieces.append(f"<you>{_escaped(turn.text)}</you>")
        for addition in by_turn[index]:
            pieces += lines.of(addition)
    return tuple(_joined(pieces))


def loaded_keys(addition: Addition) -> tuple[str, ...]:
    """Those of the skills, policies and tools that it loaded, and that a fold therefore keeps."""
    event = addition.event
    if isinstance(event, UserMessage | Folded):
        return ()
    kept = STANDING if isinstance(event, Note) and event.quotes else _LOADED
    return tuple(key for key in event.admitted if key.startswith(kept))


def staying_characters(history: History, addition: Addition) -> int:
    """An estimate of what an addition leaves behind, without looking for its names."""
    event = addition.event
    if isinstance(event, UserMessage | Folded):
        return sum(len(p.text) if isinstance(p, Text) else IMAGE_SIZE for p in event.content)
    text = _text_of(history, addition)
    if loaded_keys(addition) or (isinstance(event, Note) and not event.quotes):
        return len(text)
    return _USUAL_LINE + _USUAL_NAME * _most_names(text)


class _Lines:
    """Writes what stands for each addition. No name is listed twice."""

    def __init__(self, history: History, covers: int, workspace: str) -> None:
        self._history = history
        self._workspace = workspace
        said = [turn.text for turn in history.turns[:covers] if isinstance(turn, AssistantTurn)]
        said += [part.text for part in history.standing_text() if not isinstance(part, Image)]
        self._listed = set(names_in("\n".join(said)))
        self._names = {each.handle: names_in(_text_of(history, each)) for each in history.additions}
        self._showings = Counter(name for names in self._names.values() for name in names)

    def of(self, addition: Addition) -> Iterator[str | Image]:
        event = addition.event
        if isinstance(event, UserMessage):
            yield "<user>"
            yield from (part.text if isinstance(part, Text) else part for part in event.content)
            yield "</user>"
        elif isinstance(event, ToolFinished):
            yield self._call_line(addition, event)
            if loaded_keys(addition):
                yield f"<loaded>\n{_escaped(event.result.text)}\n</loaded>"
        elif isinstance(event, Note) and loaded_keys(addition):
            yield event.text
        elif isinstance(event, Note) and event.quotes:
            yield self._with_names(f"note on {one_line(event.topic)}", addition)
        # Any other note gives state, and the state in force is appended again.

    def _call_line(self, addition: Addition, finished: ToolFinished) -> str:
        what = title(self._history.call_of(addition), self._workspace, _TITLE_WIDTH)
        if finished.job:
            what += f" (job {finished.job})"
        if finished.result.is_error:
            what += f" ({_failure(finished)})"
        return self._with_names(what, addition)

    def _with_names(self, what: str, addition: Addition) -> str:
        """Names that several calls showed are the likeliest to be needed again."""
        self._listed.update(names_in(what))
        new = [name for name in self._names[addition.handle] if name not in self._listed]
        new.sort(key=self._showings.__getitem__, reverse=True)
        most = 0 if loaded_keys(addition) else _most_names(_text_of(self._history, addition))
        self._listed.update(names := new[:most])
        return f"[#{addition.handle}] {_escaped(what)}" + (f": {' '.join(names)}" if names else "")


def _failure(finished: ToolFinished) -> str:
    text = finished.result.text
    # A failed edit changes nothing, so with a diff it was `then` that failed.
    what = "made, but its command failed" if finished.diff else "failed"
    if len(text) > _LONGEST_FAILURE and USER_REFUSED not in text[:_LONGEST_FAILURE]:
        return what
    return f"{what}: {one_line(text, len(text))}"


def _escaped(text: str) -> str:
    """A fold travels as the user's turn, where a program's words must not pass for the user's."""
    return _TAG.sub("&lt;", text)


def _text_of(history: History, addition: Addition) -> str:
    match event := addition.event:
        case ToolFinished():
            arguments = strings_in(arguments_of(history.call_of(addition)))
            return "\n".join([*arguments, event.full_text])
        case Note():
            return event.text
        case _:
            return ""


def _most_names(text: str) -> int:
    return min(len(text) // _CHARACTERS_PER_NAME, _MOST_NAMES)


def _joined(pieces: Sequence[str | Image]) -> Iterator[Text | Image]:
    for is_text, group in groupby(pieces, lambda piece: isinstance(piece, str)):
        if is_text:
            yield Text("\n".join(map(str, group)))
        else:
            yield from (piece for piece in group if isinstance(piece, Image))
