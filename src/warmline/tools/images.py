"""Image files, as the providers take them."""

import base64
import re

from warmline.tools.base import ToolError
from warmline.wire.messages import Image

# Anthropic's limit of 5 MB is on the base64.
_MOST_BYTES = 3_750_000
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def as_image(content: bytes) -> Image | None:
    """None if this is no image. The content decides, since providers check it against the type."""
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, content):
            if len(content) > _MOST_BYTES:
                raise ToolError(f"The image is over {_MOST_BYTES:,} bytes. Scale it down first.")
            return Image(media_type, base64.b64encode(content).decode())
    return None
