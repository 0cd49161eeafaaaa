"""Signed reasoning. A signature covers the text, what preceded it, and the reasoning before it."""

from collections.abc import Iterator, Sequence

import msgspec

from warmline.wire.prompt import Block, digest


def sign(text: str, before: Sequence[Block]) -> str:
    prefix, previous = "", ""
    for block in before:
        if block.type == "reasoning":
            previous = digest(_signature(block).encode())
        else:
            prefix = digest(prefix.encode(), block.digest.encode())
    return f"{digest(text.encode())}.{prefix}.{previous}"


def altered(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        if block.type == "reasoning":
            text = msgspec.json.decode(block.content).get("thinking")
            if text is not None and not _signature(block).startswith(digest(text.encode())):
                yield block


def unbound(blocks: Sequence[Block]) -> Iterator[Block]:
    """Reasoning may be removed from the start or the end of a history, but not from its middle."""
    prefix, previous = "", None
    for block in blocks:
        if block.type != "reasoning":
            prefix = digest(prefix.encode(), block.digest.encode())
            continue
        signature = _signature(block)
        signed_prefix, _, signed_previous = signature.partition(".")[2].partition(".")
        if signed_prefix != prefix or previous not in (None, signed_previous):
            yield block
        else:
            previous = digest(signature.encode())


def _signature(block: Block) -> str:
    return str(msgspec.json.decode(block.content).get("signature", ""))
