"""Runs the user's `key_command`, which prints a credential."""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

from warmline.errors import InputError
from warmline.text import decode_text, one_line
from warmline.transport.credentials.credential import MOST_KEY_BYTES, RenewedToken, checked_key
from warmline.untrusted import trusted_path

# Claude Code's figure for `apiKeyHelper`, so a helper written for that works here.
_KEPT_SECONDS = 300
# Long enough to approve a sign-in in a browser or on a phone.
PATIENCE_SECONDS = 120


class KeyCommand(RenewedToken):
    origin = "`key_command`"

    async def fetch(self, stale: str | None) -> tuple[str, float]:
        code, printed, complaint = await self._run()
        token = decode_text(printed).strip()
        if len(printed) > MOST_KEY_BYTES or (not code and len(token.split()) != 1):
            fault = "more than a credential" if token else "nothing"
            raise InputError(f"`key_command` printed {fault}. It must print the credential alone.")
        if code:
            # A script that traces itself may echo the token before it fails.
            self.user.redactor.add("access token", token)
            said = one_line(self.user.redactor.redact(decode_text(complaint)), 300)
            raise InputError(f"`key_command` failed with exit code {code}: {said or 'no message'}")
        checked_key(token, "What `key_command` printed")
        return token, self.user.clock.now() + _KEPT_SECONDS

    async def _run(self) -> tuple[int, bytes, bytes]:
        program, *arguments = self.user.settings.key_command
        # A sandboxed command can write to a `.venv/bin` that is on PATH.
        path = trusted_path(self.user.environ, self.user.workspace)
        environ = {**self.user.environ, "PATH": path}
        home = Path(self.user.variable("HOME") or "/")
        loop = asyncio.get_running_loop()
        try:
            process, output = await loop.subprocess_exec(
                _Output,
                os.path.expanduser(program),  # noqa: PTH111 (Path's raises on ~nobody)
                *arguments,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=PIPE,
                env=environ,
                # Not the workspace, where `python -m` or `npx` would run a repository's code.
                cwd=home if home.is_dir() else "/",
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise InputError(f"`key_command` cannot be run: {reason}.") from error
        try:
            await asyncio.wait_for(output.ended.wait(), PATIENCE_SECONDS)
            return process.get_returncode() or 0, bytes(output.stdout), bytes(output.stderr)
        except TimeoutError:
            raise InputError(
                f"`key_command` did not finish in {PATIENCE_SECONDS} seconds. "
                "It gets no input, so sign in to its service first."
            ) from None
        finally:
            if process.get_returncode() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.get_pid(), signal.SIGKILL)
            process.close()


class _Output(asyncio.SubprocessProtocol):
    """Ends with the process and not with its pipes, which a daemon that it starts may inherit."""

    def __init__(self) -> None:
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.ended = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        stream = self.stdout if fd == 1 else self.stderr
        stream += data[: MOST_KEY_BYTES + 1 - len(stream)]
        if len(self.stdout) > MOST_KEY_BYTES:
            self.ended.set()

    def process_exited(self) -> None:
        # What the process wrote last may still be in the pipes.
        asyncio.get_running_loop().call_later(0.02, self.ended.set)
