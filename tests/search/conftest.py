import pytest

from tests.support.postgres import postgres_server, postgres_url
from tests.support.tiny_model import write_tiny_model
from warmline.search import open_index

__all__ = ["postgres_server", "postgres_url"]


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "state" / "index.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def opened(warnings):
    """Like `open_index`, but it collects the warnings and closes the index afterwards."""
    indexes = []

    def opened(place, embeddings=None, collection="tools"):
        indexes.append(open_index(place, collection, embeddings, warnings.append))
        return indexes[-1]

    yield opened
    for index in indexes:
        index.close()
