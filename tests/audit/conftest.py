import pytest

from tests.support.bench_fixtures import timed_bench
from tests.support.transcripts import Corpus, prompt, reply, write

__all__ = ["timed_bench"]

HOSTILE = '=1+1</script><img src=x onerror="document.title=1">\x1b[2J'


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    corpus = Corpus(tmp_path_factory.mktemp("corpus"))
    for day in range(6):
        corpus.add_session(120, day=day)
    return corpus.folder


@pytest.fixture
def hostile(tmp_path):
    place = {"cwd": HOSTILE, "sessionId": HOSTILE}
    records = [
        prompt(0, f"My secret plan {HOSTILE}", **place),
        reply("a", 0, 0, 20_000, **place),
        reply("b", 9, 0, 21_000, model=HOSTILE, **place),
    ]
    return write(tmp_path / "s.jsonl", records)
