"""A simulated user of a harness: a scratch home, a checkout, and a process for each prompt."""

import os
import subprocess
from contextlib import AbstractContextManager
from pathlib import Path
from urllib.parse import urlsplit

from warmline.cache.rules import providers, split_model
from warmline.errors import WarmlineError
from warmline.lab.peers.driver import Driver, fill
from warmline.lab.peers.install import InstalledPeers
from warmline.lab.peers.isolation import Confinement, confined
from warmline.lab.peers.repository import COMMIT_SUBJECT
from warmline.lab.peers.scenarios import Turn
from warmline.text import one_line

KEY = "lab-dummy-key"
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# Every checkout gets the same commit, as clones would.
_GIT = {
    f"GIT_{person}_{field}": value
    for person in ("AUTHOR", "COMMITTER")
    for field, value in (
        ("NAME", "Lab"),
        ("EMAIL", "lab@example.invalid"),
        ("DATE", "@1796115600 +0000"),
    )
}


class User:
    def __init__(
        self, driver: Driver, installed: InstalledPeers, folder: Path, files: dict[str, str]
    ) -> None:
        self.home = folder / "home"
        self.workspace = folder / "shop"
        self._driver = driver
        self._installed = installed
        self._folder = folder
        self._processes = 0
        self._resumes = False
        search_path = [*map(str, installed.search_path(driver)), _SYSTEM_PATH]
        self._environment = _GIT | {
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "PATH": os.pathsep.join(search_path),
            "PWD": str(self.workspace),
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "SHELL": "/bin/bash",
        }
        for each in (self.home, self.workspace, folder / "tmp"):
            each.mkdir(parents=True)
        _write(self.workspace, files)
        for step in (["init", "-b", "main"], ["add", "."], ["commit", "-m", COMMIT_SUBJECT]):
            subprocess.run(
                ["git", *step],
                cwd=self.workspace,
                env=self._environment,
                capture_output=True,
                check=True,
            )

    def begin_session(self) -> None:
        self._resumes = False

    def take(self, turn: Turn, url: str, timeout: float) -> None:
        """Raises `WarmlineError` if the harness fails."""
        _write(self.workspace, turn.writes)
        commands = (self._driver.options[name].prompt for name in turn.options)
        for prompt in (*filter(None, commands), turn.prompt):
            try:
                with self.started(turn, url, prompt) as process:
                    status = process.wait(timeout)
            except subprocess.TimeoutExpired:
                raise WarmlineError(f"still running after {timeout:.0f} seconds") from None
            if status:
                raise WarmlineError(f"exit status {status}: {self.last_words()}")

    def started(
        self, turn: Turn, url: str, prompt: str | None
    ) -> AbstractContextManager[subprocess.Popen[bytes]]:
        """A process set up for this turn. Without a prompt, it is talked to through pipes."""
        driver = self._driver
        setup = driver.usual
        for name in (*turn.options, "resume") if self._resumes else turn.options:
            setup |= driver.options[name]
        self._resumes = True
        self._processes += 1
        values = setup.values | self._values(url) | {"prompt": prompt}
        _write(self.home, fill(setup.files, values))
        program = self._installed.search_path(driver)[-1] / driver.program
        arguments = setup.arguments + (driver.prompt_arguments if prompt else ())
        return confined(
            [str(program), *fill(arguments, values)],
            Confinement(urlsplit(url).port or 80, self._folder, self._installed.folder),
            folder=self.workspace,
            environment=self._environment | {"TZ": turn.timezone} | fill(setup.environment, values),
            output=self._output,
            piped=prompt is None,
        )

    def last_words(self) -> str:
        return one_line(self._output.read_text(errors="replace").strip()[-300:], 300)

    @property
    def _output(self) -> Path:
        return self._folder / f"output-{self._processes}.txt"

    def _values(self, url: str) -> dict[str, str]:
        driver = self._driver
        provider, model_name = split_model(driver.model)
        sessions = self.home.glob(driver.session_file) if driver.session_file else ()
        return {
            "url": url,
            "base_url": url if providers()[provider].dialect == "anthropic" else f"{url}/v1",
            "session": max(sessions, key=os.path.getmtime, default=Path()).name,
            "key": KEY,
            "model": driver.model,
            "model_name": model_name,
            "home": str(self.home),
            "workspace": str(self.workspace),
        }


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
