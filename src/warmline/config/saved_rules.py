"""The permission rules that the user saved for a repository, from a question or `/permissions`.

They are kept with Warmline's state, where no command can write and no trust can lapse.
"""

from pathlib import Path

import msgspec

from warmline.config.places import Home
from warmline.config.settings import RuleKind
from warmline.errors import InputError
from warmline.storage import check_format, write_private
from warmline.text import without_bom

FORMAT = 1


class _Record(msgspec.Struct):
    format: int = FORMAT
    repositories: dict[str, dict[RuleKind, list[str]]] = {}


def saved_rules(home: Home, root: Path) -> dict[RuleKind, list[str]]:
    """With the deny and ask rules of repositories above, since a command can make a new one."""
    repositories = _read(home).repositories
    rules = dict(repositories.get(str(root), {}))
    for above in root.parents:
        for kind, texts in repositories.get(str(above), {}).items():
            if kind != "allow":
                rules[kind] = [*rules.get(kind, ()), *texts]
    return rules


def save_rule(home: Home, root: Path, kind: RuleKind, text: str) -> None:
    record = _read(home)
    texts = record.repositories.setdefault(str(root), {}).setdefault(kind, [])
    if text not in texts:
        texts.append(text)
        _write(home, record)


def remove_rule(home: Home, root: Path, text: str) -> list[RuleKind]:
    """Returns the kinds under which the rule was saved."""
    record = _read(home)
    rules = record.repositories.get(str(root), {})
    kinds = [kind for kind in rules if text in rules[kind]]
    for kind in kinds:
        rules[kind].remove(text)
    if kinds:
        _write(home, record)
    return kinds


def _file(home: Home) -> Path:
    return home.state / "permissions.json"


def _write(home: Home, record: _Record) -> None:
    write_private(_file(home), msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def _read(home: Home) -> _Record:
    try:
        record = msgspec.json.decode(without_bom(_file(home).read_bytes()), type=_Record)
    except FileNotFoundError:
        return _Record()
    except msgspec.DecodeError as error:
        raise InputError(f"{_file(home)} is damaged ({error}). Correct or delete it.") from error
    check_format(_file(home), record.format, FORMAT)
    return record
