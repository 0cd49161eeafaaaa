"""The passage of a document: the part of it that is embedded."""

import re

import msgspec

from warmline.search.store import Document
from warmline.search.words import spaced

# A name or a path, ended by a colon and a space or by the line.
_HEADING = re.compile(r"(.{1,200}?)(?:: |\n)")


def passage_of(document: Document) -> str:
    """The text, with the heading spelt as words and, for a tool, the arguments after it."""
    heading = heading_of(document.text)
    passage = spaced(heading) + document.text.removeprefix(heading)
    return " ".join([passage, *_arguments(document.body)]) if document.kind == "tool" else passage


def heading_of(text: str) -> str:
    return match[1] if (match := _HEADING.match(text)) else ""


def _arguments(schema: str) -> list[str]:
    """The names and descriptions of a JSON Schema's properties. Other bodies have none."""
    try:
        properties = msgspec.json.decode(schema, type=_Schema).properties
    except (msgspec.DecodeError, RecursionError):
        return []
    return [
        f"{spaced(name)} {details.get('description', '') if isinstance(details, dict) else ''}"
        for name, details in properties.items()
    ]


class _Schema(msgspec.Struct):
    properties: dict[str, object] = {}
