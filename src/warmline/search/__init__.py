"""Ranked search over named texts: catalog entries and chunks of code.

An index lives in a SQLite file or in PostgreSQL. It ranks by words (BM25) and, given an embedding
model, by meaning as well. Calls block, and may be made from any thread.

KV cache effect: none. Results reach the model only as appended tool results and notes.
"""

from warmline.search.index import Index, Progress, open_index
from warmline.search.store import Document

__all__ = ["Document", "Index", "Progress", "open_index"]
