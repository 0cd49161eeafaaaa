"""Translates the editor's prompts into messages."""

import base64
import binascii
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from acp import schema

from warmline.agent.notes.mentions import attachment
from warmline.errors import InputError
from warmline.tools.base import ToolError
from warmline.tools.images import as_image
from warmline.wire.messages import Image, Text

_UNUSABLE = "Only text, and PNG, JPEG, GIF or WebP images, can be attached."


def message_of(blocks: Sequence[Any]) -> list[Text | Image]:
    parts = [part for part in map(_part, blocks) if isinstance(part, Image) or part.text.strip()]
    if not parts:
        raise InputError("The prompt is empty.")
    return parts


def _part(block: Any) -> Text | Image:
    match block:
        case schema.TextContentBlock():
            return Text(block.text)
        case schema.ResourceContentBlock():
            return Text(f"[{block.name}]({_path_or_uri(block.uri)})")
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as file):
            return attachment(_path_or_uri(file.uri), file.text)
        case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as file):
            return _image(file.blob)
        case schema.ImageContentBlock():
            return _image(block.data)
    raise InputError(_UNUSABLE)


def _path_or_uri(uri: str) -> str:
    """A local file's path, as the tools take it."""
    return unquote(uri.removeprefix("file://")) if uri.startswith("file:///") else uri


def _image(data: str) -> Image:
    try:
        image = as_image(base64.b64decode(data))
    except (binascii.Error, ToolError) as error:
        raise InputError(f"The image cannot be attached: {error}") from error
    if image is None:
        raise InputError(_UNUSABLE)
    return image
