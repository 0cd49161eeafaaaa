"""Connects the admission pipeline, which does no I/O, to a session's folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from warmline.admission.calls import OutputKind
from warmline.admission.pipeline import Admission
from warmline.agent.execution.threads import in_daemon_thread
from warmline.session.recorder import Recorder
from warmline.tools.output import save_output

_HUGE_CHARACTERS = 200_000


def session_admission(
    recorder: Recorder, workspace: Path, redact: Callable[[str], str]
) -> Admission:
    save = partial(save_output, recorder.project_folder / "output")
    return Admission(recorder.conversation, str(workspace), redact, save)


async def admitted_output(admission: Admission, text: str, kind: OutputKind = "messages") -> str:
    """`Admission.output`. Megabytes go to a thread, so that Ctrl-C works meanwhile."""
    admit = partial(admission.output, text, kind)
    return admit() if len(text) < _HUGE_CHARACTERS else await in_daemon_thread(admit)
