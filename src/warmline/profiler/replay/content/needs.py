"""What a step used from the history before it. If a fold hid any of that, the step misses.

A clue is a line that an edit quotes, a long line copied into new text, or a distinctive name.
These rules are the benchmark's, and share nothing with the fold's own choice of names.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from warmline.admission.calls import strings_in
from warmline.profiler.replay.content.recording import RecordedCall, RecordedStep

_SHORTEST_QUOTED, _SHORTEST_COPIED = 13, 41
_MARGIN = re.compile(r"^(?:[\w./-]+[:-]\d+[:-]| *\d+[-:\t→]|[-+])", re.MULTILINE)
_FILE_TYPES = "css|go|html|json|jsx?|mdx?|py|rs|sh|toml|tsx?|ya?ml"
_CANDIDATE = re.compile(rf"\w{{3,}}\.(?:{_FILE_TYPES})\b|\w{{6,}}", re.ASCII)
_FILE_CAMEL_SNAKE_OR_HASH = re.compile(r"\.|[a-z][A-Z]|[^\W_]_[^\W_]|[a-z]\d+[a-z]")


def clues_in(text: str) -> set[str]:
    """All that a text offers."""
    return {*_lines(text, _SHORTEST_QUOTED), *_names(text)}


def clues_used(step: RecordedStep) -> set[str]:
    """All that a step wrote which it could have taken from the history."""
    used = {*_names(step.text), *_names(step.reasoning)}
    for call in step.calls:
        used.update(_names(arguments_text(call)))
        if call.tool in ("edit", "write"):
            old, new = old_and_new(call)
            used.update(_lines(old, _SHORTEST_QUOTED), _lines(new, _SHORTEST_COPIED))
    return used


def arguments_text(call: RecordedCall) -> str:
    return "\n".join(strings_in(call.arguments))


def old_and_new(call: RecordedCall) -> tuple[str, str]:
    """The text that a change quotes, and the text that it adds."""
    if not (patch := "\n".join(strings_in(call.arguments, "patch"))):
        old, new = strings_in(call.arguments, "old"), strings_in(call.arguments, "new", "content")
        return "\n".join(old), "\n".join(new)
    lines = patch.split("\n")
    return (
        "\n".join(line[1:] for line in lines if line.startswith(("-", " "))),
        "\n".join(line[1:] for line in lines if line.startswith("+")),
    )


def _lines(text: str, shortest: int) -> Iterator[str]:
    """Each starts with `=`, so that none is taken for a name."""
    lines = (f"={line.strip()}" for line in _MARGIN.sub("", text).split("\n"))
    return (line for line in lines if len(line) >= shortest)


def _names(text: str) -> Iterator[str]:
    return filter(_is_distinctive, set(_CANDIDATE.findall(text)))


@lru_cache(200_000)
def _is_distinctive(word: str) -> bool:
    return _FILE_CAMEL_SNAKE_OR_HASH.search(word) is not None
