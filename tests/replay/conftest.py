from tests.support.bench_fixtures import timed_bench  # noqa: F401
