"""A real PostgreSQL with pgvector.

WARMLINE_TEST_POSTGRES names a running server, as a superuser's URL. Without it, one is started
from WARMLINE_TEST_CACHE/postgresql (default `.cache/postgresql`), where .ci/run installs it.
"""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

_CACHE = Path(os.environ.get("WARMLINE_TEST_CACHE") or Path(__file__).parents[2] / ".cache")
PROGRAMS = _CACHE.resolve() / "postgresql" / "bin"
INSTALL = "micromamba create -p .cache/postgresql -c conda-forge postgresql pgvector"


class Server:
    """It listens only on a socket in its own folder."""

    def __init__(self, folder):
        self.folder = folder
        self.url = f"postgresql:///postgres?host={folder}&user=postgres"
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")

    def start(self):
        options = f"-k {self.folder} -c listen_addresses='' -c fsync=off"
        self._run("pg_ctl", "--wait", "--log=log", f"--options={options}", "start")

    def stop(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "--wait", "--mode=fast", "stop")

    def _run(self, program, *arguments):
        command = [PROGRAMS / program, "--pgdata=data", *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )


@contextmanager
def own_server():
    if not PROGRAMS.is_dir():
        pytest.skip(f"needs PostgreSQL with pgvector: {INSTALL}")
    with tempfile.TemporaryDirectory(prefix="warmline-pg-") as folder:
        server = Server(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()


@contextmanager
def new_database(server_url):
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{server_url}{'&' if '?' in server_url else '?'}dbname={name}"
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def postgres_server():
    if url := os.environ.get("WARMLINE_TEST_POSTGRES"):
        yield url
    else:
        with own_server() as server:
            yield server.url


@pytest.fixture
def postgres_url(postgres_server):
    """An empty database."""
    with new_database(postgres_server) as url:
        yield url
