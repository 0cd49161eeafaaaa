"""Recall on public labelled queries, and the cost of a search over 10,000 entries."""

import os
import random
import sqlite3
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from warmline.search import Document, open_index
from warmline.search.evaluation import evaluate, read_queries, read_tools
from warmline.search.models import DEFAULT_MODEL, load_model
from warmline.search.words import query_words, words_of

SETS = (("toole", "queries"), ("toole", "queries_multi"), ("livemcpbench", "queries"))
ENTRIES = 10_000
TIMED_QUERIES = 100
CACHE = Path(os.environ.get("WARMLINE_TEST_CACHE") or ".cache")
# Kept between runs, so that each entry is embedded once.
INDEX = CACHE / "search-benchmark.sqlite"


def recall(data: Path) -> None:
    print(f"{'Recall@5':<32}{'words':>8}{'hybrid':>8}")
    for source, file in SETS:
        scores = []
        for model in ("off", DEFAULT_MODEL):
            with closing(open_index(INDEX, source, model, sys.exit)) as index:
                index.sync(read_tools(data / source / "catalog.jsonl"))
                scores.append(evaluate(index, read_queries(data / source / f"{file}.jsonl")))
        print(f"{source + '/' + file:<32}", *(f"{s.recall_at_5:7.1%}" for s in scores), flush=True)
        if scores[0].recall_at_5_by_step is not None:
            print(f"{'  by step':<32}", *(f"{s.recall_at_5_by_step:7.1%}" for s in scores))


def large_catalog(data: Path) -> list[Document]:
    """The real tools over and over. Copies share a vector, but each is stored and compared."""
    tools = [tool for path in sorted(data.glob("*/catalog.jsonl")) for tool in read_tools(path)]
    copies = (tools[number % len(tools)] for number in range(ENTRIES))
    return [Document(str(n), "tool", tool.text, tool.body) for n, tool in enumerate(copies)]


def speed(data: Path) -> None:
    documents = large_catalog(data)
    hybrid, words = (open_index(INDEX, "large", m, sys.exit) for m in (DEFAULT_MODEL, "off"))
    hybrid.sync(documents)
    embed = load_model(DEFAULT_MODEL).embed_query
    bare = sqlite3.connect(":memory:")
    bare.execute("CREATE VIRTUAL TABLE tools USING fts5 (text, tokenize = 'porter unicode61')")
    bare.executemany(
        "INSERT INTO tools VALUES (?)", ([" ".join(words_of(each.text))] for each in documents)
    )

    def bare_query(query: str) -> object:
        match = " OR ".join(f'"{word}"' for word in query_words(query))
        select = "SELECT rowid FROM tools WHERE tools MATCH ? ORDER BY rank LIMIT 5"
        return bare.execute(select, [match]).fetchall()

    sides: dict[str, Callable[[str], object]] = {
        "bare FTS5 query": bare_query,
        "one embedding": embed,
        "search by words": words.search,
        "hybrid search": hybrid.search,
    }
    labelled = [read_queries(data / source / f"{file}.jsonl") for source, file in SETS]
    queries = [text for each in labelled for q in each for text in q.steps or [q.query]]
    hybrid.search("load the vectors")
    wall, cpu = ({side: [] for side in sides} for _ in range(2))
    for query in random.Random(0).sample(queries, TIMED_QUERIES):
        for side, search in sides.items():
            started, used = time.perf_counter(), time.process_time()
            search(query)
            wall[side].append(time.perf_counter() - started)
            cpu[side].append(time.process_time() - used)
    print(f"\n{f'Mean ms over {ENTRIES:,} entries':<32}{'wall':>8}{'CPU':>8}")
    means = [{side: statistics.mean(t[side]) * 1000 for side in sides} for t in (wall, cpu)]
    for side in sides:
        print(f"{side:<32}", *(f"{mean[side]:7.1f}" for mean in means))
    ratios = (m["hybrid search"] / (m["bare FTS5 query"] + m["one embedding"]) for m in means)
    print(f"{'hybrid / (FTS5 + embedding)':<32}", *(f"{ratio:6.2f}x" for ratio in ratios))


if __name__ == "__main__":
    if not os.environ.get("WARMLINE_DATA"):
        print("Skipped: set WARMLINE_DATA to the folder that holds retrieval/.")
        sys.exit()
    for measure in (recall, speed):
        measure(Path(os.environ["WARMLINE_DATA"]) / "retrieval")
