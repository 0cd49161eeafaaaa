"""Image files, as the providers take them."""

import base64
import io
import re

from warmline.tools.base import ToolError
from warmline.wire.messages import Image

# Anthropic's limit of 5 MB is on the base64.
_MOST_BYTES = 3_750_000
# Providers scale down to about this themselves, so little is lost.
_LONGEST_SIDE = 2000
_MOST_PIXELS = 80_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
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
                media_type, content = "image/jpeg", _scaled_down(content)
            return Image(media_type, base64.b64encode(content).decode())
    return None


def _scaled_down(content: bytes) -> bytes:
    """As a JPEG that always fits. Transparent parts become white."""
    import PIL.Image
    import PIL.ImageOps

    try:
        picture = PIL.Image.open(io.BytesIO(content), formats=_FORMATS)
        if picture.width * picture.height > _MOST_PIXELS:
            raise ValueError(picture.size)
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        upright = PIL.ImageOps.exif_transpose(picture).convert("RGBA")
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise ToolError(
            f"The image is over {_MOST_BYTES:,} bytes, and cannot be scaled down: "
            "it is damaged, or has too many pixels."
        ) from error
    flat = PIL.Image.new("RGB", upright.size, "white")
    flat.paste(upright, mask=upright)
    flat.save(scaled := io.BytesIO(), "JPEG", quality=85)
    return scaled.getvalue()
