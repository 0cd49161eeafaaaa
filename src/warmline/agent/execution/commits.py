"""The `auto_commit` setting: one git commit for each accepted edit."""

import asyncio
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from warmline.config.places import repository_root, verified_git_folders
from warmline.errors import WarmlineError
from warmline.git import configured_programs, git, pinned_to, without_location
from warmline.session.recorder import Recorder
from warmline.text import one_line
from warmline.tools import sandbox
from warmline.tools.base import Action, ToolContext, ToolOutcome
from warmline.tools.paths import shown
from warmline.wire.messages import ToolCall


class Commits:
    def __init__(self, recorder: Recorder, context: Callable[[], ToolContext]) -> None:
        self._recorder = recorder
        self._context = context
        self._clean: dict[str, list[str]] = {}
        """For each call under way, those of its files that had no other changes."""

    async def before(self, call: ToolCall, action: Action) -> None:
        for path in action.paths if action.effect == "write" else ():
            try:
                await self._require_committable(str(path))
                self._clean.setdefault(call.id, []).append(str(path))
            except WarmlineError as error:
                name = shown(path, self._context().workspace)
                self._recorder.warn(f"Not committing {name}: {error}")

    async def after(self, call: ToolCall, action: Action, outcome: ToolOutcome) -> None:
        paths = self._clean.pop(call.id, None)
        if not paths or not outcome.diff:
            return
        message = f"{action.tool.capitalize()} {one_line(action.subject, 60)}"
        try:
            await self._git("add", "--", *paths)
            if await self._git("diff", "--cached", "--name-only", "--", *paths):
                # With paths, git leaves whatever else is staged alone. Without --allow-empty it
                # could turn to `git status`, which enters submodules.
                await self._git("commit", "--quiet", "--allow-empty", "-m", message, "--", *paths)
        except WarmlineError as error:
            self._recorder.warn(f"Not committing: {error}")

    async def _require_committable(self, path: str) -> None:
        context = self._context()
        name = (await self._git("check-attr", "-z", "filter", "--", path)).split("\0")[2]
        programs = configured_programs(context.workspace, context.environ)
        # Without its filter, a file that should be encrypted would be committed as it is.
        if any(program.key.startswith(f"filter.{name}.") for program in programs):
            raise WarmlineError(f"it needs the git filter {name}, which Warmline does not run.")
        if await self._git("status", "--porcelain", "--", path):
            raise WarmlineError("it has other changes.")

    async def _git(self, *arguments: str) -> str:
        context = self._context()
        root = repository_root(context.workspace)
        sandbox.remove_planted_pointers(context)
        environ = without_location(context.environ)
        if folders := verified_git_folders(root):
            environ |= pinned_to(root, folders)
        if sandbox.why_unavailable(context):
            return await git(root, environ, *arguments)
        # Git writes through any link that a command left in its folder, such as COMMIT_EDITMSG.
        keys = Path(environ.get("GNUPGHOME") or Path(environ.get("HOME", "/"), ".gnupg"))
        may_sign = arguments[0] == "commit" and keys.is_dir()
        if may_sign:
            await asyncio.to_thread(_require_no_link_to, keys.resolve(), context.git_folders)
        confine = partial(sandbox.confine, context=context, also_writable=[keys] * may_sign)
        return await git(root, environ, *arguments, confine=confine)


def _require_no_link_to(keys: Path, git_folders: Sequence[Path]) -> None:
    """Signing needs to write to the keys' folder, so there the sandbox would not stop git."""
    for link in (path for folder in git_folders for path in folder.rglob("*") if path.is_symlink()):
        target = Path(os.path.realpath(link))
        if target.is_relative_to(keys) or keys.is_relative_to(target):
            raise WarmlineError(f"{link} is a link that leads to your signing keys. Remove it.")
