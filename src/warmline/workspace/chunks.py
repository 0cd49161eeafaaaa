"""Cuts a file into pieces worth finding, in any language."""

import re
from collections.abc import Iterator

from warmline.search import Document
from warmline.text import decode_text
from warmline.workspace.secrets import redact_secrets
from warmline.workspace.tree import quoted

# About 400 tokens: a function or two, and most of it within a small encoder's window.
_LONGEST_CHUNK = 1_600
_SHORTEST_CHUNK = 400
# Lines that average more are minified code, or data.
_LONGEST_MEAN_LINE = 500
_DEFINED = re.compile(
    r"\b(?:class|def|enum|fn|func|function|interface|struct|trait|type) (?:\([^()\n]*\) )?(\w+)"
)


def chunks(name: str, content: bytes) -> list[Document]:
    """Split a file. Chunks hold no line numbers, so one that only moves keeps its vector."""
    if b"\0" in content or len(content) > _LONGEST_MEAN_LINE * (content.count(b"\n") + 4):
        return []
    text = redact_secrets(decode_text(content))
    lines = [line.rstrip()[:_LONGEST_CHUNK] for line in text.split("\n")]
    path, documents = quoted(name), []
    for start, end in _spans(lines):
        code = "\n".join(lines[start:end]).rstrip()
        if code:
            # Said twice, so that a definition outranks its uses.
            heading = " ".join([path, *_DEFINED.findall(code)])
            documents.append(Document(f"{path}:{start + 1}", "code", f"{heading}\n{code}"))
    return documents


def _spans(lines: list[str]) -> Iterator[tuple[int, int]]:
    """End each span before the least indented paragraph nearby, where definitions begin."""
    start = 0
    while start < len(lines):
        end, size = start, 0
        cuts = []
        while end < len(lines) and size <= _LONGEST_CHUNK:
            line = lines[end]
            if size >= _SHORTEST_CHUNK and line and not lines[end - 1]:
                cuts.append((len(line) - len(line.lstrip()), -end))
            size += len(line) + 1
            end += 1
        if cuts and end < len(lines):
            end = -min(cuts)[1]
        yield start, end
        start = end
