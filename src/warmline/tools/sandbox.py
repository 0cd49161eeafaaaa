"""The bubblewrap sandbox: all is readable, and only what ordinary work needs is writable."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from warmline.config.places import git_folders, repository_root
from warmline.config.settings import SandboxSettings
from warmline.storage import make_private_folder, write_private
from warmline.tools.base import ToolContext
from warmline.untrusted import find_program, follows_planted_link, trusted_path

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
_PROGRAM_SEARCH = ("HOME", "PATH", "XDG_CACHE_HOME")
_start_failures: dict[str, str | None] = {}


def why_unavailable(context: ToolContext) -> str | None:
    if not context.sandbox.enabled:
        return "it is turned off under [sandbox]"
    if program := _program(context):
        if program not in _start_failures:
            _start_failures[program] = _start_failure(program)
        return _start_failures[program]
    return "bubblewrap is not installed" if sys.platform == "linux" else "it needs Linux"


def confine(
    command: list[str], context: ToolContext, *, also_writable: Sequence[Path] = ()
) -> list[str]:
    """The command that runs `command` in the sandbox."""
    wanted = (*_mounts(context), *((path, True) for path in also_writable))
    mounts = {path.resolve(): writable for path, writable in wanted if path.exists()}
    # First, so that a home folder or a workspace at / does not cover /dev and /proc.
    options = ["--bind" if mounts.get(Path("/")) else "--ro-bind", "/", "/", *_BASE]
    for folder in trusted_path(context.environ, context.workspace).split(os.pathsep):
        # Warmline starts programs from these, outside the sandbox.
        if (path := Path(folder).resolve()).is_dir() and _is_writable(path, mounts):
            mounts.setdefault(path, False)
    for path in list(mounts):
        # A mount point cannot be renamed. A plain folder above one could, and be made anew.
        mounts |= {up: True for up in path.parents if _is_writable(up, mounts)}
    mounts.pop(Path("/"), None)
    # Deeper mounts come later, so they win: a workspace in /tmp, a git config in a workspace.
    for path in sorted(mounts, key=lambda path: len(path.parts)):
        options += ["--bind" if mounts[path] else "--ro-bind-try", str(path), str(path)]
    options += [*_hiding(context), *_git_wrapper(context)]
    if not context.sandbox.network:
        options.append("--unshare-net")
    return _bubblewrap(options, command, context)


def confine_to_looking(command: list[str], context: ToolContext) -> list[str]:
    """As `confine`, with no network and nothing writable that outlasts the command."""
    options = ["--ro-bind", "/", "/", *_BASE, "--unshare-net", "--setenv", "TMPDIR", "/dev/shm"]
    for folder in context.git_folders:
        # Git LFS stores a copy of each changed file that `git status` looks at.
        if (folder / "lfs").is_dir():
            options += ["--tmpfs", str(folder / "lfs")]
    return _bubblewrap([*options, *_hiding(context)], command, context)


@cache
def _described_program(environ: tuple[tuple[str, str], ...], workspace: Path) -> str | None:
    """Looked up once, since it is asked before every request. Commands look it up afresh."""
    return find_program("bwrap", dict(environ), workspace)


def describe(settings: SandboxSettings, environ: Mapping[str, str], workspace: Path) -> str:
    """The sandbox's limits, as the model is told them, or "" where there is no sandbox.

    To keep start-up quick, bubblewrap is taken to work until the first command has tried it.
    """
    search = tuple((name, environ[name]) for name in _PROGRAM_SEARCH if name in environ)
    program = _described_program(search, workspace) if settings.enabled else None
    if program is None or _start_failures.get(program):
        return ""
    added = "".join(f", {name}" for name in settings.writable)
    network = "" if settings.network else " There is no network."
    return (
        f"Commands run in a sandbox, and can write only the workspace{added}, temporary folders "
        f"and package caches. Git cannot save settings such as remotes and upstreams.{network}"
    )


def remove_planted_pointers(context: ToolContext) -> None:
    """Undo a `.git/commondir`, which would make the user's own git obey other settings.

    Only a linked worktree has one. No mount can protect a file that does not exist.
    """
    for folder in context.git_folders:
        if folder.parent.name != "worktrees" and os.path.lexists(folder / "commondir"):
            with suppress(OSError):
                (folder / "commondir").unlink()
                context.warn(f"Removed {folder}/commondir, which points git at other settings.")


def own_installation(root: Path) -> list[Path]:
    """The folders that Warmline loads code from, apart from a checkout of its source in `root`."""
    package = Path(__file__).parents[1]
    folders = [Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)]
    if not package.is_relative_to(root):
        folders.append(package)
    return [folder for folder in folders if not root.is_relative_to(folder)]


def _bubblewrap(options: list[str], command: list[str], context: ToolContext) -> list[str]:
    limits = ["--die-with-parent", "--cap-drop", "ALL"]
    if os.geteuid() == 0:
        # Root in a container often works on a checkout that another user owns.
        limits += ["--cap-add", "CAP_DAC_OVERRIDE"]
    start = ["--chdir", str(context.workspace), "--"]
    return [str(_program(context)), *options, *limits, *start, *command]


def _program(context: ToolContext) -> str | None:
    return find_program("bwrap", context.environ, context.workspace)


def _start_failure(program: str) -> str | None:
    """Containers and some distributions forbid the namespaces that bubblewrap needs."""
    trial = subprocess.run(
        [program, "--ro-bind", "/", "/", *_BASE, "/bin/sh", "-c", ":"],
        capture_output=True,
        check=False,
    )
    complaint = trial.stderr.decode(errors="replace").strip()
    return f"bubblewrap cannot start here ({complaint})" if trial.returncode else None


def _is_writable(path: Path, mounts: dict[Path, bool]) -> bool:
    return next((mounts[up] for up in (path, *path.parents) if up in mounts), False)


def _hiding(context: ToolContext) -> Iterator[str]:
    # A read-only mount still lets a command write to a FIFO, such as another job's input.
    inputs = context.jobs_folder.parents[1].glob("*/jobs/*/input")
    for folder in {context.jobs_folder, *(path.parents[1] for path in inputs), *context.hidden}:
        make_private_folder(folder)
        yield from ("--tmpfs", str(folder))


def _mounts(context: ToolContext) -> Iterator[tuple[Path, bool]]:
    """Each path, and whether it is writable. Of two for one path, the later holds."""
    home = Path(context.environ.get("HOME") or Path.home())
    root = repository_root(context.workspace)
    yield home, False
    scratch = [Path("/tmp"), Path("/var/tmp"), *_package_caches(home, context)]
    scratch += map(Path, filter(None, map(context.environ.get, ("TMPDIR", "XDG_CACHE_HOME"))))
    added = [context.workspace / Path(name).expanduser() for name in context.sandbox.writable]
    within_reach = (root, *context.folders, *scratch, *added)
    for path in (*scratch, *added):
        if follows_planted_link(path, within_reach):
            context.warn(f"{path} is not made writable: a command could have made the link in it.")
            scratch, added = (
                [each for each in paths if each != path] for paths in (scratch, added)
            )
    yield from ((path, True) for path in scratch if path.is_absolute())
    folders = [path.resolve() for path in (context.workspace, *context.folders, *added)]
    if not any(map(root.is_relative_to, folders)):
        yield root, False
    yield from ((folder, not context.read_only) for folder in (*folders, *context.git_folders))
    for checkout in (root, *context.folders):
        for folder in git_folders(checkout):
            yield from ((path, False) for path in _git_controls(folder.resolve()))
        if (checkout / ".git").is_file():
            yield checkout / ".git", False
    for folder in context.protected:
        # Only what exists can be made read-only.
        with suppress(OSError):
            make_private_folder(folder)
        yield folder, False


def _package_caches(home: Path, context: ToolContext) -> Iterator[Path]:
    # Made here, because inside the sandbox the home folder is read-only.
    has_npm = shutil.which("npm", path=context.environ.get("PATH"))
    for name in (".cache", ".npm") if has_npm else (".cache",):
        if os.access(home, os.W_OK):
            (home / name).mkdir(exist_ok=True)
    yield from (home / name for name in _PACKAGE_CACHES)


def _git_controls(folder: Path) -> Iterator[Path]:
    """What the user's git would later run or obey outside the sandbox."""
    if (folder / "config").exists():
        with suppress(OSError):
            (folder / "hooks").mkdir(exist_ok=True)
    # A link may lead to tracked files, which a checkout must be able to replace.
    controls = (folder / name for name in ("hooks", "config", "config.worktree", "commondir"))
    yield from (path for path in controls if not path.is_symlink())
    if folder.parent.name == "worktrees":
        yield folder / "gitdir"
    for parent, names, files in os.walk(folder / "modules"):
        # A submodule's name can have slashes in it.
        if "HEAD" in files and Path(parent).resolve() == Path(parent):
            names.clear()
            yield from _git_controls(Path(parent))


def _git_wrapper(context: ToolContext) -> list[str]:
    """The options that put `sandbox_git.bash` in front of git."""
    path = context.environ.get("PATH", os.defpath)
    bash, git = (shutil.which(name, path=path) for name in ("bash", "git"))
    if not (bash and git):
        return []
    script = Path(__file__).with_name("sandbox_git.bash").read_text()
    content = os.fsencode(f"#!{bash} -p\nreal={shlex.quote(git)}\n{script}")
    source = context.jobs_folder.parent / f"git-{sha256(content).hexdigest()[:12]}"
    if not os.access(source, os.X_OK):
        write_private(source, content)
        source.chmod(0o700)
    # /dev is the sandbox's own, so a folder can be made there.
    return ["--ro-bind", str(source), "/dev/bin/git", "--setenv", "PATH", f"/dev/bin:{path}"]
