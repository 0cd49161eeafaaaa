import pytest

from tests.support.bench_fixtures import bench
from tests.support.postgres import postgres_server, postgres_url
from tests.support.projects import Project

__all__ = ["bench", "postgres_server", "postgres_url"]


@pytest.fixture
async def project(tmp_path):
    project = Project(tmp_path / "repo")
    yield project
    await project.close()
