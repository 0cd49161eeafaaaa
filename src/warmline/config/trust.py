"""Which repositories the user trusts. Trust covers the files as they were when it was given."""

from hashlib import sha256
from pathlib import Path

import msgspec

from warmline.config.places import Home
from warmline.errors import InputError
from warmline.storage import write_private

PROJECT_SETTINGS = ".warmline/config.toml"
_GUARDED_FILES = (PROJECT_SETTINGS, ".mcp.json")


class _Record(msgspec.Struct):
    format: int = 1
    repositories: dict[str, str] = {}


def guarded_files(root: Path) -> list[Path]:
    return [root / name for name in _GUARDED_FILES if (root / name).is_file()]


def is_trusted(home: Home, root: Path) -> bool:
    return _read(home).repositories.get(str(root)) == _fingerprint(root)


def set_trust(home: Home, root: Path, *, trusted: bool) -> None:
    record = _read(home)
    if trusted:
        record.repositories[str(root)] = _fingerprint(root)
    else:
        record.repositories.pop(str(root), None)
    write_private(_file(home), msgspec.json.encode(record))


def _file(home: Home) -> Path:
    return home.state / "trusted.json"


def _read(home: Home) -> _Record:
    try:
        return msgspec.json.decode(_file(home).read_bytes(), type=_Record)
    except FileNotFoundError:
        return _Record()
    except msgspec.DecodeError as error:
        raise InputError(
            f"{_file(home)} is damaged ({error}). Delete it and run `warmline trust` again."
        ) from error


def _fingerprint(root: Path) -> str:
    contents = {path.name: path.read_bytes() for path in guarded_files(root)}
    return sha256(msgspec.json.encode(contents)).hexdigest()
