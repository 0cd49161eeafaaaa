import pytest

from tests.support.projects import Project


@pytest.fixture
async def project(tmp_path):
    project = Project(tmp_path / "repo")
    yield project
    await project.close()
