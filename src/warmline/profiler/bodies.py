"""Reads another client's request body within limits of size and depth, and detects its dialect."""

import io
import zlib

import msgspec
from msgspec.structs import replace

from warmline.errors import InputError
from warmline.wire.dialects.dialect import has_messages
from warmline.wire.dialects.registry import DIALECTS
from warmline.wire.layout import PromptReader
from warmline.wire.messages import Json
from warmline.wire.parser import WRONG_SHAPE
from warmline.wire.prompt import Prompt

# Twice Anthropic's limit on a request, and ten times the depth of an elaborate tool schema.
MOST_BYTES = 64_000_000
MOST_DEPTH = 200
TOO_LARGE = f"larger than {MOST_BYTES // 1_000_000} MB"
_TOO_DEEP = f"nested more than {MOST_DEPTH} levels deep"

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")


class UnreadableError(InputError):
    """The message completes the sentence "The body is ..."."""


def detect_dialect(body: bytes) -> str | None:
    """None for plain messages, which Anthropic and Chat Completions write alike."""
    fields = _parse(body)
    for name, dialect in DIALECTS.items():
        if dialect.recognises(fields, body):
            return name
    if not has_messages(fields):
        raise UnreadableError("not a model request: it has no `messages`, `input` or `contents`")
    return None


def limited_reader(dialect: str) -> PromptReader:
    return PromptReader(dialect, check_depth)


def read_prompt(reader: PromptReader, body: bytes, model: str = "") -> Prompt:
    _check_size(body)
    try:
        prompt = reader.read(body)
    except RecursionError as error:
        raise UnreadableError(_TOO_DEEP) from error
    except msgspec.ValidationError as error:
        raise UnreadableError(f"unreadable: not a model request ({error})") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UnreadableError(f"unreadable: not valid JSON ({error})") from error
    except WRONG_SHAPE as error:
        raise UnreadableError("unreadable: a message or tool has the wrong shape") from error
    if not (prompt.blocks or prompt.held_history):
        raise UnreadableError("unreadable: it holds no prompt")
    if not all(isinstance(block.marker, str) for block in prompt.blocks if block.marker):
        raise UnreadableError("unreadable: a marker's ttl is not a string")
    return replace(prompt, model=model or prompt.model)


def decompressed(body: bytes, encoding: str) -> bytes:
    """Undoes a Content-Encoding, stopping at the size limit. A cut body gives what it holds."""
    import brotli  # type: ignore[import-untyped]
    import zstandard

    most = MOST_BYTES + 1
    try:
        match encoding.strip().lower():
            case "" | "identity":
                plain = body
            case "gzip" | "deflate":
                plain = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, most)
            case "br":
                plain = brotli.Decompressor().process(body, output_buffer_limit=most)
            case "zstd":
                decompressor = zstandard.ZstdDecompressor()
                plain = decompressor.stream_reader(io.BytesIO(body), read_across_frames=True).read(
                    most
                )
            case _:
                raise UnreadableError("unreadable: its Content-Encoding is unknown")
    except (zlib.error, brotli.error, zstandard.ZstdError) as error:
        raise UnreadableError("unreadable: it does not decompress") from error
    if len(plain) > MOST_BYTES:
        raise UnreadableError(TOO_LARGE)
    return plain


def _parse(body: bytes) -> Json:
    _check_size(body)
    check_depth(body, 0)
    try:
        return msgspec.json.decode(body, type=Json)
    except msgspec.ValidationError as error:
        raise UnreadableError(f"not a model request ({error})") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UnreadableError(f"not valid JSON ({error})") from error


def _check_size(body: bytes) -> None:
    if len(body) > MOST_BYTES:
        raise UnreadableError(TOO_LARGE)


def check_depth(piece: bytes | msgspec.Raw, depth: int) -> None:
    if _depth_exceeds(bytes(piece), MOST_DEPTH - depth):
        raise UnreadableError(_TOO_DEEP)


def _depth_exceeds(body: bytes, limit: int) -> bool:
    """Peels one level of brackets at a time, so that no byte is looked at from Python."""
    structure = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = structure.translate(_BRACES_AS_BRACKETS, _NOT_STRUCTURE)
    brackets = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    if b"[" * (limit + 1) in brackets:
        return True
    for _ in range(limit):
        if b"[]" not in brackets:
            return False
        brackets = brackets.replace(b"[]", b"")
    return b"[]" in brackets
