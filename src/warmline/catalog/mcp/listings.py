"""What each MCP server last offered, so that a session need not start it to know."""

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


class RemoteResource(Struct, frozen=True):
    name: str
    description: str
    uri: str
    variables: tuple[str, ...] = ()
    """Those that the URI holds in braces, if it is a template."""


class RemotePrompt(Struct, frozen=True):
    name: str
    description: str
    arguments: tuple[str, ...] = ()
    required: tuple[str, ...] = ()


class Listing(Struct, frozen=True):
    format: int
    listed_at: float
    tools: list[RemoteTool]
    resources: list[RemoteResource] = []
    prompts: list[RemotePrompt] = []
    instructions: str = ""
    """The server's advice on using its tools."""


def read_listing(path: Path) -> Listing | None:
    """Read a cached listing. One that is damaged, or from a newer Warmline, is made again."""
    try:
        listing = msgspec.json.decode(path.read_bytes(), type=Listing)
    except (OSError, msgspec.DecodeError):
        return None
    return listing if listing.format == FORMAT else None


def write_listing(path: Path, listing: Listing) -> None:
    write_private(path, msgspec.json.encode(listing))
