"""Reads every transcript under some paths, with the copies among their calls marked."""

from collections.abc import Callable, Sequence
from pathlib import Path

from warmline.profiler.transcripts.copies import Claim, find_copies, mark_copies
from warmline.profiler.transcripts.discovery import find_files, nothing_found
from warmline.profiler.transcripts.formats import Transcript, read_transcript


def load_transcripts(paths: Sequence[Path], warn: Callable[[str], None]) -> list[Transcript]:
    """No paths means the default folders. Raises `InputError` where there is no call at all."""
    transcripts = [read_transcript(path) for path in find_files(paths, warn)]
    named = {path.resolve() for path in paths}
    for each in transcripts:
        if each.problem or (each.path in named and not each.recognised):
            warn(f"Cannot read {each.path}: {each.problem or 'its format is not known'}")
    if not any(transcript.calls for transcript in transcripts):
        raise nothing_found(paths)
    claims = [Claim.of(transcript) for transcript in transcripts]
    for transcript, copies in zip(transcripts, find_copies(claims), strict=True):
        mark_copies(transcript, copies)
    return transcripts
