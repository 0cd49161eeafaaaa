"""Parses a strict subset of bash, in which the programs that a line runs can be read off it.

The subset is words, quotes and comments, joined by `;`, `&&`, `||`, `|`, `&` and parentheses, with
output merged or discarded. Permission rules admit nothing else, so a gap in this parser can only
cost a question. A property test checks it against bash.
"""

import glob
import re
import shlex
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from warmline.patterns import lazy_pattern
from warmline.text import one_line

_PIECE = lazy_pattern(
    r"""(?P<single>'[^']*')
      | (?P<double>"(?:[^"\\$`]|\\[^\n]|\$(?=["|)?\\\ ]))*")
      | (?P<escaped>\\[^\n])
      | (?P<bare>[^\ \t\n;&|()<>'"\\$`]+|\$\?)""",
    re.VERBOSE,
)
_ENDS = r"(?=[ \t\n;&|)]|\Z)"
_TOKEN = lazy_pattern(
    rf"""(?P<blank>[\ \t]+(?:\\\n)?|\#[^\n]*)
       | (?P<redirection>(?:[12]?>&[12]|[12&]?>>?\ ?/dev/null){_ENDS})
       | (?P<separator>&&|\|\||\|&|[;&|\n])
       | (?P<open>\((?!\())
       | (?P<close>\))""",
    re.VERBOSE,
)
_CONTROL = lazy_pattern(r"[\x00-\x08\x0b-\x1f\x7f]")
_ASSIGNMENT = lazy_pattern(r"[A-Za-z_][A-Za-z0-9_]*\+?=")
# In a word whose quoted parts are blanked: brackets, braces with a list, a home folder or `$?`.
_EXPANSION = lazy_pattern(r"[\[$]|^[^{]*\{.*(?:,|\.\.)|(?:^|[=:])~")
_KEYWORD = lazy_pattern(
    r"[!{}]|]]|case|coproc|do|done|elif|else|esac|fi|for|function|if|in|select|then|time|until|while"
)
# These take a variable's name, and bash runs a substitution in `a[$(...)]` even when it is quoted.
_TAKES_NAMES = lazy_pattern(
    r"declare|export|getopts|let|local|mapfile|read|readarray|readonly|test|typeset|unset|wait"
)


class UnclearCommandError(Exception):
    """The line is outside the subset. The message quotes the part that is."""

    def __init__(self, part: str) -> None:
        super().__init__(f"`{one_line(part, 60)}` is more than permission rules can follow")


class Word(Struct, frozen=True):
    source: str
    text: str
    """Without its quotes."""
    pattern: str | None
    """For `glob`, where the word has a `*` or a `?` outside quotes."""
    expands: bool
    """Bash may turn it into other text, in another way than by its pattern."""


class Command(Struct, frozen=True):
    assignments: tuple[Word, ...]
    words: tuple[Word, ...]
    """The program and its arguments. Never empty."""
    before: str = ""
    after: str = ""
    """The separators or parentheses on each side, or "" at an end of the line."""

    @property
    def source(self) -> str:
        return " ".join(word.source for word in (*self.assignments, *self.words))

    @property
    def normalised(self) -> str:
        """With quotes only where they are needed, so that `"git" status` is `git status`."""
        words = (w.source if w.pattern or w.expands else shlex.quote(w.text) for w in self.words)
        return " ".join([*(each.source for each in self.assignments), *words])


def parse_line(line: str) -> list[Command]:
    """The simple commands of a line, in order. Raises `UnclearCommandError`."""
    commands: list[Command] = []
    words: list[Word] = []
    before, depth = "", 0
    expects_command = True
    for kind, text, position in _tokens(line):
        if kind == "word" and (expects_command or words):
            words.append(_word(text))
            expects_command = False
            continue
        if words:
            commands.append(_command(words, before))
            words = []
        if kind == "open" and expects_command:
            before, depth = "(", depth + 1
        elif expects_command and text == "\n":
            continue
        elif expects_command or kind in ("word", "open") or (kind == "close" and not depth):
            raise UnclearCommandError(line[position:])
        elif kind != "redirection":
            commands[-1] = replace(commands[-1], after=commands[-1].after or text)
            before, expects_command = text, kind == "separator"
            depth -= kind == "close"
    if words:
        commands.append(_command(words, before))
    if depth or not commands or (expects_command and before not in (";", "&", "\n")):
        raise UnclearCommandError(line)
    return commands


def _tokens(line: str) -> Iterator[tuple[str, str, int]]:
    if control := _CONTROL.search(line):
        raise UnclearCommandError(ascii(control[0])[1:-1] + line[control.end() :])
    position = 0
    while position < len(line):
        if token := _TOKEN.match(line, position):
            kind, end = str(token.lastgroup), token.end()
        else:
            kind, end = "word", position
            while piece := _PIECE.match(line, end):
                end = piece.end()
            if not re.match(_ENDS, line[end : end + 1]):
                raise UnclearCommandError(line[position:])
        if kind != "blank":
            yield kind, line[position:end], position
        position = end


def _word(source: str) -> Word:
    texts, patterns, unquoted = [], [], []
    for piece in _PIECE.finditer(source):
        text = piece[0]
        if piece["double"]:
            text = re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
        elif not piece["bare"]:
            text = text[1:-1] if piece["single"] else text[1:]
        texts.append(text)
        patterns.append(text if piece["bare"] else glob.escape(text))
        unquoted.append(text if piece["bare"] else "$" if "$?" in (piece["double"] or "") else "_")
    bare = "".join(unquoted)
    pattern = "".join(patterns) if "*" in bare or "?" in bare else None
    return Word(source, "".join(texts), pattern, bool(_EXPANSION.search(bare)))


def _command(words: list[Word], before: str) -> Command:
    start = next((i for i, word in enumerate(words) if not _ASSIGNMENT.match(word.source)), None)
    if start is None or not _is_clear(*words[start:]):
        raise UnclearCommandError(" ".join(word.source for word in words))
    return Command(tuple(words[:start]), tuple(words[start:]), before)


def _is_clear(program: Word, *arguments: Word) -> bool:
    if program.pattern or program.expands or _KEYWORD.fullmatch(program.text):
        return False
    if program.text == "printf":
        # With -v it assigns to a variable, which may be PATH.
        return not any(w.text.startswith("-") or w.pattern or w.expands for w in arguments[:1])
    if _TAKES_NAMES.fullmatch(program.text):
        return not any(w.pattern or w.expands or re.search(r"[\[($`]", w.text) for w in arguments)
    return True
