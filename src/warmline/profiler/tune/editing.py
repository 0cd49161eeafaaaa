"""Plans changes to settings files, writes them, and takes them back."""

import difflib
import hashlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from warmline.cache.difference import shared_length
from warmline.errors import InputError, WarmlineError
from warmline.profiler.tune.settings import Change, Setting, Value, file_of, spelled
from warmline.profiler.tune.syntax import edited, value_in
from warmline.storage import check_format, write_private

_FORMAT = 1
# Thousands of times the size of a real one.
_MOST_BYTES = 16_000_000


class Step(Struct, frozen=True):
    """One applied change. It holds no copy of the file, which may hold keys."""

    file: str
    name: str
    value: Value
    previous: Value | None
    created: bool
    digest: str
    """Of the file as the change left it. While that holds, the next three restore its bytes."""
    start: int
    end: int
    replaced: str


class _Journal(Struct, frozen=True):
    format: int
    applied: list[list[Step]] = []
    """The steps of each run of `--apply`, oldest first."""


class _Version(Struct):
    format: int


class Draft:
    """Files as they are and as they would be. None stands for no file."""

    def __init__(self) -> None:
        self._before: dict[Path, str | None] = {}
        self._after: dict[Path, str | None] = {}

    def __getitem__(self, path: Path) -> str | None:
        if path not in self._before:
            self._before[path] = self._after[path] = _read(path)
        return self._after[path]

    def __setitem__(self, path: Path, text: str | None) -> None:
        self._after[path] = text

    @property
    def changed(self) -> list[Path]:
        return [path for path, text in self._after.items() if text != self._before[path]]

    def diff(self) -> str:
        """With no context, since the lines around a setting may hold keys."""
        lines: list[str] = []
        for path in self.changed:
            before, after = (
                (side[path] or "").splitlines() for side in (self._before, self._after)
            )
            lines += difflib.unified_diff(before, after, str(path), str(path), n=0, lineterm="")
        return "\n".join(lines)

    def check(self) -> None:
        for path in self.changed:
            if _read(path) != self._before[path]:
                raise WarmlineError(f"{path} has just changed. Nothing was written; try again.")
            if path.exists() and not os.access(path, os.W_OK):
                raise WarmlineError(f"{path} is read-only. Nothing was written.")

    def write(self) -> None:
        for path in self.changed:
            _write(path.resolve(), self._after[path])


def value_in_file(path: Path, keys: Sequence[str]) -> object:
    return value_in(path, _read(path) or "", keys)


def current_value(setting: Setting, environ: Mapping[str, str]) -> object:
    """For a variable, the start-up file counts first, since it decides for the next shell."""
    value = value_in_file(file_of(setting, environ), setting.keys)
    if value is None and setting.is_variable:
        return environ.get(setting.name) or None
    return value


def plan(changes: Iterable[Change], environ: Mapping[str, str]) -> tuple[Draft, list[Step]]:
    """A change that is already in its file gets no step."""
    draft, steps = Draft(), []
    for change in changes:
        setting, path = change.setting, file_of(change.setting, environ).absolute()
        before = draft[path] or ""
        previous = value_in(path, before, setting.keys)
        if previous == change.value:
            continue
        if not isinstance(previous, str | bool | None):
            raise InputError(f"{setting.name} in {path} has the wrong type. Fix it first.")
        after = edited(path, before, setting.keys, change.value)
        start = shared_length(before, after)
        tail = shared_length(before[start:][::-1], after[start:][::-1])
        step = Step(
            file=str(path),
            name=setting.name,
            value=change.value,
            previous=previous,
            created=draft[path] is None,
            digest=_digest(after),
            start=start,
            end=len(after) - tail,
            replaced=before[start : len(before) - tail],
        )
        steps.append(step)
        draft[path] = after
    return draft, steps


def plan_undo(steps: Sequence[Step], warn: Callable[[str], None]) -> Draft:
    """Whatever else has changed in a file since is kept."""
    draft = Draft()
    for step in reversed(steps):
        path, keys = Path(step.file), step.name.split(".")
        text = draft[path] or ""
        if _digest(text) == step.digest:
            restored = text[: step.start] + step.replaced + text[step.end :]
            draft[path] = None if step.created else restored
        elif value_in(path, text, keys) == step.value:
            draft[path] = edited(path, text, keys, step.previous)
        else:
            warn(f"{step.name} in {path} is no longer {spelled(step.value)}, so it stays as it is.")
    return draft


class History:
    """What was applied, kept in Warmline's state."""

    def __init__(self, state: Path) -> None:
        self._path = state / "tune.json"

    def last(self) -> list[Step]:
        if applied := self._load():
            return applied[-1]
        raise InputError("There is nothing to undo: `warmline tune --apply` has changed nothing.")

    def apply(self, draft: Draft, steps: list[Step]) -> None:
        """The record is written first, so that a run that fails half way can be undone."""
        draft.check()
        self._save([*self._load(), steps])
        draft.write()

    def undo(self, draft: Draft) -> None:
        draft.check()
        draft.write()
        self._save(self._load()[:-1])

    def _load(self) -> list[list[Step]]:
        if (text := _read(self._path)) is None:
            return []
        try:
            check_format(self._path, msgspec.json.decode(text, type=_Version).format, _FORMAT)
            return msgspec.json.decode(text, type=_Journal).applied
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self._path} is damaged ({error}). Delete it; what it records cannot be undone."
            ) from error

    def _save(self, applied: list[list[Step]]) -> None:
        _write(self._path, msgspec.json.encode(_Journal(_FORMAT, applied)).decode())


def _read(path: Path) -> str | None:
    try:
        if not path.exists():
            return None
        if not path.is_file() or path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is not a regular file of up to {_MOST_BYTES:,} bytes.")
        return path.read_bytes().decode()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _write(path: Path, text: str | None) -> None:
    try:
        if text is None:
            path.unlink()
            return
        mode = path.stat().st_mode if path.exists() else None
        write_private(path, text.encode())
        if mode is not None:
            path.chmod(mode)
    except OSError as error:
        raise WarmlineError(f"Cannot write {path}: {error.strerror}.") from error


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
