"""Connects the admission pipeline, which does no I/O, to a session's folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from warmline.admission.pipeline import Admission
from warmline.session.recorder import Recorder
from warmline.tools.output import save_output


def session_admission(
    recorder: Recorder, workspace: Path, redact: Callable[[str], str]
) -> Admission:
    save = partial(save_output, recorder.project_folder / "output")
    return Admission(recorder.conversation, str(workspace), redact, save)
