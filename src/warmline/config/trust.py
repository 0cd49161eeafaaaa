"""Which repositories the user trusts. Trust covers the files as they were when it was given.

A command can change or delete those files, which ends the trust. So the settings last trusted are
kept here too, and whatever they restricted stays restricted.
"""

from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from warmline.config.places import Home
from warmline.errors import InputError
from warmline.storage import check_format, write_private
from warmline.untrusted import RefusedFileError, read_untrusted

FORMAT = 1
PROJECT_SETTINGS = ".warmline/config.toml"
_GUARDED_FILES = (PROJECT_SETTINGS, ".mcp.json")


class _Record(msgspec.Struct):
    format: int = FORMAT
    repositories: dict[str, str] = {}
    """The fingerprint of each one's files."""
    settings: dict[str, bytes] = {}
    """Each one's settings file, as it was last trusted."""


def guarded_files(root: Path) -> list[Path]:
    return [root / name for name in _GUARDED_FILES if (root / name).is_file()]


def is_trusted(home: Home, root: Path, already_read: Mapping[str, bytes] | None = None) -> bool:
    """Pass the files that will be used, by name: on disk they may have changed since."""
    record = _read(home)
    if str(root) not in record.repositories:
        return False
    try:
        contents = _contents(root, already_read or {})
    except RefusedFileError:
        return False
    if record.repositories[str(root)] != _fingerprint(contents):
        return False
    if str(root) not in record.settings:
        # The first release kept only the fingerprint.
        with suppress(OSError):
            _store(home, record, root, contents)
    return True


def set_trust(home: Home, root: Path, *, trusted: bool) -> None:
    _store(home, _read(home), root, _contents(root, {}) if trusted else None)


def last_trusted_settings(home: Home, root: Path) -> dict[Path, bytes]:
    """Of a repository and of those that hold it: a command can make a subfolder a repository."""
    kept = _read(home).settings
    return {up: kept[str(up)] for up in (root, *root.parents) if kept.get(str(up))}


def _store(home: Home, record: _Record, root: Path, contents: Mapping[str, bytes] | None) -> None:
    if contents is None:
        record.repositories.pop(str(root), None)
        record.settings.pop(str(root), None)
    else:
        record.repositories[str(root)] = _fingerprint(contents)
        record.settings[str(root)] = contents.get(PROJECT_SETTINGS, b"")
    write_private(_file(home), msgspec.json.encode(record))


def _file(home: Home) -> Path:
    return home.state / "trusted.json"


def _read(home: Home) -> _Record:
    try:
        record = msgspec.json.decode(_file(home).read_bytes(), type=_Record)
    except FileNotFoundError:
        return _Record()
    except msgspec.DecodeError as error:
        raise InputError(
            f"{_file(home)} is damaged ({error}). Delete it and run `warmline trust` again."
        ) from error
    check_format(_file(home), record.format, FORMAT)
    return record


def _contents(root: Path, already_read: Mapping[str, bytes]) -> dict[str, bytes]:
    found = {
        name: already_read[name] if name in already_read else read_untrusted(root / name)
        for name in _GUARDED_FILES
    }
    return {name: content for name, content in found.items() if content is not None}


def _fingerprint(contents: Mapping[str, bytes]) -> str:
    by_name = {Path(name).name: content for name, content in contents.items()}
    return sha256(msgspec.json.encode(by_name)).hexdigest()
