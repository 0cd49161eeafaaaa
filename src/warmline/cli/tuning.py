"""The steps of `warmline tune`. Each prints as it goes, or adds to the one JSON object."""

import os
import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Self

import click
import msgspec

from warmline.cli.overrides import warn
from warmline.cli.transcripts import Progress, nothing_matches
from warmline.config.load import load_settings
from warmline.config.places import Home, repository_root
from warmline.errors import InputError, WarmlineError
from warmline.profiler.audit.pricing import Pricing
from warmline.profiler.audit.rows import Filter
from warmline.profiler.transcripts.loading import load_transcripts
from warmline.profiler.tune import screen
from warmline.profiler.tune.advice import advise, pruning
from warmline.profiler.tune.editing import Draft, History, plan, plan_undo
from warmline.profiler.tune.obstacles import obstacles
from warmline.profiler.tune.settings import Change, parse_change
from warmline.text import printable

_COLOURS = {"+": "green", "-": "red"}


class Tuning:
    def __init__(self, *, as_json: bool, asks: bool) -> None:
        self._as_json = as_json
        self._asks = asks
        self._home = Home.find()
        self._history = History(self._home.state)
        self._report: dict[str, object] = {}
        self._has_spoken = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """A failed check still has a report."""
        if self._as_json and self._report:
            click.echo(msgspec.json.encode(self._report))

    def choose(self, texts: Sequence[str]) -> list[Change]:
        changes: dict[str, Change] = {}
        for change in map(parse_change, texts):
            if changes.setdefault(change.setting.name, change) != change:
                raise InputError(f"{change.setting.name} is given two values.")
        self._report |= {"changes": [str(change) for change in changes.values()]}
        return list(changes.values())

    def recommend(
        self, paths: Sequence[Path], only: Filter, columns: dict[str, str]
    ) -> list[Change]:
        settings = load_settings(self._home, repository_root(Path.cwd()), os.environ, warn)
        transcripts = load_transcripts(paths, warn, columns, Progress())
        pricing = Pricing(settings.models)
        if not (advice := advise(transcripts, only, pricing, settings, os.environ)):
            raise nothing_matches()
        pruned = pruning(transcripts, only, pricing)
        self._report |= {"basis": "simulated", "roles": advice, "pruning": pruned}
        self._say(screen.recommendations(advice, pruned))
        return self.choose([each.setting for each in advice if each.setting])

    def verify(self, changes: Sequence[Change], peers_dir: Path | None) -> None:
        from warmline.lab.peers import isolation
        from warmline.lab.peers.install import InstalledPeers
        from warmline.lab.verify import verify

        if not changes:
            self._say("There is no change to verify. Name one with --set.")
            return
        if not isolation.is_available():
            warn("Bubblewrap does not run here, so the client is not kept off the network.")
        installed, proofs = InstalledPeers(peers_dir or self._home.state / "peers"), []
        for change in changes:
            click.echo(f"Running {change.setting.agent} with {change}, and a control…", err=True)
            with tempfile.TemporaryDirectory(prefix="tune-", ignore_cleanup_errors=True) as folder:
                proofs.append(verify(change, Path(folder), installed))
            self._report["verification"] = proofs
            self._say(str(proofs[-1]))
        if failed := [proof.setting for proof in proofs if not proof.verified]:
            raise WarmlineError(f"Not verified: {', '.join(failed)}. Nothing was changed.")

    def offer(self, changes: Sequence[Change], *, apply: bool) -> None:
        draft, steps = plan(changes, os.environ)
        self._report |= {"diff": draft.diff(), "written": False}
        for obstacle in obstacles(changes, repository_root(Path.cwd()), os.environ):
            warn(obstacle)
        if not steps:
            if changes:
                self._say("That is already set.")
        elif not apply:
            self._say(_coloured(draft.diff()))
            self._say("Nothing was changed. Add --apply to write this.")
        elif self._agrees(draft, "Apply this?"):
            self._history.apply(draft, steps)
            self._report["written"] = True
            in_shell = any(change.setting.is_variable for change in changes)
            self._say(
                f"Applied. It holds for new sessions{', in a new shell' if in_shell else ''}.\n"
                "To take it back: warmline tune --undo\n"
                f"To measure it later: warmline compare --at {datetime.now():%Y-%m-%dT%H:%M}"
            )

    def undo(self) -> None:
        draft = plan_undo(self._history.last(), warn)
        self._report |= {"diff": draft.diff(), "written": False}
        if draft.changed and not self._agrees(draft, "Undo this?"):
            return
        self._history.undo(draft)
        self._report["written"] = bool(draft.changed)
        self._say("Undone." if draft.changed else "Nothing of the last change was left to undo.")

    def _agrees(self, draft: Draft, question: str) -> bool:
        if self._asks or not self._as_json:
            self._say(_coloured(draft.diff()), asking=True)
        try:
            agreed = not self._asks or click.confirm(f"\n{question}", err=True)
        except click.Abort as abort:
            if isinstance(abort.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            click.echo(err=True)
            raise InputError("No answer came. Add --yes to go on without a question.") from None
        if not agreed:
            self._say("Nothing was changed.")
        return agreed

    def _say(self, text: str, *, asking: bool = False) -> None:
        if asking or not self._as_json:
            click.echo(f"\n{text}" if self._has_spoken else text, err=self._as_json)
            self._has_spoken = True


def _coloured(diff: str) -> str:
    lines = printable(diff).splitlines()
    return "\n".join(click.style(line, fg=_COLOURS.get(line[0])) for line in lines)
