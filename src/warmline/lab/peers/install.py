"""Installs pinned peers, each into a folder of its own. Copies elsewhere are never run."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from warmline.errors import WarmlineError
from warmline.lab.peers.driver import Driver, Package

_RUNTIMES = {"node": Package("npm", "node", "24.24.0"), "bun": Package("npm", "bun", "1.5.0")}
_FINISHED = "installed"


class InstalledPeers:
    """The folder that holds the peers."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def has(self, driver: Driver) -> bool:
        return all((folder / _FINISHED).exists() for folder in self._packages(driver))

    def search_path(self, driver: Driver) -> list[Path]:
        """Where its programs are; the last folder holds the harness's own."""
        if driver.package is None:
            return [Path(sys.executable).parent]
        return [_programs(folder, package) for folder, package in self._packages(driver).items()]

    def install(self, driver: Driver) -> None:
        # A package's install script runs on the pinned runtime, which is installed first.
        path = os.pathsep.join([*map(str, self.search_path(driver)[:-1]), os.environ["PATH"]])
        for folder, package in self._packages(driver).items():
            if (folder / _FINISHED).exists():
                continue
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            for command in _install_commands(folder, package):
                _run(command, path, package)
            (folder / _FINISHED).touch()

    def _packages(self, driver: Driver) -> dict[Path, Package]:
        named = [
            (driver.runtime, _RUNTIMES.get(driver.runtime or "")),
            (driver.name, driver.package),
        ]
        return {self.folder / f"{name}-{each.version}": each for name, each in named if each}


def version_of(driver: Driver) -> str:
    return driver.package.version if driver.package else version("warmline")


def _programs(folder: Path, package: Package) -> Path:
    return folder / ("node_modules/.bin" if package.registry == "npm" else "bin")


def _install_commands(folder: Path, package: Package) -> list[list[str]]:
    if package.registry == "npm":
        pinned = f"{package.name}@{package.version}"
        return [["npm", "install", "--prefix", str(folder), "--no-audit", "--no-fund", pinned]]
    uv, pinned = os.environ.get("UV", "uv"), f"{package.name}=={package.version}"
    # aider takes no Python past 3.12.
    return [
        [uv, "venv", "--no-project", "--python", ">=3.11,<3.13", str(folder)],
        [uv, "pip", "install", "--no-config", "--compile-bytecode", "-p", str(folder), pinned],
    ]


def _run(command: list[str], path: str, package: Package) -> None:
    if not shutil.which(command[0], path=path):
        raise WarmlineError(f"Installing {package.name} needs {command[0]}, which is not on PATH.")
    done = subprocess.run(
        command,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        complaint = done.stderr.strip()[-1000:]
        raise WarmlineError(f"{package.name} {package.version} did not install:\n{complaint}")
