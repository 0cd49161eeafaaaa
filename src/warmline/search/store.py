"""What an index asks of the database that holds one collection."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

from msgspec import Struct

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vector: TypeAlias = "NDArray[np.float32]"
# Scores by document name. Higher is better.
Scores: TypeAlias = dict[str, float]


class Document(Struct, frozen=True):
    name: str
    """Unique in its collection. It is not searched, so repeat it in the text."""
    kind: str
    text: str
    """What is searched. A heading before the first ": " or line break counts for more."""
    body: str = ""
    """Carried along, such as a skill's text. A tool's is its schema: the arguments are searched."""


def digest(*parts: str) -> bytes:
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=16).digest()


def version_of(document: Document) -> bytes:
    return digest(document.kind, document.text, document.body)


class Store(Protocol):
    """One collection's documents and vectors. Methods raise WarmlineError if the database fails.

    A vector belongs to a model and the digest of a passage, so a document that is renamed, or that
    changes in a part that is not searched, keeps it.
    """

    def versions(self) -> dict[str, bytes]: ...

    def write(self, changed: Sequence[Document], removed: Sequence[str]) -> None:
        """Write in one transaction. Drops the vectors of passages that are gone."""

    def read(self, names: Sequence[str] | None = None) -> list[Document]: ...

    def without_vectors(self, model: str) -> list[Document]: ...

    def add_vectors(self, model: str, by_passage: Mapping[str, Vector]) -> None: ...

    def best_by_words(self, words: Sequence[str], limit: int) -> Scores:
        """BM25 of the best documents that hold any of the words."""

    def best_by_meaning(self, model: str, vector: Vector, limit: int) -> list[str]:
        """The names of the nearest documents, in any order."""

    def scores_by_word(self, words: Sequence[str], names: Sequence[str]) -> list[Scores]:
        """What each word adds to the BM25 of those documents that hold it."""

    def vectors(self, model: str, names: Sequence[str]) -> dict[str, Vector]: ...

    def close(self) -> None: ...
