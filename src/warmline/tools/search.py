"""The `glob` and `grep` tools. Results are sorted, and end with whatever was skipped or cut."""

import asyncio
import os
from collections.abc import Awaitable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from warmline.text import plural, some_of
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome, tool_spec
from warmline.tools.finding import Finder, Line
from warmline.tools.globs import Matcher, glob_matcher, split_pattern
from warmline.tools.near_names import as_on_disk, near_names
from warmline.tools.pages import is_binary
from warmline.tools.paths import readable_path, shown
from warmline.wire.messages import Json

_MOST_RESULTS = 200
_MOST_LINES = 1_000
_MOST_CONTEXT = 100
_LONGEST_MATCH = 300
_BEFORE_MATCH = 100
_SAMPLE_BYTES = 64_000
# Ignored folders such as node_modules are large, and looking there is only a courtesy.
_IGNORED_SECONDS = 2


class _GlobArguments(Struct, forbid_unknown_fields=True):
    pattern: str
    path: str = "."


class _GrepArguments(Struct, forbid_unknown_fields=True):
    pattern: str
    path: str = "."
    glob: str | None = None
    context: Annotated[int, Meta(ge=0, le=_MOST_CONTEXT)] = 0
    files: bool = False
    multiline: bool = False


class Glob:
    spec = tool_spec(
        "glob",
        "List the files under path that match a pattern, such as src/**/*.{ts,tsx}. One without a "
        "slash matches names in any folder. Ignored files are left out.",
        required=1,
        pattern="string",
        path="string",
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _GlobArguments)
        base = readable_path(wanted.path, context)
        start, rest = split_pattern(wanted.pattern, base)
        folder = readable_path(str(Path(wanted.path, start)), context)

        async def run() -> ToolOutcome:
            if not base.is_dir():
                raise ToolError(
                    f"{wanted.path} is not a folder.{near_names(base, context.may_read)}"
                )
            if not folder.is_dir():
                near = near_names(folder, context.may_read)
                return ToolOutcome(f"No files match: {start} is not a folder.{near}")
            return ToolOutcome(await _glob(_Scope(folder, glob_matcher(rest), context)))

        return Action("glob", "read", wanted.pattern, run, paths=(folder,))


class Grep:
    spec = tool_spec(
        "grep",
        "Search file contents with a regular expression; (?i) ignores case. Gives path:line:text. "
        "path limits it to a file or folder, and glob to matching names. context adds that many "
        "lines around; files gives names only; multiline lets a match span lines.",
        required=1,
        pattern="string",
        path="string",
        glob="string",
        context="integer",
        files="boolean",
        multiline="boolean",
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _GrepArguments)
        if "\0" in wanted.pattern:
            raise ToolError("A pattern cannot hold a NUL character.")
        target = readable_path(as_on_disk(wanted.path, context), context)

        async def run() -> ToolOutcome:
            if not (target.is_dir() or target.is_file()):
                advice = near_names(target, context.may_read) or " Find the path with glob."
                raise ToolError(f"{wanted.path} is no file or folder.{advice}")
            folder = target if target.is_dir() else target.parent
            matches = glob_matcher(wanted.glob or "*")
            prefix = f"{shown(folder, context.workspace)}/"
            scope = _Scope(folder, lambda name: matches(name) or matches(prefix + name), context)
            return ToolOutcome(await _grep(wanted, scope, None if target.is_dir() else target.name))

        return Action("grep", "read", wanted.pattern, run, paths=(target,))


class _Scope:
    """The files that a search covers, and notes on those that it does not."""

    def __init__(self, folder: Path, matches: Matcher, context: ToolContext) -> None:
        self.finder = Finder(folder, context)
        self.folder, self.matches, self.context = folder, matches, context
        self._notes: list[str] = []

    def shown(self, name: str) -> str:
        return shown(self.folder / name, self.context.workspace)

    def may_read(self, name: str) -> bool:
        return self.context.may_read(self.folder / name)

    def choose(self, names: Iterable[str]) -> list[str]:
        """Denied files are counted whatever they hold, so the count gives nothing away."""
        matching = sorted(filter(self.matches, names))
        allowed = list(filter(self.may_read, matching))
        if denied := len(matching) - len(allowed):
            self._notes.append(f"[Skipped {plural(denied, 'file')} that a permission rule hides.]")
        return allowed

    def links(self, names: Iterable[str]) -> list[str]:
        """The symbolic links among and above these files, which neither program follows."""
        folders = {""}
        for name in names:
            while (name := name.rpartition("/")[0]) not in folders:
                folders.add(name)
        found = []
        for folder in folders:
            with suppress(OSError), os.scandir(self.folder / folder) as entries:
                found += [str(Path(folder, each.name)) for each in entries if each.is_symlink()]
        return sorted(found)

    def note(self, what: str, names: Collection[str]) -> None:
        if names:
            self._notes.append(f"[{what}: {some_of([*map(self.shown, sorted(names))])}.]")

    def note_links(self, links: Iterable[str], searched: Collection[str]) -> None:
        """Those whose targets were covered anyway are not worth a word."""
        targets = {name: Path(os.path.realpath(self.folder / name)) for name in links}
        missed = [
            name
            for name, target in targets.items()
            if (target.is_dir() and not target.is_relative_to(self.folder))
            or (
                target.is_file()
                and self.matches(name)
                and not {name, shown(target, self.folder)}.intersection(searched)
            )
        ]
        self.note("Links not followed", list(filter(self.may_read, missed)))

    async def note_ignored(self, search: Awaitable[Iterable[str]]) -> None:
        try:
            names = await asyncio.wait_for(search, _IGNORED_SECONDS)
        except TimeoutError:
            self._notes.append("[Ignored files were not searched.]")
            return
        matching = filter(self.may_read, filter(self.matches, names))
        self.note("Ignored files that match", await asyncio.to_thread(lambda: list(matching)))

    def report(self, lines: list[str], left_out: int) -> str:
        notes = [f"[{left_out:,} more. Narrow the search.]"] * (left_out > 0) + self._notes
        if count := len(self.finder.unreadable):
            notes.append(f"[Skipped {plural(count, 'path')} that could not be opened.]")
        if self.finder.was_cut:
            notes.append("[The search stopped early, as it found too much. Narrow it.]")
        return "\n".join(lines + notes)


async def _glob(scope: _Scope) -> str:
    finder = scope.finder
    files = set.union(*await asyncio.gather(finder.files(), finder.tracked_but_ignored()))
    links = await asyncio.to_thread(scope.links, files)
    names = await asyncio.to_thread(scope.choose, {*files, *links})
    scope.note_links(links, set(names))
    if not names:
        await scope.note_ignored(finder.files(ignored_too=True))
    lines = [scope.shown(name) for name in names[:_MOST_RESULTS]]
    return scope.report(lines or ["No files match."], len(names) - len(lines))


async def _grep(wanted: _GrepArguments, scope: _Scope, only: str | None) -> str:
    finder, pattern, multiline = scope.finder, wanted.pattern, wanted.multiline
    counts = await _counts(wanted, scope, only)
    if not counts and not only:
        await scope.note_ignored(
            finder.counts(pattern, ["."], multiline=multiline, ignored_too=True)
        )
    if wanted.files:
        lines = [scope.shown(name) for name in list(counts)[:_MOST_RESULTS]]
        return scope.report(lines or ["No matches."], len(counts) - len(lines))
    names, binary = await asyncio.to_thread(_first_text_files, counts, scope.folder)
    scope.note("Binary or UTF-16 files that match", binary)
    total = sum(count for name, count in counts.items() if name not in binary)
    if not names:
        return scope.report(["No matches in text files." if binary else "No matches."], 0)
    found = await finder.lines(
        pattern, names, multiline=multiline, around=wanted.context, most=_MOST_RESULTS
    )
    kept = list(_within_limits(sorted(found, key=lambda line: line[:2])))
    lines = await asyncio.to_thread(list, _formatted(kept, scope, gaps=wanted.context > 0))
    # With multiline, the count is of matches, each of which may take several lines.
    left_out = max(total, _matching(found)) - _matching(kept)
    return scope.report(lines, left_out)


async def _counts(wanted: _GrepArguments, scope: _Scope, only: str | None) -> dict[str, int]:
    """For each file in the scope that matches, in order of name."""
    finder, pattern, multiline = scope.finder, wanted.pattern, wanted.multiline
    if only:
        files, named, counts = {only}, {only}, {}
    else:
        counts = await finder.counts(pattern, ["."], multiline=multiline)
        files, named = await asyncio.gather(finder.files(), finder.tracked_but_ignored())
    names = await asyncio.to_thread(scope.choose, files | named)
    if not only:
        scope.note_links(await asyncio.to_thread(scope.links, files), set(names))
    scope.note("UTF-16 files not searched", await asyncio.to_thread(finder.undecodable, names))
    extra = sorted(named.intersection(names))
    for start in range(0, len(extra), _MOST_LINES):
        some = extra[start : start + _MOST_LINES]
        counts |= await finder.counts(pattern, some, multiline=multiline, ignored_too=True)
    return {name: counts[name] for name in names if name in counts}


def _first_text_files(counts: dict[str, int], folder: Path) -> tuple[list[str], set[str]]:
    """Enough files to fill a result, and the binary ones that came up on the way."""
    names, binary, total = [], set(), 0
    for name, count in counts.items():
        if total >= _MOST_RESULTS:
            break
        with suppress(OSError), (folder / name).open("rb") as file:
            if is_binary(file.read(_SAMPLE_BYTES)):
                binary.add(name)
            else:
                names.append(name)
                total += count
    return names, binary


def _matching(lines: Iterable[Line]) -> int:
    return sum(line.column is not None for line in lines)


def _within_limits(lines: list[Line]) -> Iterator[Line]:
    matches = 0
    for line in lines[:_MOST_LINES]:
        matches += line.column is not None
        if matches > _MOST_RESULTS:
            return
        yield line


def _formatted(lines: list[Line], scope: _Scope, *, gaps: bool) -> Iterator[str]:
    # Keys are masked before lines are cut, since part of a key would not be recognised.
    redact = scope.context.redact
    previous = None
    for line in lines:
        if gaps and previous and (previous.name, previous.number + 1) != line[:2]:
            yield "--"
        previous = line
        text = line.text.decode(errors="replace").rstrip("\r")
        if len(text) > _LONGEST_MATCH:
            before = line.text[: (line.column or 1) - 1].decode(errors="replace")
            text = _around(redact(text), len(redact(before)))
        mark = "-" if line.column is None else ":"
        yield f"{scope.shown(line.name)}{mark}{line.number}{mark}{text}"


def _around(text: str, position: int) -> str:
    start = max(min(position - _BEFORE_MATCH, len(text) - _LONGEST_MATCH), 0)
    rest = len(text) - start - _LONGEST_MATCH
    earlier = f"[{start:,} earlier characters]" if start else ""
    later = f"[{rest:,} more characters]" if rest > 0 else ""
    return f"{earlier}{text[start : start + _LONGEST_MATCH]}{later}"
