import pytest

from tests.support.workbench import Workbench
from warmline.config.settings import SandboxSettings
from warmline.tools.jobs import list_jobs
from warmline.tools.sandbox import why_unavailable


@pytest.fixture
async def bench(tmp_path):
    workspace = tmp_path.resolve() / "work"
    workspace.mkdir()
    bench = Workbench(workspace)
    yield bench
    for job in list_jobs(bench.context.jobs_folder):
        await job.kill()


@pytest.fixture
def boxed(bench):
    bench.set(sandbox=SandboxSettings())
    if reason := why_unavailable(bench.context):
        pytest.skip(reason)
    return bench


@pytest.fixture(params=["bench", "boxed"])
def either(request, bench):
    """With the sandbox, and without."""
    return request.getfixturevalue(request.param)
