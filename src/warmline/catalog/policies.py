"""Which policies hold for which files."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from warmline.catalog.entries import Entry
from warmline.tools.base import ToolError
from warmline.tools.globs import glob_matcher

# As much as the project's instructions may be. The rest are still found by name and topic.
_MOST_STANDING_CHARACTERS = 64_000


class Policies:
    def __init__(self, entries: Iterable[Entry], root: Path, warn: Callable[[str], None]) -> None:
        self._root = root
        self._warn = warn
        policies = [entry for entry in entries if entry.kind == "policy"]
        self._by_path = [policy for policy in policies if policy.paths]
        self.standing: list[Entry] = []
        """The policies that hold everywhere."""
        total = 0
        for policy in policies:
            if policy.always and (total := total + len(policy.body)) <= _MOST_STANDING_CHARACTERS:
                self.standing.append(policy)
        if total > _MOST_STANDING_CHARACTERS:
            warn(
                f"The rules that always apply are over {_MOST_STANDING_CHARACTERS:,} characters, "
                "so not all are sent. Give some a `description` or `paths`."
            )

    def governing(self, paths: Sequence[Path]) -> list[Entry]:
        inside = (path for path in paths if path.is_relative_to(self._root))
        names = [str(path.relative_to(self._root)) for path in inside]
        return [policy for policy in self._by_path if names and self._governs(policy, names)]

    def _governs(self, policy: Entry, names: list[str]) -> bool:
        wanted = [_folder_too(glob) for glob in policy.paths if not glob.startswith("!")]
        excepted = [_folder_too(glob[1:]) for glob in policy.paths if glob.startswith("!")]
        try:
            return any(
                _any_match(wanted, name) and not _any_match(excepted, name) for name in names
            )
        except ToolError as error:
            self._warn(f"Ignored the paths of the policy {policy.name}. {error}")
            return False


def _folder_too(glob: str) -> str:
    glob = glob.removeprefix("./")
    return f"{glob}**" if glob.endswith("/") else glob


def _any_match(globs: list[str], name: str) -> bool:
    return any(glob_matcher(glob)(name) for glob in globs)
