"""Replaces the contents of several files, all or none, even if the process is killed.

Each new text goes into a draft beside its file, and the drafts are then renamed. A journal in the
state folder lists them meanwhile, so that the next start can finish the job or remove them.
"""

import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from warmline.storage import make_private_folder, try_lock
from warmline.wire.prompt import digest

_FORMAT = 1


class Replacement(Struct, frozen=True):
    path: Path
    before: bytes | None
    """None for a new file."""
    after: bytes


class _Draft(Struct, frozen=True):
    path: bytes
    draft: bytes
    replaces: str | None
    """The digest of the content that it may replace."""


class _Journal(Struct, frozen=True):
    format: int
    drafts: list[_Draft]
    complete: bool = False
    """Every draft is on disk, so some may have been renamed."""


def replace_files(replacements: Sequence[Replacement], journals: Path) -> None:
    paths = [each.path.with_name(f".warmline-{os.urandom(4).hex()}") for each in replacements]
    pairs = list(zip(replacements, paths, strict=True))
    drafts = [
        _Draft(bytes(each.path), bytes(draft), None if each.before is None else digest(each.before))
        for each, draft in pairs
    ]
    make_private_folder(journals)
    journal_path = journals / f"{os.urandom(5).hex()}.jsonl"
    encode = msgspec.json.Encoder().encode_lines
    with journal_path.open("xb", buffering=0) as journal:
        try:
            try_lock(journal)
            journal.write(encode([_Journal(_FORMAT, drafts)]))
            for each, draft in pairs:
                _write_draft(draft, each.path, each.after)
            journal.write(encode([_Journal(_FORMAT, drafts, complete=True)]))
            _rename_all(pairs)
        finally:
            for draft in paths:
                with suppress(OSError):
                    draft.unlink()
            journal_path.unlink(missing_ok=True)


def recover_replacements(journals: Path) -> None:
    """Finish or undo what a killed process left. A journal in use is locked, and is left alone."""
    for path in journals.glob("*.jsonl"):
        with suppress(OSError, IndexError, msgspec.DecodeError), path.open("rb") as file:
            if not (os.fstat(file.fileno()).st_size and try_lock(file)):
                continue
            whole_lines = file.read().split(b"\n")[:-1]
            journal = msgspec.json.decode(whole_lines[-1], type=_Journal)
            if journal.format <= _FORMAT:
                _recover(journal)
                path.unlink()


def _recover(journal: _Journal) -> None:
    drafts = [Path(os.fsdecode(each.draft)) for each in journal.drafts]
    had_begun = journal.complete and not all(draft.exists() for draft in drafts)
    for each, draft in zip(journal.drafts, drafts, strict=True):
        path = Path(os.fsdecode(each.path))
        if had_begun and draft.exists() and _digest_of(path) == each.replaces:
            draft.replace(path)
        draft.unlink(missing_ok=True)


def _digest_of(path: Path) -> str | None:
    return digest(path.read_bytes()) if path.is_file() else None


def _rename_all(pairs: Sequence[tuple[Replacement, Path]]) -> None:
    for done, (each, draft) in enumerate(pairs):
        try:
            draft.replace(each.path)
        except OSError:
            for made, spare in pairs[:done]:
                if made.before is None:
                    made.path.unlink()
                else:
                    _write_draft(spare, made.path, made.before)
                    spare.replace(made.path)
            raise


def _write_draft(draft: Path, path: Path, content: bytes) -> None:
    """With the owner, mode and extended attributes of the file at `path`, if there is one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    existing = path.stat() if path.exists() else None
    with draft.open("xb") as file:
        if existing:
            with suppress(OSError):
                os.fchown(file.fileno(), existing.st_uid, existing.st_gid)
            shutil.copystat(path, draft)
        file.write(content)
        file.flush()
        if existing:
            # Writing clears the set-id bits, and writing nothing leaves the old times.
            os.fchmod(file.fileno(), stat.S_IMODE(existing.st_mode))
            os.utime(file.fileno())
        os.fsync(file.fileno())
