"""Runs git for Warmline's own purposes, outside the sandbox."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

from warmline.errors import WarmlineError
from warmline.text import one_line


async def git(
    folder: Path, environ: Mapping[str, str], *arguments: str, given: bytes = b"", worst: int = 0
) -> str:
    """`worst` is the highest exit code that is no failure."""
    return os.fsdecode(await git_bytes(folder, environ, *arguments, given=given, worst=worst))


async def git_bytes(
    folder: Path, environ: Mapping[str, str], *arguments: str, given: bytes = b"", worst: int = 0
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
    output, complaint = await process.communicate(given)
    if process.returncode not in range(worst + 1):
        reason = one_line((complaint or output).decode(errors="replace"), 200)
        raise WarmlineError(f"git {arguments[0]} failed: {reason}")
    return output
