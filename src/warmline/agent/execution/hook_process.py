"""Runs one hook's command, with JSON on its standard input."""

import asyncio
import os
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from warmline.config.settings import Hook
from warmline.text import decode_text
from warmline.untrusted import find_program
from warmline.wire.messages import Json

# Room for a JSON answer that holds a whole file.
_MOST_BYTES = 1_000_000


class HookRun(Struct, frozen=True):
    code: int | None
    """None if it ran out of time."""
    output: str
    errors: str
    """Standard error, for other agents' hooks. Warmline's own have it in `output`."""


class Verdict(Struct, frozen=True):
    """What a hook's run means."""

    objection: str = ""
    note: str = ""
    """For the model."""
    notice: str = ""
    """For the user."""
    question: str = ""
    """Why a person must approve the call."""
    replacement: Json | None = None
    """The arguments that the call should have had."""


async def run_hook(hook: Hook, facts: Json, folder: Path, environ: Mapping[str, str]) -> HookRun:
    from tempfile import TemporaryFile

    # Hooks written for other agents often rely on bash.
    shell = (hook.event and find_program("bash", environ, folder)) or None
    # Files, not pipes: a hook need not read its input, and its children cannot hold us up.
    with TemporaryFile() as given, TemporaryFile() as output, TemporaryFile() as errors:
        given.write(msgspec.json.encode(facts))
        given.seek(0)
        process = await asyncio.create_subprocess_shell(
            hook.command,
            executable=shell,
            stdin=given,
            stdout=output,
            stderr=errors if hook.event else output,
            cwd=folder,
            env=environ,
            start_new_session=True,
        )
        try:
            code = await asyncio.wait_for(process.wait(), hook.timeout)
        except TimeoutError:
            code = None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        printed = (os.pread(file.fileno(), _MOST_BYTES, 0) for file in (output, errors))
        return HookRun(code, *(decode_text(content).strip() for content in printed))
