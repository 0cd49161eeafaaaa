"""The environment in which a fleet runs git."""

from collections.abc import Mapping
from pathlib import Path

# Set inside a hook or an alias, these would point a task's git at the user's checkout.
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
_OWN_SETTINGS = {
    # This git runs outside the sandbox, and the model may have written what these would run.
    "core.hooksPath": "/dev/null",
    "core.fsmonitor": "false",
    "core.splitIndex": "false",
}


def unlocated(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if name not in _LOCATIONS}


def for_own_git(environ: Mapping[str, str]) -> dict[str, str]:
    given = int(environ.get("GIT_CONFIG_COUNT") or 0)
    own = {"GIT_CONFIG_COUNT": str(given + len(_OWN_SETTINGS)), "GIT_LFS_SKIP_SMUDGE": "1"}
    for number, (key, value) in enumerate(_OWN_SETTINGS.items(), start=given):
        own |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return unlocated(environ) | own


def pinned_to(worktree: Path) -> dict[str, str]:
    """Or git would obey a `commondir` that the model wrote, or look above a deleted `.git`."""
    folder = str(worktree / ".git")
    return {"GIT_DIR": folder, "GIT_COMMON_DIR": folder, "GIT_WORK_TREE": str(worktree)}
