"""`results.jsonl`: which tasks have begun, and how each one ended. It is only ever appended to."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from warmline.agent.costs.ledger import Basis, Ledger
from warmline.errors import InputError
from warmline.storage import check_format, make_private_folder, try_lock
from warmline.wire.usage import Usage

FORMAT = 1
PREFIX_KEY = "_prefix-"
"""Begins the key of a shared prefix, as it cannot that of a task."""

Status: TypeAlias = Literal["accepted", "done", "rejected", "failed", "unfinished"]
"""`done` had no acceptance command. `unfinished` is never stored: the next run goes on with it."""


class Cost(Struct, frozen=True):
    calls: int = 0
    usage: dict[str, int] = msgspec.field(default_factory=Usage().counts)
    dollars: float | None = 0.0
    dollars_are: Basis = "billed"
    calls_without_usage: int = 0

    @classmethod
    def of(cls, ledger: Ledger) -> "Cost":
        statement = ledger.statement()
        total = statement.total
        if not total.calls:
            return cls()
        missing = statement.calls_without_usage
        return cls(total.calls, total.usage, total.dollars, statement.dollars_are, missing)

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> "Cost":
        """It is as sure as the least sure of them."""
        costs = list(costs)
        amounts = [cost.dollars for cost in costs]
        doubts: list[Basis] = ["billed", "estimated", "unknown", "unpriced"]
        return cls(
            sum(cost.calls for cost in costs),
            {kind: sum(cost.usage[kind] for cost in costs) for kind in Usage().counts()},
            None if None in amounts else sum(filter(None, amounts), 0.0),
            max((cost.dollars_are for cost in costs), key=doubts.index, default=doubts[0]),
            sum(cost.calls_without_usage for cost in costs),
        )


class Header(Struct, frozen=True, tag="fleet"):
    format: int
    commit: str
    branches: str
    """What the name of each branch begins with."""


class Begun(Struct, frozen=True, tag="begun"):
    key: str
    digest: str
    """Of all that was asked, so that an edited task is not taken for this one."""
    session: str


class TaskResult(Struct, frozen=True, kw_only=True, tag="result"):
    key: str
    id: str
    role: str
    policy: str
    status: Status
    reason: str = ""
    """Why it failed, or the end of the acceptance command's output."""
    text: str = ""
    """The model's last words."""
    session: str | None = None
    branch: str | None = None
    commit: str | None = None
    cost: Cost = Cost()
    """Of all its attempts, with subagents and keep-alives."""
    steps: int | None = None
    """Replies of the model, its subagents' included. The first release did not count them."""
    folds: int = 0
    restores: int = 0
    """Folded texts that the model had to recall."""

    @property
    def succeeded(self) -> bool:
        return self.status in ("accepted", "done")


class _Versioned(Struct):
    format: int = FORMAT


_Row: TypeAlias = Header | Begun | TaskResult
_decode_row = msgspec.json.Decoder(_Row).decode


class Results:
    """The open file. Holding it holds the fleet's lock, which the system frees at a crash."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.header: Header | None = None
        self.begun: dict[str, Begun] = {}
        self.finished: dict[str, TaskResult] = {}
        make_private_folder(path.parent)
        self._file = path.open("a+b")
        try:
            self._lock()
            self._read()
        except BaseException:
            self.close()
            raise

    def append(self, row: _Row) -> None:
        self._file.write(msgspec.json.encode(row) + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())
        self._apply(row)

    def close(self) -> None:
        self._file.close()

    def _lock(self) -> None:
        if not try_lock(self._file):
            raise InputError(
                "This fleet is already running. Wait for it, or start another with --name."
            )

    def _read(self) -> None:
        self._file.seek(0)
        *lines, torn = self._file.read().split(b"\n")
        for number, line in enumerate(lines, start=1):
            try:
                if number == 1:
                    version = msgspec.json.decode(line, type=_Versioned).format
                    check_format(self.path, version, FORMAT)
                if line.strip():
                    self._apply(_decode_row(line))
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise InputError(
                    f"{self.path}, line {number} is damaged ({error}). The file is untouched: "
                    "delete that line, or start another fleet with --name."
                ) from error
        # What a crash cut short is written again, from the task's log and at no cost.
        self._file.truncate(self._file.tell() - len(torn))

    def _apply(self, row: _Row) -> None:
        match row:
            case Header():
                self.header = row
            case Begun():
                self.begun[row.key] = row
            case TaskResult():
                self.finished[row.key] = row
