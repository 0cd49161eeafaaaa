from tests.support.bench_fixtures import bench
from tests.support.postgres import postgres_server, postgres_url

__all__ = ["bench", "postgres_server", "postgres_url"]
