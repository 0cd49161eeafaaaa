"""Each MCP server's tools as they last were, so that a session need not start it to know them."""

from pathlib import Path

import msgspec
from msgspec import Struct

from warmline.storage import write_private
from warmline.wire.messages import Json

FORMAT = 1


class RemoteTool(Struct, frozen=True):
    name: str
    description: str
    schema: Json
    read_only: bool = False


class Listing(Struct, frozen=True):
    format: int
    listed_at: float
    tools: list[RemoteTool]


def read_listing(path: Path) -> Listing | None:
    """Read a cached listing. One that is damaged, or from a newer Warmline, is made again."""
    try:
        listing = msgspec.json.decode(path.read_bytes(), type=Listing)
    except (OSError, msgspec.DecodeError):
        return None
    return listing if listing.format == FORMAT else None


def write_listing(path: Path, listing: Listing) -> None:
    write_private(path, msgspec.json.encode(listing))
