"""Reads a usage export of any format in `formats.toml`."""

from collections import Counter
from collections.abc import Iterable, Iterator

from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.exports.batch import Batch
from warmline.profiler.transcripts.exports.fields import Fields
from warmline.profiler.transcripts.exports.files import csv_batches, json_batches
from warmline.profiler.transcripts.exports.formats import ExportFormat, format_of, missing_columns
from warmline.profiler.transcripts.exports.table import Table
from warmline.profiler.transcripts.source import Source, UnknownFormatError
from warmline.text import plural

# Telemetry can open with many events that are not calls.
_BATCHES_TO_SNIFF = 20
# Looking at every column takes as long as reading those that are needed, so it is done in samples.
_BATCHES_A_SAMPLE = 50


def read(source: Source) -> Iterator[list[BilledCall]]:
    if source.is_json:
        table = _load(source, json_batches(source), "record")
    else:
        batches = csv_batches(source, lambda header: bool(format_of(header, source.columns)))
        table = _load(source, batches, "line")
    done = 0
    for part in table.parts():
        yield part
        done += len(part)
        source.show_progress(done / len(table))


def _load(source: Source, batches: Iterable[Batch], unit: str) -> Table:
    export: ExportFormat | None = None
    table: Table | None = None
    unused: dict[str, None] = {}
    examined: set[str] = set()
    gaps: Counter[str] = Counter()
    passed = 0
    for number, batch in enumerate(batches):
        export = export or format_of(batch, source.columns)
        if export is None:
            passed += len(batch.numbers)
            if number >= _BATCHES_TO_SNIFF:
                break
            continue
        if table is None:
            table, source.origin = Table(export), export.name
            if missing := missing_columns(batch, source.columns):
                source.note(f"--column was not applied, as it has no column {', '.join(missing)}")
        calls = Fields(batch, export, unit).calls_only()
        billed = calls and calls.billed_only()
        source.skip("not a call", passed + len(batch.numbers) - len(calls))
        source.skip("nothing billed", len(calls) - len(billed))
        passed = 0
        if billed:
            table.add(billed)
            gaps.update(billed.gaps())
            if number % _BATCHES_A_SAMPLE == 0 or not batch.names <= examined:
                examined |= batch.names
                unused |= dict.fromkeys(billed.unused())
    if table is None:
        raise UnknownFormatError
    for gap, count in (+gaps).items():
        source.note(f"{gap} in {plural(count, unit)}")
    if unused:
        names = ", ".join(unused)
        source.note(f"columns that look like tokens or money were not used: {names}. See --column")
    return table
