"""Decides which commands of a line only look, and so run without a question.

Such a command must see no more than `read` would show: nothing outside the workspace and the added
folders, and nothing that a read rule restricts.
"""

import glob
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from warmline.config.places import repository_root, verified_git_folders
from warmline.errors import WarmlineError
from warmline.git import configured_programs, git_sync
from warmline.patterns import lazy_pattern
from warmline.tools.base import CommandAnalysis, ToolContext
from warmline.tools.looking_programs import PROGRAMS, Reads, what_it_reads
from warmline.tools.paths import is_within_reach
from warmline.tools.shell_syntax import Command, UnclearCommandError, Word, parse_line
from warmline.untrusted import find_program

# Past these limits a question is quicker than finding out.
_MOST_COMMANDS = 20
_MOST_MATCHES = 5_000
_MOST_WILDCARD_LEVELS = 4
_SECONDS = 3
_BUILT_INS = ("echo", "false", "pwd", "true")
# Each makes bash or a program do more than the command says.
_SURPRISING_VARIABLES = ("BASHOPTS", "CDPATH", "GIT_DIR", "GIT_WORK_TREE", "GLOBIGNORE")
_PATH_LIKE = lazy_pattern(r"[\w./@+~-]{1,1000}")


class _DoesMoreError(Exception):
    """The command may do more than look."""


class _RestrictedError(_DoesMoreError):
    """The command may show what a read rule restricts."""


def analyse_command(line: str, context: ToolContext, *, has_sandbox: bool) -> CommandAnalysis:
    try:
        commands = parse_line(line)
    except UnclearCommandError:
        commands = []
    if len(commands) > _MOST_COMMANDS or any(map(context.environ.get, _SURPRISING_VARIABLES)):
        commands = []
    # A line gets the read-only sandbox only if all of it looks.
    found = _analysed(commands, context, is_contained=has_sandbox)
    if has_sandbox and any(found.looks) and not found.only_looks:
        found = _analysed(commands, context, is_contained=False)
    if found.only_looks or found.meets_read_rule:
        return found
    return CommandAnalysis(found.looks, names_restricted_file(line, context))


def names_restricted_file(line: str, context: ToolContext) -> bool:
    """Whether any word, even one inside a script, is a file that a rule keeps from being read."""
    names = dict.fromkeys(_PATH_LIKE.findall(line)) if context.has_read_rules else ()
    paths = (_resolved(context.workspace, os.path.expanduser(name)) for name in names)  # noqa: PTH111
    return any(os.path.lexists(path) and not context.may_read(path) for path in paths)


def _analysed(
    commands: Sequence[Command], context: ToolContext, is_contained: bool
) -> CommandAnalysis:
    # A `cd` can fail or be skipped, so a command is checked in each folder that it may run in.
    current, visited = {context.workspace}, {context.workspace}
    looks, meets_read_rule, is_lost = [], False, False
    deadline = time.monotonic() + _SECONDS
    for command in commands:
        if command.before not in ("&&", "|", "|&"):
            current = set(visited)
        program = command.words[0].text
        try:
            if is_lost or command.assignments or len(visited) > _MOST_COMMANDS:
                raise _DoesMoreError
            if program == "cd":
                targets = {_cd_target(command, folder, context) for folder in current}
                is_certain = command.before in ("", ";", "\n", "&&", "(") and command.after == "&&"
                in_group = any(each.after == ")" for each in commands)
                current = targets if is_certain and not in_group else current | targets
                visited |= targets
            else:
                for folder in current:
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    _check(command, folder, context, is_contained)
            looks.append(True)
        except (_DoesMoreError, WarmlineError, OSError, subprocess.SubprocessError) as error:
            looks.append(False)
            # A check that could not be finished has not cleared the command.
            meets_read_rule |= context.has_read_rules and type(error) is not _DoesMoreError
            is_lost |= program in ("builtin", "cd", "command", "eval", "popd", "pushd")
    return CommandAnalysis(tuple(looks), meets_read_rule)


def _cd_target(command: Command, folder: Path, context: ToolContext) -> Path:
    if len(command.words) != 2:
        raise _DoesMoreError
    word = command.words[1]
    if word.pattern or word.expands or word.text.startswith("-"):
        raise _DoesMoreError
    target = _allowed_path(folder, word.text, context)
    # Through a link, bash and the system disagree about where `..` leads.
    if target != Path(os.path.normpath(folder / word.text)):
        raise _DoesMoreError
    return target


def _check(command: Command, folder: Path, context: ToolContext, is_contained: bool) -> None:
    """Raises unless the command only looks."""
    program = command.words[0].text
    if program not in PROGRAMS:
        raise _DoesMoreError
    arguments = [each for word in command.words[1:] for each in _expanded(word, folder, context)]
    reads = what_it_reads(program, arguments)
    if reads is None or not _is_genuine(program, folder, context):
        raise _DoesMoreError
    if reads.git_folder is not None:
        folder = _allowed_path(folder, reads.git_folder, context)
    paths = [_allowed_path(folder, name, context) for name in reads.paths]
    for name in reads.late_values:
        _allowed_path(folder, name, context)
    if reads.git_folder is not None:
        _check_git(reads, folder, paths, context, is_contained)
    elif program == "diff" and any(path.is_dir() for path in paths):
        # It would follow the links in them.
        raise _DoesMoreError
    elif reads.search and context.has_read_rules:
        reads_pipe = reads.search == "rg" and command.before in ("|", "|&") and not paths
        if not reads_pipe:
            _require_readable(_searched(reads, folder, paths or [folder], context), context)


def _is_genuine(program: str, folder: Path, context: ToolContext) -> bool:
    """Whether bash will find the program that Warmline would, and not one in `.venv/bin`."""
    entries = context.environ.get("PATH", os.defpath).split(os.pathsep)
    path = os.pathsep.join(str(folder / os.path.expanduser(entry)) for entry in entries)  # noqa: PTH111
    found = shutil.which(program, path=path)
    genuine = find_program(program, context.environ, context.workspace)
    return program in _BUILT_INS or (found and Path(found)) == (genuine and Path(genuine))


def _expanded(word: Word, folder: Path, context: ToolContext) -> list[str]:
    if word.expands and word.source != "$?":
        raise _DoesMoreError
    if word.pattern is None or word.source == "$?":
        return [word.text]
    levels = [level for level in word.pattern.split("/") if "*" in level or "?" in level]
    # What `?` matches depends on the locale, and before bash 5.2 `.*` matches `..` too.
    if len(levels) > _MOST_WILDCARD_LEVELS or any(re.match(r".*\?|\.+\*", each) for each in levels):
        raise _DoesMoreError
    _allowed_path(folder, re.split(r"[^/]*[*?]", word.text)[0], context)
    matches = list(islice(glob.iglob(word.pattern, root_dir=folder), _MOST_MATCHES))  # noqa: PTH207
    if len(matches) == _MOST_MATCHES or any(name.startswith("-") for name in matches):
        raise _DoesMoreError
    for name in matches:
        _allowed_path(folder, name, context)
    return matches or [word.text]


def _resolved(folder: Path, name: str) -> Path:
    return Path(os.path.realpath(folder / name))


def _allowed_path(folder: Path, name: str, context: ToolContext) -> Path:
    path = _resolved(folder, name)
    _require_readable([path], context)
    # To read a pipe or a device is to change it.
    is_special = os.path.exists(path) and not (path.is_file() or path.is_dir())  # noqa: PTH110
    if is_special or not is_within_reach(path, context):
        raise _DoesMoreError
    return path


def _require_readable(paths: Iterable[Path], context: ToolContext) -> None:
    deadline = time.monotonic() + _SECONDS
    for path in paths:
        if time.monotonic() > deadline or not context.may_read(path):
            raise _RestrictedError


def _searched(
    reads: Reads, folder: Path, paths: Sequence[Path], context: ToolContext
) -> Iterator[Path]:
    if reads.search == "rg" and (ripgrep := find_program("rg", context.environ, context.workspace)):
        # Only ripgrep knows what its ignore files leave in.
        listing = subprocess.run(
            [ripgrep, "--no-config", "--files", "--null", *reads.filters, "--", *reads.paths],
            cwd=folder,
            env=context.environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        )
        yield from (_resolved(folder, name) for name in _names(listing.stdout))
        return
    for path in paths:
        for parent, _, names in os.walk(path):
            yield from (Path(parent, name) for name in names)


def _check_git(
    reads: Reads, folder: Path, paths: Sequence[Path], context: ToolContext, is_contained: bool
) -> None:
    root = repository_root(folder)
    own = [each.resolve() for each in verified_git_folders(root)]
    # Git takes any folder with a HEAD for a repository, and a clone can bring one with settings.
    below_root = [up for up in (folder, *folder.parents) if root in up.parents]
    if (
        not own
        or not set(own) <= set(context.git_folders)
        or (own[0] == own[-1] and os.path.lexists(own[0] / "commondir"))
        or any((up / "HEAD").exists() for up in below_root)
        # With a path outside the repository, `git diff` compares plain folders.
        or not all(path.is_relative_to(root) for path in paths)
        or (reads.search and not is_within_reach(root, context))
    ):
        raise _DoesMoreError
    if (not is_contained or context.has_read_rules) and _may_run_programs(
        root, context, is_contained
    ):
        raise _DoesMoreError
    if reads.search and context.has_read_rules:
        _require_readable((root / name for name in _tracked(reads, root, context)), context)


def _may_run_programs(root: Path, context: ToolContext, is_contained: bool) -> bool:
    """Inside the sandbox only the repository's own count: they could print a restricted file."""
    for key, command, is_users in configured_programs(root, context.environ, _SECONDS):
        is_trusted = is_users and (is_contained or key.startswith("gpg."))
        if not is_trusted and (key, command) != ("core.fsmonitor", "true"):
            return True
    if is_contained:
        return False
    keys = r"^(core\.hookspath|extensions\.partialclone|remote\..*\.promisor)$"
    listed = _git(root, context, "config", "--null", "--type=path", "--get-regexp", keys)
    settings = dict(each.partition("\n")[::2] for each in listed)
    hooks = settings.pop("core.hookspath", None) or verified_git_folders(root)[-1] / "hooks"
    # A partial clone fetches, a refreshed index has a hook, and a submodule has its own settings.
    return bool(
        settings
        or os.path.lexists(root / hooks / "post-index-change")
        or context.environ.get("GIT_EXTERNAL_DIFF")
        or not all(_is_genuine(name, root, context) for name in ("git-lfs", "gpg", "ssh-keygen"))
        or any(
            entry.startswith("160000") and (root / entry.partition("\t")[2] / ".git").exists()
            for entry in _git(root, context, "ls-files", "--stage", "-z")
        )
    )


def _tracked(reads: Reads, root: Path, context: ToolContext) -> set[str]:
    """The names of the files whose content git may show."""
    names = set(_git(root, context, "ls-files", "-z"))
    if reads.search == "git files":
        return names.union(
            _git(root, context, "diff", "--cached", "--name-only", "--no-renames", "-z")
        )
    history = ("--all", "--reflog", "-m", "--format=", "--name-only", "--no-renames", "-z")
    return names.union(name.lstrip("\n") for name in _git(root, context, "log", *history))


def _git(root: Path, context: ToolContext, *arguments: str) -> list[str]:
    return _names(git_sync(root, context.environ, *arguments, ok_codes=(0, 1), seconds=_SECONDS))


def _names(listing: bytes) -> list[str]:
    return [name for name in os.fsdecode(listing).split("\0") if name]
