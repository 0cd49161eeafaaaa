"""Someone at a harness: a scratch home, a checkout, and a process for each prompt."""

import os
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from warmline.cache.rules import providers, split_model
from warmline.errors import WarmlineError
from warmline.lab.peers.driver import Driver, Setup, fill
from warmline.lab.peers.install import Shelf
from warmline.lab.peers.isolation import Confinement, run_confined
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
    def __init__(self, driver: Driver, shelf: Shelf, folder: Path, files: dict[str, str]) -> None:
        self.home = folder / "home"
        self.workspace = folder / "shop"
        self._driver = driver
        self._shelf = shelf
        self._folder = folder
        self._processes = 0
        search_path = [*map(str, shelf.search_path(driver)), _SYSTEM_PATH]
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

    def take(self, turn: Turn, url: str, timeout: float) -> None:
        """Raises `WarmlineError` if the harness fails."""
        _write(self.workspace, turn.writes)
        names = (*turn.options, "resume") if self._processes else turn.options
        setup = self._driver.usual
        options = [self._driver.options[name] for name in names]
        for option in options:
            setup |= option
        for prompt in (*(option.prompt for option in options if option.prompt), turn.prompt):
            self._start(setup, prompt, turn.timezone, url, timeout)

    def _start(self, setup: Setup, prompt: str, timezone: str, url: str, timeout: float) -> None:
        driver = self._driver
        self._processes += 1
        provider, model_name = split_model(driver.model)
        sessions = self.home.glob(driver.session_file) if driver.session_file else ()
        values = setup.values | {
            "url": url,
            "base_url": url if providers()[provider].dialect == "anthropic" else f"{url}/v1",
            "session": next((path.name for path in sessions), ""),
            "key": KEY,
            "model": driver.model,
            "model_name": model_name,
            "home": str(self.home),
            "workspace": str(self.workspace),
            "prompt": prompt,
        }
        _write(self.home, fill(setup.files, values))
        program = self._shelf.search_path(driver)[-1] / driver.program
        output = self._folder / f"output-{self._processes}.txt"
        try:
            status = run_confined(
                [str(program), *fill(setup.arguments + driver.prompt_arguments, values)],
                Confinement(urlsplit(url).port or 80, self._folder, self._shelf.folder),
                folder=self.workspace,
                environment=self._environment | {"TZ": timezone} | fill(setup.environment, values),
                output=output,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise WarmlineError(f"still running after {timeout:.0f} seconds") from None
        if status:
            last_words = output.read_text(errors="replace").strip()[-300:]
            raise WarmlineError(f"exit status {status}: {one_line(last_words, 300)}")


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
