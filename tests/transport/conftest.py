from tests.support.bench_fixtures import bench, timed_bench
from tests.support.gateway import gateway

__all__ = ["bench", "gateway", "timed_bench"]
