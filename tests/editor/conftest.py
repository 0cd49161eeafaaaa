from tests.support.bench_fixtures import bench, timed_bench

__all__ = ["bench", "timed_bench"]
