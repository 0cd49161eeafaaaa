"""Any client's request body, as the provider's cache sees it: a run of blocks in cache order."""

from hashlib import sha256
from typing import Literal, TypeAlias

from msgspec import Struct

from warmline.wire.messages import Json

Section: TypeAlias = Literal["tools", "system", "messages"]
BlockType: TypeAlias = Literal[
    "tool", "text", "image", "reasoning", "tool_call", "tool_result", "other"
]


# An image is billed by its pixels, at about 1,600 tokens, whatever the length of its base64.
IMAGE_SIZE = 6_400
ATTRIBUTION = b"x-anthropic-billing-header"


class Block(Struct, frozen=True):
    section: Section
    path: str
    """Where the block stands in the body, such as `messages[2].content[0]`."""
    role: str
    type: BlockType
    content: bytes
    """The text of a text block. Compact JSON for any other, with keys sorted only where their
    order never reaches the model."""
    digest: str
    """Equal for two blocks exactly when the provider takes them for the same."""
    size: int
    """Bytes of content, with each image counted as `IMAGE_SIZE`."""
    marker: str | None = None
    """The lifetime that a marker here asks for: "" for the default, None without a marker."""


class Prompt(Struct, frozen=True):
    dialect: str
    model: str
    parameters: Json
    """The settings outside the blocks that the cache depends on, the cache key among them."""
    blocks: list[Block]
    implicit_marker: str | None = ""
    """The lifetime of the marker that OpenAI adds by itself; None where it was told not to."""
    attribution: Block | None = None
    """Claude Code's billing line. It is not among the blocks, since Anthropic drops it."""
    held_history: str | None = None
    """The field that points to history which the server holds, and the body therefore lacks."""


def digest(*pieces: bytes) -> str:
    # 64 bits: ample to tell one conversation's blocks apart, and short enough to log.
    return sha256(b"\0".join(pieces)).hexdigest()[:16]
