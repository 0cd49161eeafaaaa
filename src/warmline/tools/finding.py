"""Finds files and matching lines, with ripgrep where it is installed and otherwise with git."""

import asyncio
import codecs
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from warmline.config.places import repository_root
from warmline.errors import WarmlineError
from warmline.git import git, git_invocation, without_location
from warmline.patterns import lazy_pattern
from warmline.tools.base import ToolContext, ToolError
from warmline.untrusted import find_program

_MOST_OUTPUT_BYTES = 64_000_000
_RIPGREP = ("--no-config", "--hidden", "--glob=!.git", "--null")
_GIT_GREP = ("grep", "--no-index", "--null", "--no-color", "--no-full-name", "--no-textconv")
_COUNT = lazy_pattern(rb"([^\0]+)\0(\d+)\r?\n")
# Only a matching line has a column. Where ripgrep puts `:` or `-`, git puts a NUL.
_LINE = lazy_pattern(rb"(?:--\r?\n)?([^\0]+)\0(\d+)(?:[:\0](\d+)[:\0]|[-\0])([^\n]*)\n")
_CLASS_OR_ESCAPE = lazy_pattern(r"\[\^?\]?(?:\\.|[^\]\\])*\]|\\.")


class Line(NamedTuple):
    name: str
    number: int
    column: int | None
    """The byte at which the match starts, from 1. None for a line of context."""
    text: bytes


class Finder:
    """Searches one folder. Names are relative to it."""

    def __init__(self, folder: Path, context: ToolContext) -> None:
        self.folder = folder
        self.was_cut = False
        self.unreadable: set[str] = set()
        self._environ = without_location(context.environ)
        self._ripgrep = find_program("rg", context.environ, context.workspace)
        self._in_repository = (repository_root(folder) / ".git").exists()

    async def files(self, *, ignored_too: bool = False) -> set[str]:
        # Git lists files that lack an impossible match: ls-files needs a repository.
        options = ["--files"] if self._ripgrep else ["-L", "--text", "-E", "-e", "a^"]
        output = await self._run(options, ["."], ignored_too=ignored_too)
        return {_name(name) for name in output.split(b"\0")[:-1]}

    async def tracked_but_ignored(self) -> set[str]:
        """Files that were added with `git add --force`, which both programs pass over."""
        options = ("--cached", "--ignored", "--exclude-standard", "-z")
        with suppress(WarmlineError):
            if self._in_repository:
                names = (await git(self.folder, self._environ, "ls-files", *options)).split("\0")
                real = Path(os.path.realpath(self.folder))
                paths = {name: real / name for name in names}
                return {n for n, p in paths.items() if p.is_file() and p.resolve() == p}
        return set()

    def undecodable(self, names: Sequence[str]) -> list[str]:
        """The UTF-16 files among these, if git searches: only ripgrep decodes them."""
        found = []
        for name in () if self._ripgrep else names:
            with suppress(OSError), (self.folder / name).open("rb", buffering=0) as file:
                if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                    found.append(name)
        return found

    async def counts(
        self, pattern: str, names: Sequence[str], *, multiline: bool, ignored_too: bool = False
    ) -> dict[str, int]:
        """How many lines match in each file, binary ones included."""
        options = ["--count"]
        output = await self._search(pattern, options, names, multiline, ignored_too)
        return {_name(name): int(count) for name, count in _COUNT.findall(output)}

    async def lines(
        self, pattern: str, names: Sequence[str], *, multiline: bool, around: int, most: int
    ) -> list[Line]:
        options = ["--line-number", "--column", f"--context={around}"]
        options += [f"--max-count={most}", "--no-heading"] if self._ripgrep else ["--no-heading"]
        output = await self._search(pattern, options, names, multiline, ignored_too=True)
        found, position = [], 0
        while match := _LINE.match(output, position):
            name, number, column, text = match.groups()
            found.append(Line(_name(name), int(number), int(column) if column else None, text))
            position = match.end()
        return found

    async def _search(
        self,
        pattern: str,
        options: list[str],
        names: Sequence[str],
        multiline: bool,
        ignored_too: bool,
    ) -> bytes:
        options = [*options, "--text"]
        if self._ripgrep:
            if multiline:
                options += ["--multiline", "--multiline-dotall"]
                pattern = _CLASS_OR_ESCAPE.sub(_with_any_line_end, pattern)
            options += ["--crlf", "--with-filename", "-e", pattern]
            return await self._run_ripgrep(options, names, ignored_too=ignored_too)
        if multiline or r"\n" in _CLASS_OR_ESCAPE.findall(pattern):
            raise ToolError(
                "Nothing was searched: a match across lines needs ripgrep (rg), which is not "
                "installed. Search for one of the lines without multiline, and pass context."
            )
        try:
            perl = [*options, "-P", "-e", f"(*ANYCRLF){pattern}"]
            return await self._run(perl, names, ignored_too=ignored_too)
        except ToolError as error:
            # Some builds of git, Apple's among them, have no Perl expressions.
            if "USE_LIBPCRE" not in str(error):
                raise
        return await self._run([*options, "-E", "-e", pattern], names, ignored_too=ignored_too)

    async def _run_ripgrep(
        self, options: list[str], names: Sequence[str], *, ignored_too: bool
    ) -> bytes:
        """Ripgrep's errors advise flags, which the model cannot pass."""
        try:
            return await self._run(options, names, ignored_too=ignored_too)
        except ToolError as error:
            if "--multiline" in str(error):
                raise ToolError("A pattern with a line break needs multiline: true.") from error
            if "--pcre2" not in str(error):
                raise
        return await self._run(["--pcre2", *options], names, ignored_too=ignored_too)

    async def _run(self, options: list[str], names: Sequence[str], *, ignored_too: bool) -> bytes:
        arguments = [*options, "--", *(f"./{name}" if name != "." else name for name in names)]
        if self._ripgrep:
            # Inside a repository, --no-require-git would bring in ignore files from above it.
            rules = ["--no-ignore"] * ignored_too + ["--no-require-git"] * (not self._in_repository)
            command, environ = [self._ripgrep, *_RIPGREP, *rules, *arguments], self._environ
        else:
            arguments.insert(0, "--no-exclude-standard" if ignored_too else "--exclude-standard")
            command, environ = await asyncio.to_thread(
                git_invocation, self.folder, self._environ, *_GIT_GREP, *arguments
            )
        output, complaint, code = await _output_of(command, self.folder, environ)
        self.was_cut |= code is None
        lines = complaint.decode(errors="replace").splitlines()
        refusals = [line for line in lines if "Permission denied" in line]
        self.unreadable.update(refusals if not ignored_too or names != ["."] else ())
        if code not in (None, 0, 1) and len(refusals) < len(lines) and not output:
            raise ToolError("The search failed: " + "\n".join(lines[:10]))
        return output


def _name(printed: bytes) -> str:
    return os.fsdecode(printed).removeprefix("./")


def _with_any_line_end(token: re.Match[str]) -> str:
    return r"(?:\r?\n)" if token[0] == r"\n" else token[0]


async def _output_of(
    command: list[str], folder: Path, environ: dict[str, str]
) -> tuple[bytes, bytes, int | None]:
    """What a program printed, its errors, and its exit code: None if it printed too much."""
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        *command, cwd=folder, env=environ, stdin=nothing, stdout=pipe, stderr=pipe
    )
    assert process.stdout and process.stderr
    # Read at the same time, or a program with many complaints would block on the full pipe.
    complaint = asyncio.create_task(process.stderr.read())
    try:
        return await process.stdout.readexactly(_MOST_OUTPUT_BYTES), b"", None
    except asyncio.IncompleteReadError as ended:
        return ended.partial, await complaint, await process.wait()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await asyncio.gather(process.stdout.read(), process.wait())
        complaint.cancel()
