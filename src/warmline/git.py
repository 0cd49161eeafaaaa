"""Runs git for Warmline's own purposes, outside the sandbox."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

from warmline.errors import WarmlineError
from warmline.text import one_line

_LINK_MODE = "160000"


async def git(
    folder: Path,
    environ: Mapping[str, str],
    *arguments: str,
    stdin: bytes = b"",
    ok_codes: tuple[int, ...] = (0,),
) -> str:
    return os.fsdecode(await git_bytes(folder, environ, *arguments, stdin=stdin, ok_codes=ok_codes))


async def linked_repositories(folder: Path, environ: Mapping[str, str]) -> set[str]:
    """Those in the index. `git add` enters each, and runs what the model wrote in its settings."""
    entries = (await git(folder, environ, "ls-files", "--stage", "-z")).split("\0")
    links = {entry.partition("\t")[2] for entry in entries if entry.startswith(_LINK_MODE)}
    return {path for path in links if (folder / path / ".git").exists()}


async def git_bytes(
    folder: Path,
    environ: Mapping[str, str],
    *arguments: str,
    stdin: bytes = b"",
    ok_codes: tuple[int, ...] = (0,),
) -> bytes:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            "git",
            "--literal-pathspecs",
            *arguments,
            cwd=folder,
            env=environ,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
        )
    except FileNotFoundError as error:
        raise WarmlineError("git is not installed.") from error
    output, complaint = await process.communicate(stdin)
    if process.returncode not in ok_codes:
        reason = one_line((complaint or output).decode(errors="replace"), 200)
        raise WarmlineError(f"git {arguments[0]} failed: {reason}")
    return output
