import pytest

from tests.support.bench_fixtures import bench
from tests.support.fleets import Fleet

__all__ = ["bench"]


@pytest.fixture
def fleet(bench):
    return Fleet(bench)
