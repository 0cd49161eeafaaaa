"""The programs that only look, and which of their arguments are files.

Options are listed where they are allowed, never where they are forbidden, since most programs
accept abbreviations. No option here writes, runs a program, names a file or follows links.
"""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from warmline.patterns import lazy_pattern


class Reads(Struct, frozen=True):
    """What one command looks at."""

    paths: Sequence[str] = ()
    search: Literal["", "grep", "rg", "git files", "git history"] = ""
    """How it reaches the content of files that it does not name."""
    filters: Sequence[str] = ()
    """The options by which `rg` chooses files."""
    late_values: Sequence[str] = ()
    """Options' values that follow an operand. On macOS options end there, so these are opened."""
    git_folder: str | None = None
    """For git: where it starts."""


class _Syntax(Struct, frozen=True):
    flags: str = ""
    valued: str = ""
    """Both are letters."""
    long_flags: str = ""
    long_valued: str = ""
    """Both are regular expressions."""


_GREP_FLAGS = (
    "colou?r|count|files-with-matches|files-without-match|fixed-strings|ignore-case|invert-match"
    "|line-number|no-filename|only-matching|quiet|text|with-filename|word-regexp"
)
_GREP_VALUED = "(after-|before-)?context|max-count|regexp"
_DIGITS = "0123456789"
_SYNTAX = {
    "cat": _Syntax("AbenstuvET"),
    "cut": _Syntax("s", "bcdf"),
    "diff": _Syntax("abBiNqsuwy", "U", "brief|colou?r|unified"),
    "du": _Syntax("achkms", "d", "human-readable|summarize", "max-depth"),
    "file": _Syntax("bi"),
    "grep": _Syntax(
        f"acEFhHiIlLnoPqrsvwx{_DIGITS}",
        "ABCem",
        f"{_GREP_FLAGS}|extended-regexp|recursive",
        f"{_GREP_VALUED}|exclude|exclude-dir|include",
    ),
    "head": _Syntax(f"qv{_DIGITS}", "cn", "", "bytes|lines"),
    "ls": _Syntax("1aAdFhilnprRsSt", "", "all|almost-all|colou?r|group-directories-first"),
    "nl": _Syntax("", "bnsvw"),
    "realpath": _Syntax(),
    "rg": _Syntax(
        "acFHiIlnNopPqsSuUvwx.",
        "ABCdegmMrtT",
        f"{_GREP_FLAGS}|case-sensitive|column|count-matches|files|heading|hidden|json|multiline"
        "|multiline-dotall|no-heading|no-ignore|no-line-number|no-messages|pcre2|smart-case|stats"
        "|trim|vimgrep",
        f"{_GREP_VALUED}|color|i?glob|max-columns|max-depth|replace|sort|type|type-not",
    ),
    "sed": _Syntax("nE"),
    "sort": _Syntax("bdfghnrsuV", "kt"),
    "stat": _Syntax("", "c"),
    "tail": _Syntax(f"qv{_DIGITS}", "cn", "", "bytes|lines"),
    "tree": _Syntax("adfFhis", "ILP", "dirsfirst|gitignore|noreport"),
    "uniq": _Syntax("cdiu"),
    "wc": _Syntax("clLmw", "", "bytes|chars|lines|words"),
}
_TAKE_NO_FILES = ("basename", "dirname", "echo", "false", "pwd", "tr", "true", "uname", "which")
PROGRAMS = frozenset({*_SYNTAX, *_TAKE_NO_FILES, "find", "git"})
_RG_FILTER = lazy_pattern(r"-[.dgtTu]|--(hidden|i?glob|max-depth|no-ignore|type|type-not)")
_PRINT_LINES = lazy_pattern(r"((\d+|\$)(,(\+?\d+|\$))?p;?)+")
_FIND_FLAG = lazy_pattern(r"[!()]|-(a|and|empty|false|not|o|or|print0?|prune|true)")
_FIND_VALUED = lazy_pattern(r"-(i?name|i?path|i?regex|(max|min)depth|[acm](min|time)|size|type)")

_GIT_DIFF = (
    r"-[bpsuwz]|-[UMC]\d*%?|-[SG].*|--(abbrev|cached|check|colou?r|color-words|diff-filter"
    r"|exit-code|find-renames|ignore-all-space|ignore-space-change|merge-base|name-only|name-status"
    r"|no-color|no-ext-diff|no-patch|no-renames|no-textconv|numstat|patch|quiet|raw|shortstat"
    r"|staged|stat|summary|unified|word-diff)"
)
_GIT_LOG = (
    rf"{_GIT_DIFF}|-n?\d*|-[iE]|--(abbrev-commit|after|all|author|before|branches|count|date"
    r"|decorate|first-parent|follow|format|graph|grep|left-right|max-count|merges|no-decorate"
    r"|no-merges|oneline|pretty|remotes|reverse|since|skip|tags|until)"
)
_GIT_LISTING = r"--(contains|format|list|merged|no-merged|points-at|sort)"
_GIT_OPTIONS = {
    "blame": r"-[elsw]|-L[\d,+]*|--(date|line-porcelain|porcelain)",
    "branch": rf"-[arv]+|--(all|remotes|show-current|verbose)|{_GIT_LISTING}",
    "describe": r"--(abbrev|all|always|long|tags)",
    "diff": _GIT_DIFF,
    "grep": rf"-[ceEFhiIlLnPvw]+|-[ABC]\d*|--(cached|name-only|{_GREP_FLAGS})",
    "log": _GIT_LOG,
    "ls-files": r"-[cdmosz]|--(cached|deleted|exclude-standard|modified|others|stage)",
    "ls-tree": r"-[dlrtz]|--name-only",
    "merge-base": r"--is-ancestor",
    "remote": r"-v|--verbose",
    "rev-list": _GIT_LOG,
    "rev-parse": r"-q|--(abbrev-ref|git-dir|is-inside-work-tree|quiet|short|show-toplevel|verify)",
    "shortlog": r"-[ens]+|--(all|no-merges|since)",
    "show": _GIT_LOG,
    "stash list": r"--(date|oneline)",
    "status": r"-[bsz]+|-u(no|all)?|--(branch|ignored|porcelain|short|untracked-files)",
    "tag": rf"-l|-n\d*|{_GIT_LISTING}",
}
# Without one of these options, an operand of `branch`, `remote` or `tag` makes something.
_GIT_LISTS = lazy_pattern(r"-l|--(contains|list|merged|no-merged|points-at)")
_GIT_PATCH = lazy_pattern(r"-[pu]|-[USG].*|--(check|color-words|patch|unified|word-diff)")


def what_it_reads(program: str, arguments: Sequence[str]) -> Reads | None:
    """None unless the command is known to change nothing."""
    if program in _TAKE_NO_FILES:
        return Reads()
    if program == "git":
        return _git(arguments)
    if program == "find":
        return _find(arguments)
    if program == "tree" and any(re.match(r"-\w*[ILP].*\D", each) for each in arguments):
        # It reads the letters after these as more options, not as a value.
        return None
    if program not in _SYNTAX or not (parsed := _split_options(_SYNTAX[program], arguments)):
        return None
    options, operands, late_values = parsed
    reads = _operands_read(program, options, operands)
    return reads and replace(reads, late_values=late_values)


def _operands_read(
    program: str, options: list[tuple[str, str]], operands: list[str]
) -> Reads | None:
    names = {name for name, _ in options}
    if program in ("grep", "rg"):
        paths = operands if names & {"-e", "--regexp", "--files"} else operands[1:]
        if program == "grep":
            return Reads(paths, "grep" if names & {"-r", "--recursive"} else "")
        filters = [name + value for name, value in options if _RG_FILTER.fullmatch(name)]
        return Reads(paths, "" if "--files" in names else "rg", filters)
    if program == "sed":
        return Reads(operands[1:]) if operands and _PRINT_LINES.fullmatch(operands[0]) else None
    # The second operand of uniq is where it writes.
    return None if program == "uniq" and len(operands) > 1 else Reads(operands)


def _split_options(
    syntax: _Syntax, arguments: Sequence[str]
) -> tuple[list[tuple[str, str]], list[str], list[str]] | None:
    """Each option with its value as it would be attached, the operands, and the late values."""
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    late_values: list[str] = []
    rest = iter(arguments)

    def next_value() -> str:
        value = next(rest, "")
        if operands:
            late_values.append(value)
        return value

    for argument in rest:
        if argument == "--":
            operands += rest
        elif argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            if re.fullmatch(syntax.long_valued, name):
                options.append((f"--{name}", "=" + (value if equals else next_value())))
            elif re.fullmatch(syntax.long_flags, name):
                options.append((f"--{name}", ""))
            else:
                return None
        elif argument.startswith("-") and argument != "-":
            for end, letter in enumerate(argument[1:], start=2):
                if letter in syntax.valued:
                    options.append((f"-{letter}", argument[end:] or next_value()))
                    break
                if letter not in syntax.flags:
                    return None
                options.append((f"-{letter}", ""))
        else:
            operands.append(argument)
    return options, operands, late_values


def _find(arguments: Sequence[str]) -> Reads | None:
    starts = (i for i, each in enumerate(arguments) if each.startswith(("-", "!", "(")))
    count = next(starts, len(arguments))
    expression = iter(arguments[count:])
    for word in expression:
        if _FIND_VALUED.fullmatch(word):
            next(expression, "")
        elif not _FIND_FLAG.fullmatch(word):
            return None
    return Reads(arguments[:count])


def _git(arguments: Sequence[str]) -> Reads | None:
    words, folder = list(arguments), "."
    if words[:1] == ["--no-pager"]:
        del words[0]
    if words[:1] == ["-C"] and words[1:]:
        folder, words = words[1], words[2:]
    length = 2 if words[:1] == ["stash"] else 1
    name, words = " ".join(words[:length]), words[length:]
    if name not in _GIT_OPTIONS:
        return None
    # An option may take `--` as its value, so what follows that is held to the same list.
    options = [word.partition("=")[0] for word in words if word.startswith("-") and word != "--"]
    operands = [word for word in words if not word.startswith("-")]
    if not all(re.fullmatch(_GIT_OPTIONS[name], option) for option in options):
        return None
    # The first word, because an option that takes a value would swallow a later one.
    if name in ("branch", "remote", "tag") and operands and not _GIT_LISTS.fullmatch(words[0]):
        return None
    # In `HEAD:path` the path comes after the colon.
    paths = operands + [operand.rpartition(":")[2] for operand in operands if ":" in operand]
    if name in ("diff", "grep") and not operands:
        return Reads(paths, "git files", git_folder=folder)
    shows_content = name in ("blame", "diff", "grep", "show") or any(
        map(_GIT_PATCH.fullmatch, options)
    )
    return Reads(paths, "git history" if shows_content else "", git_folder=folder)
