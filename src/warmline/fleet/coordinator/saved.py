"""The coordinator's copy of one order's logs and files, from which any worker can go on."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from warmline.agent.costs.fold_savings import FoldSavings
from warmline.agent.costs.ledger import Ledger, logged_ledger
from warmline.errors import InputError, WarmlineError
from warmline.fleet.messages import Work
from warmline.fleet.results import Cost, Results
from warmline.session.events import LoggedEvent
from warmline.session.log import SessionLog, read_header
from warmline.storage import write_private
from warmline.wire.messages import Json

_LOG_NAME = re.compile(r"(sessions|subagents)/\w+\.jsonl")
_decode_events = msgspec.json.Decoder(LoggedEvent).decode_lines


class SavedWork:
    """Kept in the fleet's folder, which has a project's layout for `sessions` and `audit`."""

    def __init__(self, folder: Path, models: Mapping[str, Json]) -> None:
        self.session: str | None = None
        self._folder = folder
        self._models = models
        self._ledgers: dict[Path, Ledger] = {}

    def load(self, session: str, subagents: Mapping[str | None, Sequence[Path]]) -> None:
        self.session = session
        family = [self._log]
        for path in family:
            self._open(path)
            family += subagents.get(path.stem, ())

    @property
    def log(self) -> bytes:
        return self._log.read_bytes()

    @property
    def work(self) -> Work | None:
        if not (self.session and self._work.exists()):
            return None
        try:
            return msgspec.msgpack.decode(self._work.read_bytes(), type=Work)
        except msgspec.DecodeError as error:
            raise InputError(f"{self._work} is damaged. Delete it, and run again.") from error

    @property
    def cost(self) -> Cost:
        return Cost.total(map(Cost.of, self._ledgers.values()))

    @property
    def steps(self) -> int:
        lines = (line for ledger in self._ledgers.values() for line in ledger.statement().lines)
        return sum(line.calls for line in lines if line.name == "steps")

    @property
    def folds(self) -> FoldSavings:
        return sum((ledger.statement().folds for ledger in self._ledgers.values()), FoldSavings())

    @property
    def spent(self) -> float:
        return sum(ledger.spent() for ledger in self._ledgers.values())

    @property
    def calls_without_usage(self) -> int:
        return sum(ledger.calls_without_usage for ledger in self._ledgers.values())

    def add(self, logs: Mapping[str, bytes], work: Work | None) -> list[LoggedEvent]:
        """Store the files, then the logs, so that a log never tells of a change they lack."""
        if not all(map(_LOG_NAME.fullmatch, logs)):
            raise WarmlineError("A worker sent something that is not a session's log.")
        self.session = self.session or Path(min(logs)).stem
        if work:
            write_private(self._work, msgspec.msgpack.encode(work))
        return [event for name, lines in logs.items() for event in self._append(name, lines)]

    def drop_work(self) -> None:
        self._work.unlink(missing_ok=True)

    @property
    def _log(self) -> Path:
        return self._folder / "sessions" / f"{self.session}.jsonl"

    @property
    def _work(self) -> Path:
        return self._folder / "work" / f"{self.session}"

    def _append(self, name: str, lines: bytes) -> list[LoggedEvent]:
        path = self._folder / name
        if path not in self._ledgers:
            write_private(path, lines)
            self._open(path)
            return []
        with path.open("ab") as file:
            file.write(lines)
        added: list[LoggedEvent] = _decode_events(lines)
        for event in added:
            self._ledgers[path].add(event)
        return added

    def _open(self, path: Path) -> None:
        # Opening also mends a last line that a crash cut short.
        log = SessionLog(path)
        log.close()
        self._ledgers[path] = logged_ledger(log.header, log.events, self._models)


def load_resumable(results: Results, models: Mapping[str, Json]) -> dict[str, SavedWork]:
    """Load the orders that had an answer. Others restart: their route may have been at fault."""
    folder = results.path.parent
    subagents = _subagents_by_parent(folder)
    resumable = {}
    for key, begun in results.begun.items():
        if key not in results.finished:
            saved = SavedWork(folder, models)
            saved.load(begun.session, subagents)
            if saved.cost.calls:
                resumable[key] = saved
    return resumable


def _subagents_by_parent(folder: Path) -> dict[str | None, list[Path]]:
    found: dict[str | None, list[Path]] = {}
    for path in folder.glob("subagents/*.jsonl"):
        found.setdefault(read_header(path).parent, []).append(path)
    return found
