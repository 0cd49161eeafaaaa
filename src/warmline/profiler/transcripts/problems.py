"""Collects the files and records that could not be read, so that they are reported."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from warmline.profiler.transcripts.formats import ReadOutcome
from warmline.text import plural

_MOST_NAMED = 10
_HINT = "If it is a table of usage, map its columns with --column"


class Problems(Struct):
    unreadable: list[str] = []
    """A sentence for each file or folder that could not be read."""
    passed_over: list[Path] = []
    """Files of no known format, in a folder."""
    notes: list[str] = []
    """A sentence for each file of which something was not read."""

    def add_files(self, outcomes: Mapping[Path, ReadOutcome], paths: Sequence[Path]) -> None:
        """`paths` are those that the user named."""
        named = {path.resolve() for path in paths}
        for path, outcome in outcomes.items():
            if outcome.problem:
                self.unreadable.append(f"Cannot read {path}: {outcome.problem}")
            elif not outcome.recognised and path in named:
                self.unreadable.append(f"Cannot read {path}: its format is not known. {_HINT}")
            elif not outcome.recognised:
                self.passed_over.append(path)
            elif outcome.skipped and outcome.faults:
                self.notes.append(f"{path}: skipped records: {outcome.faults}.")
            self.notes += (f"{path}: {note}." for note in outcome.notes)

    def warnings(self) -> Iterator[str]:
        yield from self.unreadable
        yield from self.notes[:_MOST_NAMED]
        if len(self.notes) > _MOST_NAMED:
            yield f"{len(self.notes) - _MOST_NAMED:,} more like those; `audit --json` has them all."
        if files := sorted(self.passed_over):
            names = ", ".join(map(str, files[:_MOST_NAMED]))
            more = " and others; `audit --json` has them all" if files[_MOST_NAMED:] else ""
            yield f"Passed over {plural(len(files), 'file')} of no known format: {names}{more}."
