"""Ordering candidates by words and meaning together.

The three weights were chosen on queries from the Berkeley Function Calling Leaderboard, none of
which is in the benchmark (benchmarks/results/catalog.md). Recall changes little around them.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from warmline.search.store import Scores, Vector

# Cosine similarity that one point of BM25 is worth. Neither is rescaled, so a query with only a
# weak match in words is decided by meaning.
_WORD_WEIGHT = 0.03
# A request often needs several tools. Each result takes these shares of the words and the meaning
# that it matched, which gives the next place to something that answers the rest.
_WORDS_TAKEN = 0.25
_MEANING_TAKEN = 0.1


def rank(
    query: Vector,
    names: Sequence[str],
    vectors: Mapping[str, Vector],
    scores_by_word: Sequence[Scores],
    limit: int,
) -> list[str]:
    """Order names, the best first. Ties keep their order in `names`."""
    # A document that is not embedded yet counts as an average one.
    unembedded = np.mean([*vectors.values()] or [query], axis=0)
    meanings = np.array([vectors.get(name, unembedded) for name in names], np.float64)
    words = np.array([[scores.get(name, 0.0) for scores in scores_by_word] for name in names])
    similarity = meanings @ query
    weights = np.full(len(scores_by_word), _WORD_WEIGHT)
    chosen: list[int] = []
    for _ in range(min(limit, len(names))):
        # Rounded, so that the order of a sum cannot decide a tie.
        score = (similarity + words @ weights).round(9)
        score[chosen] = -np.inf
        best = int(score.argmax())
        chosen.append(best)
        weights[words[best] > 0] *= 1 - _WORDS_TAKEN
        similarity -= _MEANING_TAKEN * similarity[best] * (meanings @ meanings[best])
    return [names[row] for row in chosen]
