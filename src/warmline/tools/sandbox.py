"""The bubblewrap sandbox: all is readable, and only what ordinary work needs is writable."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from warmline.config.places import git_folders, repository_root
from warmline.storage import write_private
from warmline.tools.base import ToolContext

_PACKAGE_CACHES = (
    ".bun/install/cache",
    ".cache",
    ".cargo/git",
    ".cargo/registry",
    ".gradle/caches",
    ".gradle/wrapper",
    ".local/share/pnpm/store",
    ".m2/repository",
    ".npm",
    ".nuget/packages",
    ".yarn/berry/cache",
    "go/pkg",
)
# A process namespace of its own also hides the agent's environment, and its keys, in /proc.
_BASE = ("--dev", "/dev", "--proc", "/proc", "--unshare-pid", "--new-session")


def why_unavailable(context: ToolContext) -> str | None:
    if not context.sandbox.enabled:
        return "it is turned off under [sandbox]"
    if program := _program(context):
        return _start_failure(program)
    return "bubblewrap is not installed" if sys.platform == "linux" else "it needs Linux"


def confine(command: list[str], context: ToolContext) -> tuple[list[str], Path | None]:
    """The command to run instead, and an empty folder to remove when it has ended."""
    mounts = {path.resolve(): writable for path, writable in _mounts(context) if path.exists()}
    # First, so that a home folder or a workspace at / does not cover /dev and /proc.
    everything = ["--bind" if mounts.pop(Path("/"), False) else "--ro-bind", "/", "/"]
    wrapper = [
        str(_program(context)),
        *everything,
        *_BASE,
        "--die-with-parent",
        "--cap-drop",
        "ALL",
    ]
    if os.geteuid() == 0:
        # Root in a container often works on a checkout that another user owns.
        wrapper += ["--cap-add", "CAP_DAC_OVERRIDE"]
    if not context.sandbox.network:
        wrapper.append("--unshare-net")
    # Deeper mounts come later, so they win: a workspace in /tmp, a git config in a workspace.
    for path in sorted(mounts, key=lambda path: len(path.parts)):
        wrapper += ["--bind" if mounts[path] else "--ro-bind-try", str(path), str(path)]
    # A read-only mount still lets a command write to a FIFO, such as another job's input.
    wrapper += ["--tmpfs", str(context.jobs_folder)]
    if stand_in := _missing_settings_folder(context):
        wrapper += ["--ro-bind", str(_ignored_folder(context)), str(stand_in)]
    return [*wrapper, "--chdir", str(context.workspace), "--", *command], stand_in


def _program(context: ToolContext) -> str | None:
    return shutil.which("bwrap", path=context.environ.get("PATH"))


@cache
def _start_failure(program: str) -> str | None:
    """Containers and some distributions forbid the namespaces that bubblewrap needs."""
    trial = subprocess.run(
        [program, "--ro-bind", "/", "/", *_BASE, "/bin/sh", "-c", ":"],
        capture_output=True,
        check=False,
    )
    complaint = trial.stderr.decode(errors="replace").strip()
    return f"bubblewrap cannot start here ({complaint})" if trial.returncode else None


def _mounts(context: ToolContext) -> Iterator[tuple[Path, bool]]:
    """Each path, and whether it is writable. Of two for one path, the later holds."""
    home = Path(context.environ.get("HOME") or Path.home())
    yield home, False
    for name in ("/tmp", "/var/tmp", context.environ.get("TMPDIR") or "/tmp"):
        yield Path(name), True
    yield from ((folder, True) for folder in _package_caches(home, context))
    root = repository_root(context.workspace)
    added = [context.workspace / Path(name).expanduser() for name in context.sandbox.writable]
    folders = [path.resolve() for path in (context.workspace, *context.folders, *added)]
    if not any(map(root.is_relative_to, folders)):
        yield root, False
    yield from ((folder, not context.read_only) for folder in (*folders, *context.git_folders))
    for checkout in (root, *context.folders):
        for folder in git_folders(checkout):
            yield from ((path, False) for path in _git_controls(folder))
        if (checkout / ".git").is_file():
            yield checkout / ".git", False
    for path in (root / ".warmline", root / ".mcp.json", *context.protected):
        yield path, False


def _package_caches(home: Path, context: ToolContext) -> Iterator[Path]:
    # Made here, because inside the sandbox the home folder is read-only.
    has_npm = shutil.which("npm", path=context.environ.get("PATH"))
    for name in (".cache", ".npm") if has_npm else (".cache",):
        if os.access(home, os.W_OK):
            (home / name).mkdir(exist_ok=True)
    yield from (home / name for name in _PACKAGE_CACHES)
    if folder := context.environ.get("XDG_CACHE_HOME"):
        yield Path(folder)


def _git_controls(folder: Path) -> Iterator[Path]:
    """What git would later run or obey outside the sandbox."""
    for each in (folder, *folder.glob("modules/*")):
        if (each / "config").exists() and os.access(each, os.W_OK):
            (each / "hooks").mkdir(exist_ok=True)
        yield from (each / name for name in ("hooks", "config", "config.worktree", "commondir"))


def _missing_settings_folder(context: ToolContext) -> Path | None:
    """Only what exists can be made read-only, so a missing `.warmline` gets a stand-in.

    An empty workspace gets none, since project generators refuse a folder that is not empty.
    """
    root = repository_root(context.workspace)
    settings = root / ".warmline"
    is_missing = not settings.exists() or (settings.is_dir() and not any(settings.iterdir()))
    can_create = root == context.workspace and not context.read_only and os.access(root, os.W_OK)
    return settings if is_missing and can_create and any(root.iterdir()) else None


def _ignored_folder(context: ToolContext) -> Path:
    """It ignores itself, so that `git clean` and `git stash -u` leave it alone."""
    marker = context.jobs_folder / "stand-in" / ".gitignore"
    if not marker.exists():
        write_private(marker, b"*\n")
    return marker.parent
