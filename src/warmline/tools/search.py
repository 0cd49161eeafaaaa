"""The `glob` and `grep` tools. Both skip what git ignores, and sort, so results repeat."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from warmline.config.places import repository_root
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome, tool_spec
from warmline.tools.paths import readable_path, shown
from warmline.wire.messages import Json

_MOST_RESULTS = 200
_LONGEST_MATCH = 300
_MOST_OUTPUT_BYTES = 32_000_000
# After the line number, ripgrep puts a colon and git a NUL.
_MATCH = re.compile(rb"(?m)^([^\0\n]+)\0(\d+)[:\0](.*)")
_RIPGREP = ("rg", "--no-config", "--hidden", "--glob=!.git", "--null", "--no-messages")
_GIT = ("git", "--literal-pathspecs", "-c", "grep.fullName=false", "-c", "grep.column=false")
_GIT_GREP = (*_GIT, "grep", "--no-index", "--exclude-standard", "--null", "--no-color")


class _GlobArguments(Struct, forbid_unknown_fields=True):
    pattern: str


class _GrepArguments(Struct, forbid_unknown_fields=True):
    pattern: str
    path: str = "."
    glob: str | None = None


class Glob:
    spec = tool_spec(
        "glob",
        "List the files that match a pattern, such as src/**/*.{ts,tsx}. A pattern without a slash "
        "matches names in any folder. Ignored files are left out.",
        required=1,
        pattern="string",
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        pattern = parse_arguments(arguments, _GlobArguments).pattern
        start, rest = _split_pattern(pattern)
        folder = readable_path(start, context)

        async def run() -> ToolOutcome:
            matches = glob_matcher(rest)
            names = await _files(folder, context) if folder.is_dir() else []
            paths = [folder / name for name in sorted(set(names)) if matches(name)]
            kept = (path for path in paths if context.may_read(path) and os.path.lexists(path))
            return _listing([shown(path, context.workspace) for path in kept], "No files match.")

        return Action("glob", "read", pattern, run, paths=(folder,))


class Grep:
    spec = tool_spec(
        "grep",
        "Search file contents with a regular expression; (?i) ignores case. Gives path:line:text. "
        "path limits it to a file or folder, and glob to matching names, such as *.py.",
        required=1,
        pattern="string",
        path="string",
        glob="string",
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _GrepArguments)
        target = readable_path(wanted.path, context)
        if not (target.is_dir() or target.is_file()):
            raise ToolError(f"{wanted.path} is no file or folder. Find the path with glob.")

        async def run() -> ToolOutcome:
            matches = glob_matcher(wanted.glob or "*")
            folder = target if target.is_dir() else target.parent
            lines = [
                f"{shown(path, context.workspace)}:{number}:{text}"
                for path, number, text in sorted(await _matches(wanted.pattern, target, context))
                if context.may_read(path)
                and (matches(shown(path, folder)) or matches(shown(path, context.workspace)))
            ]
            return _listing(lines, "No matches.")

        return Action("grep", "read", wanted.pattern, run, paths=(target,))


def _listing(lines: list[str], if_empty: str) -> ToolOutcome:
    more = len(lines) - _MOST_RESULTS
    notice = [f"[{more:,} more. Narrow the search.]"] if more > 0 else []
    return ToolOutcome("\n".join(lines[:_MOST_RESULTS] + notice) or if_empty)


def _split_pattern(pattern: str) -> tuple[str, str]:
    """The folder that a pattern names outright, and the pattern within it."""
    *folders, _ = parts = pattern.split("/")
    plain = next((i for i, name in enumerate(folders) if set(name) & set("*?[{")), len(folders))
    if not plain:
        return ".", pattern
    return "/".join(parts[:plain]) + "/", "/" + "/".join(parts[plain:])


def glob_matcher(pattern: str) -> Callable[[str], bool]:
    """As in .gitignore: a pattern with a slash is anchored, and one without matches any name."""
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.NEGATE | glob.NEGATEALL
    if "/" not in pattern:
        flags |= glob.MATCHBASE
    try:
        return glob.compile(pattern.removeprefix("/") or "*", flags=flags).match
    except Exception as error:  # wcmatch has no public type for a pattern that expands too far.
        raise ToolError(f"The glob cannot be used: {error}") from error


def _ripgrep(folder: Path, context: ToolContext) -> list[str] | None:
    if not shutil.which("rg", path=context.environ.get("PATH")):
        return None
    # Only outside a repository: inside one, the flag would bring in ignore files from above it.
    in_repository = (repository_root(folder) / ".git").exists()
    return [*_RIPGREP] if in_repository else [*_RIPGREP, "--no-require-git"]


async def _files(folder: Path, context: ToolContext) -> list[str]:
    if ripgrep := _ripgrep(folder, context):
        command = [*ripgrep, "--files"]
    else:
        # Files that lack an impossible match: unlike ls-files, this works outside a repository.
        command = [*_GIT_GREP, "--files-without-match", "--text", "-E", "-e", "a^"]
    output = await _output_of(command, folder, context)
    return [os.fsdecode(name) for name in output.split(b"\0") if name]


async def _matches(pattern: str, target: Path, context: ToolContext) -> list[tuple[Path, int, str]]:
    folder, name = (target, ".") if target.is_dir() else (target.parent, target.name)
    if "\0" in pattern:
        raise ToolError("A pattern cannot hold a NUL character.")
    if ripgrep := _ripgrep(folder, context):
        command = [*ripgrep, "--crlf", "--line-number", "--with-filename", "--no-heading"]
        output = await _output_of([*command, "-e", pattern, "--", f"./{name}"], folder, context)
    else:
        output = await _git_grep(pattern, folder, name, context)
    found = []
    for file, number, line in _MATCH.findall(output):
        text = line.decode(errors="replace").rstrip("\r")
        found.append((folder / os.fsdecode(file), int(number), text[:_LONGEST_MATCH]))
    return found


async def _git_grep(pattern: str, folder: Path, name: str, context: ToolContext) -> bytes:
    command = [*_GIT_GREP, "--line-number", "-I"]
    if name != ".":
        command.append("--no-exclude-standard")
    try:
        perl = ["-P", "-e", f"(*ANYCRLF){pattern}"]
        return await _output_of([*command, *perl, "--", name], folder, context)
    except ToolError as error:
        # Some builds of git, Apple's among them, have no Perl expressions.
        if "USE_LIBPCRE" not in str(error):
            raise
    return await _output_of([*command, "-E", "-e", pattern, "--", name], folder, context)


async def _output_of(command: list[str], folder: Path, context: ToolContext) -> bytes:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=folder,
        env=context.environ,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=pipe,
        stderr=pipe,
    )
    assert process.stdout
    try:
        await process.stdout.readexactly(_MOST_OUTPUT_BYTES)
        raise ToolError("There are far too many results. Narrow the search.")
    except asyncio.IncompleteReadError as ended:
        _, complaint = await process.communicate()
        if process.returncode not in (0, 1) and complaint and not ended.partial:
            raise ToolError(f"The search failed: {complaint.decode(errors='replace')}") from None
        return ended.partial
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
