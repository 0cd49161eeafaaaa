from tests.support.bench_fixtures import timed_bench

__all__ = ["timed_bench"]
