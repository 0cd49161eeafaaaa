"""Runs git for Warmline's own purposes, in one safe environment.

This git runs outside the sandbox, on files that a sandboxed command may have written. So it starts
no program that a repository's settings name, and it never uses the network.
"""

import asyncio
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from warmline.errors import WarmlineError
from warmline.patterns import lazy_pattern
from warmline.text import one_line
from warmline.untrusted import find_program, trusted_path

_LINK_MODE = "160000"
_SECONDS = 60
# Set inside a hook or an alias, these would point git at another checkout.
_LOCATIONS = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_DIR",
        "GIT_INDEX_FILE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_WORK_TREE",
    }
)
_VARIABLES = {
    # A partial clone fetches what it lacks, through whatever program its remote names.
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_LFS_SKIP_SMUDGE": "1",
    "GIT_OPTIONAL_LOCKS": "0",
}
_SETTINGS = {
    "core.alternateRefsCommand": "true",
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.splitIndex": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
# The settings that name a program. Most have a key of their own choosing, so they are looked up.
_PROGRAM_KEYS = (
    r"^(filter\..*\.(clean|smudge|process)|diff\.(external|.*\.(command|textconv))"
    r"|gpg\.(.*\.)?(program|defaultkeycommand)|hook\..*\.command|core\.fsmonitor"
    r"|lfs\.(extension\..*\.(clean|smudge)|customtransfer\..*\.path))$"
)
_LIST_PROGRAMS = ("config", "--null", "--show-scope", "--get-regexp", _PROGRAM_KEYS)
_LFS_FILTER = lazy_pattern(r"git-lfs (clean|smudge|filter-process)( --skip)?( -- %f)?")
_USUAL_SIGNERS = {"gpg.ssh.program": "ssh-keygen", "gpg.x509.program": "gpgsm"}
# These start none of those programs, which saves the call that looks for them.
_PLAIN_COMMANDS = frozenset(
    {"cat-file", "check-ignore", "config", "for-each-ref", "init", "ls-tree", "rev-parse", "var"}
)
# By default these start another git in each submodule, under that submodule's settings.
_ENTER_SUBMODULES = frozenset({"diff", "diff-files", "diff-index", "status"})


class Invocation(NamedTuple):
    command: list[str]
    environ: dict[str, str]


class ConfiguredProgram(NamedTuple):
    key: str
    command: str
    is_users: bool
    """Set outside the repository, where no sandboxed command can write."""


async def git(
    folder: Path,
    environ: Mapping[str, str],
    *arguments: str,
    stdin: bytes = b"",
    ok_codes: tuple[int, ...] = (0,),
    confine: Callable[[list[str]], list[str]] = list,
) -> str:
    output = await git_bytes(
        folder, environ, *arguments, stdin=stdin, ok_codes=ok_codes, confine=confine
    )
    return os.fsdecode(output)


async def git_bytes(
    folder: Path,
    environ: Mapping[str, str],
    *arguments: str,
    stdin: bytes = b"",
    ok_codes: tuple[int, ...] = (0,),
    confine: Callable[[list[str]], list[str]] = list,
) -> bytes:
    """What git printed. `confine` turns the command into one that runs it in a sandbox."""
    listed = b""
    if arguments[0] not in _PLAIN_COMMANDS:
        listed = await git_bytes(folder, environ, *_LIST_PROGRAMS, ok_codes=(0, 1))
    command, safe = _invocation(folder, environ, arguments, _parse_programs(listed))
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *confine(command), cwd=folder, env=safe, stdin=pipe, stdout=pipe, stderr=pipe
    )
    try:
        output, complaint = await process.communicate(stdin)
    finally:
        if process.returncode is None:
            # Git removes its lock files on this signal.
            with suppress(ProcessLookupError):
                process.terminate()
            await process.communicate()
    if process.returncode not in ok_codes:
        raise _failure(arguments, complaint or output)
    return output


def git_sync(
    folder: Path,
    environ: Mapping[str, str],
    *arguments: str,
    stdin: bytes = b"",
    ok_codes: tuple[int, ...] = (0,),
    seconds: float = _SECONDS,
) -> bytes:
    """As `git_bytes`, for code that has no event loop."""
    command, safe = git_invocation(folder, environ, *arguments)
    try:
        ended = subprocess.run(
            command,
            cwd=folder,
            env=safe,
            input=stdin,
            capture_output=True,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise WarmlineError(f"git {arguments[0]} took over {seconds:g}s.") from error
    if ended.returncode not in ok_codes:
        raise _failure(arguments, ended.stderr or ended.stdout)
    return ended.stdout


def git_invocation(folder: Path, environ: Mapping[str, str], *arguments: str) -> Invocation:
    """The safe command and environment, for a caller that starts git itself in `folder`."""
    programs = [] if arguments[0] in _PLAIN_COMMANDS else configured_programs(folder, environ)
    return _invocation(folder, environ, arguments, programs)


def configured_programs(
    folder: Path, environ: Mapping[str, str], seconds: float = _SECONDS
) -> list[ConfiguredProgram]:
    """The programs that an ordinary git may start in a folder, apart from hooks and Git LFS."""
    return _parse_programs(
        git_sync(folder, environ, *_LIST_PROGRAMS, ok_codes=(0, 1), seconds=seconds)
    )


async def linked_repositories(folder: Path, environ: Mapping[str, str]) -> set[str]:
    """The inner repositories in the index. `git add` enters each, and obeys its settings."""
    entries = (await git(folder, environ, "ls-files", "--stage", "-z")).split("\0")
    links = {entry.partition("\t")[2] for entry in entries if entry.startswith(_LINK_MODE)}
    return {path for path in links if (folder / path / ".git").exists()}


def without_location(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment without the variables that choose a repository."""
    return {name: value for name, value in environ.items() if name not in _LOCATIONS}


def pinned_to(worktree: Path, git_folders: Sequence[Path] = ()) -> dict[str, str]:
    """Variables that keep git from following a planted `commondir` or `core.worktree`."""
    folders = git_folders or [worktree / ".git"]
    return {
        "GIT_DIR": str(folders[0]),
        "GIT_COMMON_DIR": str(folders[-1]),
        "GIT_WORK_TREE": str(worktree),
    }


def with_settings(environ: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """The environment with git settings that outrank those of every file."""
    given = int(environ.get("GIT_CONFIG_COUNT") or 0)
    added = {"GIT_CONFIG_COUNT": str(given + len(settings))}
    for number, (key, value) in enumerate(settings.items(), start=given):
        added |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return {**environ, **added}


def _invocation(
    folder: Path,
    environ: Mapping[str, str],
    arguments: Sequence[str],
    programs: Sequence[ConfiguredProgram],
) -> Invocation:
    program = find_program("git", environ, folder)
    if program is None:
        raise WarmlineError("git is not installed.")
    name, *rest = arguments
    if name in _ENTER_SUBMODULES:
        rest.insert(0, "--ignore-submodules=dirty")
    # check-ignore refuses the option.
    literal = [] if name == "check-ignore" else ["--literal-pathspecs"]
    safe = {**environ, **_VARIABLES, "PATH": trusted_path(environ, folder)}
    # This one makes `git config` read another file than the other commands do.
    safe.pop("GIT_CONFIG", None)
    # Listing the programs must not list our own settings among them.
    settings = {} if name == "config" else _disarmed(programs) | _SETTINGS
    return Invocation([program, *literal, name, *rest], with_settings(safe, settings))


def _parse_programs(listed: bytes) -> list[ConfiguredProgram]:
    fields = os.fsdecode(listed).split("\0")
    programs = []
    for scope, setting in zip(fields[::2], fields[1::2], strict=False):
        key, _, command = setting.partition("\n")
        if command not in ("", "false") and not _LFS_FILTER.fullmatch(command):
            programs.append(ConfiguredProgram(key, command, scope not in ("local", "worktree")))
    return programs


def _disarmed(programs: Sequence[ConfiguredProgram]) -> dict[str, str]:
    """Settings that turn each program off. Only the user's own signing program stays.

    Even the user's filters go: they run in the work tree, where `python -m` finds planted code.
    """
    settings = {}
    for key, _, _ in programs:
        section = key.rpartition(".")[0]
        if key.startswith("gpg."):
            settings[key] = _USUAL_SIGNERS.get(key, "gpg" if key.endswith("program") else "false")
        elif key.startswith("hook."):
            settings[f"{section}.enabled"] = "false"
        elif key.startswith("filter."):
            settings |= {key: "", f"{section}.required": "false"}
        else:
            settings[key] = "cat" if key.endswith(".textconv") else "false"
    for key, command, is_users in programs:
        if is_users and key.startswith("gpg."):
            # Last, since gpg.program and gpg.openpgp.program are one setting.
            del settings[key]
            settings[key] = command
    return settings


def _failure(arguments: Sequence[str], said: bytes) -> WarmlineError:
    reason = one_line(said.decode(errors="replace"), 200)
    return WarmlineError(f"git {arguments[0]} failed: {reason}")
