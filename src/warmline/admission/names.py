"""Finds the names in a text that a model could not guess: identifiers, files and hashes."""

import re
from functools import lru_cache

from warmline.patterns import lazy_pattern

_SUFFIXES = "c|cc|cpp|cs|css|go|h|html|java|json|jsx?|kt|mdx?|php|py|rb|rs|sh|sql|toml|tsx?|ya?ml"
_WORD = lazy_pattern(rf"\b(?:\w[\w-]{{0,60}}\.(?:{_SUFFIXES})|\w{{6,80}})\b", re.ASCII)
_NOT_ENGLISH = lazy_pattern(r"\.|[a-z][A-Z]|[^_]_+[^_]|[a-z]\d+[a-z]")


def names_in(text: str) -> list[str]:
    """In order, and each once."""
    return [word for word in dict.fromkeys(_WORD.findall(text)) if _is_name(word)]


@lru_cache(100_000)
def _is_name(word: str) -> bool:
    return _NOT_ENGLISH.search(word) is not None
