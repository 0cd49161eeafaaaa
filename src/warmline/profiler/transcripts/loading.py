"""Reads every transcript under some paths, with the copies among their calls marked."""

from collections.abc import Callable, Sequence
from pathlib import Path

from warmline.profiler.transcripts.copies import Claim, find_copies, mark_copies
from warmline.profiler.transcripts.discovery import find_files, nothing_found
from warmline.profiler.transcripts.formats import Transcript, complaint, read_transcript


def load_transcripts(paths: Sequence[Path], warn: Callable[[str], None]) -> list[Transcript]:
    """No paths means the default folders. Raises `InputError` where there is no call at all."""
    transcripts = [read_transcript(path) for path in find_files(paths, warn)]
    named = {path.resolve() for path in paths}
    for each in transcripts:
        is_named = each.path in named
        if said := complaint(each.path, each.problem, recognised=each.recognised, named=is_named):
            warn(said)
    if not any(transcript.calls for transcript in transcripts):
        raise nothing_found(paths, (transcript.skipped for transcript in transcripts))
    claims = [Claim.of(transcript) for transcript in transcripts]
    for transcript, copies in zip(transcripts, find_copies(claims), strict=True):
        mark_copies(transcript, copies)
    return transcripts
