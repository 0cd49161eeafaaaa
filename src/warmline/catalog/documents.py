"""Entries as a search index or the team's database holds them."""

import msgspec
from msgspec.structs import replace

from warmline.catalog.entries import TEAM, Entry, Kind, plain_name
from warmline.catalog.markdown import parse_entry, render_entry
from warmline.errors import InputError
from warmline.search import Document

COLLECTION = "catalog"
_TEXTS: dict[str, Kind] = {"skill": "skill", "agent": "agent", "policy": "policy"}


def to_document(entry: Entry) -> Document:
    body = (
        render_entry(entry) if entry.schema is None else msgspec.json.encode(entry.schema).decode()
    )
    return Document(entry.name, entry.kind, f"{entry.name}: {entry.description}", body)


def from_team(document: Document) -> Entry:
    """Only ever text: a tool from the database has no server, and so cannot be called."""
    name = plain_name(document.name)
    description = document.text.removeprefix(f"{document.name}: ")
    if document.kind not in _TEXTS:
        body = (
            "The team's catalog describes this tool, but no server here offers it. To call it, the "
            f"user must add its server under [mcp].\n{description}\nArguments: {document.body}"
        )
        return Entry(name, "tool", description, group=TEAM, body=body)
    kind = _TEXTS[document.kind]
    if not document.body.startswith("---"):
        return Entry(name, kind, description, group=TEAM, body=document.body or description)
    try:
        return replace(parse_entry(document.body, kind, name), name=name, group=TEAM)
    except InputError as error:
        raise InputError(f"Skipped the team's {kind} {name}: {error}.") from error
